import type { Topic } from '@hedgerow/control-plane';
import {
  CreatePartitions,
  CreateTopics,
  DeleteRecords,
  DeleteTopics,
  DescribeConfigs,
  ErrorCode,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import { isLegalTopicName, type TopicRef, unknownTopicError } from './catalog.js';
import { type BrokerContext, NODE_ID } from './context.js';
import { type LogOrError, readLogs } from './logs.js';
import { mapInTurn, type Route, route } from './routes.js';

type NewTopic = RequestOf<typeof CreateTopics>['topics'][number];
type Created = Omit<ResponseInputOf<typeof CreateTopics>['topics'][number], 'name'>;
type Refusal = Readonly<{ errorCode: number; errorMessage: string }>;
type ConfigEntry = ResponseInputOf<typeof DescribeConfigs>['results'][number]['configs'][number];

const MAX_PARTITIONS = 10_000;
const TIMESTAMP_TYPE = 'message.timestamp.type';
const Resource = { topic: 2, broker: 4 } as const;
const STATIC_BROKER_CONFIG = 4;

const refuse = (errorCode: number, errorMessage: string): Refusal => ({ errorCode, errorMessage });

function entriesOf(configs: Readonly<Record<string, string | number | boolean>>): ConfigEntry[] {
  return Object.entries(configs).map(([name, value]) => ({
    name,
    value: String(value),
    readOnly: true,
    configSource: STATIC_BROKER_CONFIG,
    isSensitive: false,
  }));
}

function topicConfigs(
  { settings }: BrokerContext,
  { logAppendTime }: Pick<Topic, 'logAppendTime'>,
): ConfigEntry[] {
  return entriesOf({
    'cleanup.policy': 'delete',
    'retention.ms': -1,
    'retention.bytes': -1,
    'max.message.bytes': settings.maxBatchBytes,
    [TIMESTAMP_TYPE]: logAppendTime ? 'LogAppendTime' : 'CreateTime',
  });
}

function brokerConfigs({ settings }: BrokerContext): ConfigEntry[] {
  return entriesOf({
    'auto.create.topics.enable': settings.autoCreateTopics,
    'num.partitions': settings.partitions,
    'message.max.bytes': settings.maxBatchBytes,
    'log.message.timestamp.type': settings.timestampType,
  });
}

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
  if (replicationFactor !== 1 && replicationFactor !== -1) {
    return refuse(
      ErrorCode.INVALID_REPLICATION_FACTOR,
      'The dev broker is one broker: use a replication factor of 1.',
    );
  }
  if (assignments.some(({ brokerIds }) => brokerIds.length !== 1 || brokerIds[0] !== NODE_ID)) {
    return refuse(ErrorCode.INVALID_REPLICA_ASSIGNMENT, `The only broker is ${NODE_ID}.`);
  }
  return undefined;
}

async function createTopic(
  context: BrokerContext,
  request: NewTopic,
  validateOnly: boolean,
): Promise<Created> {
  const { catalog, index, logger, settings } = context;
  const { name, numPartitions, assignments, configs } = request;
  const partitionCount = numPartitions === -1 ? assignments.length || settings.partitions : numPartitions;
  const refusal = checkNewTopic(request) ?? checkPartitionCount(partitionCount, 1);
  if (refusal) return refusal;
  const timestampType =
    configs.find((config) => config.name === TIMESTAMP_TYPE)?.value?.trim() ?? settings.timestampType;
  if (timestampType !== 'CreateTime' && timestampType !== 'LogAppendTime') {
    return refuse(ErrorCode.INVALID_CONFIG, `${TIMESTAMP_TYPE} must be CreateTime or LogAppendTime.`);
  }
  const topic = { name, partitionCount, logAppendTime: timestampType === 'LogAppendTime' };
  const description = {
    numPartitions: partitionCount,
    replicationFactor: 1,
    configs: topicConfigs(context, topic),
  };
  const exists = refuse(ErrorCode.TOPIC_ALREADY_EXISTS, `Topic '${name}' already exists.`);
  if (validateOnly) return (await catalog.load()).find({ name }) ? exists : description;
  const created = await index.createTopic(topic);
  if (!created) return exists;
  const ignored = configs.map((config) => config.name).filter((key) => key !== TIMESTAMP_TYPE);
  if (ignored.length > 0)
    logger.warn({ topic: name, ignored }, 'The dev broker ignores these topic settings');
  return { ...description, topicId: created.topicId };
}

async function deleteRecords(
  { index }: BrokerContext,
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

export function topicAdminRoutes(context: BrokerContext): Route[] {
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
    route(DescribeConfigs, async ({ resources }) => {
      const known = await catalog.load();
      const results = resources.map(({ resourceType, resourceName, configurationKeys }) => {
        const resource = { resourceType, resourceName };
        const select = (entries: ConfigEntry[]): ConfigEntry[] =>
          configurationKeys?.length
            ? entries.filter(({ name }) => configurationKeys.includes(name))
            : entries;
        if (resourceType === Resource.broker) return { ...resource, configs: select(brokerConfigs(context)) };
        if (resourceType !== Resource.topic)
          return { ...resource, configs: [], errorCode: ErrorCode.INVALID_REQUEST };
        const topic = known.find({ name: resourceName });
        if (!topic) return { ...resource, configs: [], errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION };
        return { ...resource, configs: select(topicConfigs(context, topic)) };
      });
      return { results };
    }),
  ];
}
