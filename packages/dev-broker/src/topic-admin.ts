import {
  CreatePartitions,
  CreateTopics,
  DeleteRecords,
  DeleteTopics,
  ErrorCode,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import { isLegalTopicName, type TopicRef, unknownTopicError } from './catalog.js';
import { checkSettings, settingsOf, TIMESTAMP_TYPE, topicConfigs, warnOfIdleSettings } from './configs.js';
import { NODE_ID, type WritingContext } from './context.js';
import { type LogOrError, readLogs } from './logs.js';
import { mapInTurn, type Refusal, type Route, refuse, route } from './routes.js';

type NewTopic = RequestOf<typeof CreateTopics>['topics'][number];
type Created = Omit<ResponseInputOf<typeof CreateTopics>['topics'][number], 'name'>;

const MAX_PARTITIONS = 10_000;

function checkPartitionCount(count: number, least: number): Refusal | undefined {
  if (count >= least && count <= MAX_PARTITIONS) return undefined;
  return refuse(
    ErrorCode.INVALID_PARTITIONS,
    `The partition count must be from ${least} to ${MAX_PARTITIONS}.`,
  );
}

function checkNewTopic({ name, replicationFactor, assignments }: NewTopic): Refusal | undefined {
  if (!isLegalTopicName(name)) {
    return refuse(
      ErrorCode.INVALID_TOPIC_EXCEPTION,
      'A topic name is 1 to 249 ASCII letters, digits, ".", "_" or "-".',
    );
  }
  // Any factor gives one replica, so that what was written for a real cluster runs here unchanged.
  if (replicationFactor < 1 && replicationFactor !== -1) {
    return refuse(ErrorCode.INVALID_REPLICATION_FACTOR, 'The replication factor must be at least 1.');
  }
  if (assignments.some(({ brokerIds }) => brokerIds.length !== 1 || brokerIds[0] !== NODE_ID)) {
    return refuse(ErrorCode.INVALID_REPLICA_ASSIGNMENT, `The only broker is ${NODE_ID}.`);
  }
  return undefined;
}

async function createTopic(
  context: WritingContext,
  request: NewTopic,
  validateOnly: boolean,
): Promise<Created> {
  const { catalog, index, logger, settings } = context;
  const { name, numPartitions, assignments, configs } = request;
  const partitionCount = numPartitions === -1 ? assignments.length || settings.partitions : numPartitions;
  const given = settingsOf(configs);
  const refusal = checkNewTopic(request) ?? checkPartitionCount(partitionCount, 1) ?? checkSettings(given);
  if (refusal) return refusal;
  const logAppendTime = (given[TIMESTAMP_TYPE] ?? settings.timestampType) === 'LogAppendTime';
  const topic = { name, partitionCount, logAppendTime, settings: given };
  const description = {
    numPartitions: partitionCount,
    replicationFactor: 1,
    configs: topicConfigs(context, topic),
  };
  const exists = refuse(ErrorCode.TOPIC_ALREADY_EXISTS, `Topic '${name}' already exists.`);
  if (validateOnly) return (await catalog.load()).find({ name }) ? exists : description;
  const created = await index.createTopic(topic);
  if (!created) return exists;
  warnOfIdleSettings(
    logger,
    name,
    Object.keys(given).filter((key) => key !== TIMESTAMP_TYPE),
  );
  return { ...description, topicId: created.topicId };
}

async function deleteRecords(
  { index }: WritingContext,
  log: LogOrError,
  asked: bigint,
): Promise<{ errorCode?: number; lowWatermark: bigint }> {
  if (typeof log === 'number') return { errorCode: log, lowWatermark: -1n };
  const offset = asked === -1n ? log.highWatermark : asked;
  if (offset < 0n || offset > log.highWatermark)
    return { errorCode: ErrorCode.OFFSET_OUT_OF_RANGE, lowWatermark: -1n };
  const lowWatermark = await index.trim(log, offset);
  return lowWatermark === null
    ? { errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, lowWatermark: -1n }
    : { lowWatermark };
}

export function topicAdminRoutes(context: WritingContext): Route[] {
  const { catalog, index } = context;
  return [
    route(CreateTopics, async ({ topics, validateOnly }) => ({
      topics: await mapInTurn(topics, async (topic) => ({
        name: topic.name,
        ...(await createTopic(context, topic, validateOnly)),
      })),
    })),
    route(CreatePartitions, async ({ topics, validateOnly }) => {
      const known = await catalog.load();
      const results = await mapInTurn(topics, async ({ name, count }) => {
        const topic = known.find({ name });
        if (!topic) return { name, errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION };
        const refusal = checkPartitionCount(count, topic.partitionCount + 1);
        if (!refusal && !validateOnly) await index.addPartitions(topic.topicId, count);
        return { name, ...refusal };
      });
      return { results };
    }),
    route(DeleteTopics, async ({ topics, topicNames }) => {
      const known = await catalog.load();
      const refs: TopicRef[] = [...topics, ...topicNames.map((name) => ({ name }))];
      const responses = await mapInTurn(refs, async (ref) => {
        const topic = known.find(ref);
        if (!topic) return { name: ref.name, topicId: ref.topicId, errorCode: unknownTopicError(ref) };
        await index.deleteTopic(topic.topicId);
        return topic;
      });
      await catalog.loadOrLast(); // Produce must not find the old id under a name that is used again.
      return { responses };
    }),
    route(DeleteRecords, async ({ topics }) => {
      const logOf = await readLogs(context, topics, (topic, { partitionIndex }) => [topic, partitionIndex]);
      return {
        topics: await mapInTurn(topics, async ({ name, partitions }) => ({
          name,
          partitions: await mapInTurn(partitions, async (each) => ({
            partitionIndex: each.partitionIndex,
            ...(await deleteRecords(context, logOf(each), each.offset)),
          })),
        })),
      };
    }),
  ];
}
