import type { Topic } from '@hedgerow/control-plane';
import {
  DescribeCluster,
  ErrorCode,
  FindCoordinator,
  Metadata,
  type ResponseInputOf,
  ZERO_UUID,
} from '@hedgerow/protocol';
import { isById, isLegalTopicName, type TopicRef, type Topics, unknownTopicError } from './catalog.js';
import { type BrokerContext, LEADER_EPOCH, NODE_ID } from './context.js';
import { type Route, route } from './routes.js';

type TopicMetadata = ResponseInputOf<typeof Metadata>['topics'][number];

/** Bits 3 to 8 (read, write, create, delete, alter, describe), 10 and 11 (describe and alter configs). */
const ALL_TOPIC_OPERATIONS = 0b1101_1111_1000;
const REPLICAS = [NODE_ID];
const GROUP_KEY_TYPE = 0;

export const NO_TRANSACTIONS = {
  // The one code that makes every client give up at once instead of retrying.
  errorCode: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
  errorMessage:
    'The dev broker does not support transactions. Remove transactional.id, or use a Kafka broker.',
} as const;

function describeTopic({ name, topicId, partitionCount }: Topic, withOperations: boolean): TopicMetadata {
  return {
    name,
    topicId,
    partitions: Array.from({ length: partitionCount }, (_, partitionIndex) => ({
      partitionIndex,
      leaderId: NODE_ID,
      leaderEpoch: LEADER_EPOCH,
      replicaNodes: REPLICAS,
      isrNodes: REPLICAS,
    })),
    topicAuthorizedOperations: withOperations ? ALL_TOPIC_OPERATIONS : undefined,
  };
}

function describeMissing(ref: TopicRef, version: number): TopicMetadata {
  const errorCode =
    isById(ref) || isLegalTopicName(ref.name ?? '')
      ? unknownTopicError(ref)
      : ErrorCode.INVALID_TOPIC_EXCEPTION;
  const name = isById(ref) && version >= 12 ? null : (ref.name ?? '');
  return { errorCode, name, topicId: ref.topicId ?? ZERO_UUID, partitions: [] };
}

async function createMissing(
  { catalog, index, settings }: BrokerContext,
  known: Topics,
  refs: readonly TopicRef[],
): Promise<Topics> {
  const names = refs
    .flatMap((ref) => (isById(ref) || known.find(ref) ? [] : (ref.name ?? '')))
    .filter(isLegalTopicName);
  const logAppendTime = settings.timestampType === 'LogAppendTime';
  for (const name of names)
    await index.createTopic({ name, partitionCount: settings.partitions, logAppendTime });
  return names.length > 0 ? catalog.load() : known;
}

export function metadataRoutes(context: BrokerContext): Route[] {
  const { address, catalog, index, logger, settings } = context;
  const self = { nodeId: NODE_ID, ...address };
  const cluster = { clusterId: index.id, controllerId: NODE_ID };
  return [
    route(Metadata, async (request, { header: { apiVersion } }) => {
      let known = await catalog.loadOrLast();
      const wantsAll = request.topics === null || (apiVersion === 0 && request.topics.length === 0);
      const asked: readonly TopicRef[] = wantsAll ? known.all : (request.topics ?? []);
      const refs = [
        ...new Map(asked.map((ref) => [isById(ref) ? `id ${ref.topicId}` : ref.name, ref])).values(),
      ];
      if (settings.autoCreateTopics && request.allowAutoTopicCreation)
        known = await createMissing(context, known, refs);
      const topics = refs.map((ref) => {
        const topic = known.find(ref);
        return topic
          ? describeTopic(topic, request.includeTopicAuthorizedOperations)
          : describeMissing(ref, apiVersion);
      });
      return { ...cluster, brokers: [self], topics };
    }),
    route(DescribeCluster, () => ({ ...cluster, brokers: [{ brokerId: NODE_ID, ...address }] })),
    route(FindCoordinator, ({ keyType, coordinatorKeys }, { header }) => {
      if (keyType !== GROUP_KEY_TYPE)
        logger.warn({ clientId: header.clientId }, NO_TRANSACTIONS.errorMessage);
      const answer =
        keyType === GROUP_KEY_TYPE ? self : { nodeId: -1, host: '', port: -1, ...NO_TRANSACTIONS };
      return { ...answer, coordinators: coordinatorKeys.map((key) => ({ key, ...answer })) };
    }),
  ];
}
