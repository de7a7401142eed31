import type { Topic } from '@hedgerow/control-plane';
import {
  DescribeCluster,
  ErrorCode,
  FindCoordinator,
  Metadata,
  type ResponseInputOf,
  ZERO_UUID,
} from '@hedgerow/protocol';
import { isById, isLegalTopicName, type TopicRef, unknownTopicError } from './catalog.js';
import { type BrokerContext, NODE_ID } from './context.js';
import { mapInTurn, type Route, route } from './routes.js';

type TopicMetadata = ResponseInputOf<typeof Metadata>['topics'][number];

/** Bits 3 to 8 (read, write, create, delete, alter, describe), 10 and 11 (describe and alter configs). */
const ALL_TOPIC_OPERATIONS = 0b1101_1111_1000;
const REPLICAS = [NODE_ID];

function describeTopic(
  { name, topicId, partitionCount }: Topic,
  leaderEpoch: number,
  withOperations: boolean,
): TopicMetadata {
  return {
    name,
    topicId,
    partitions: Array.from({ length: partitionCount }, (_, partitionIndex) => ({
      partitionIndex,
      leaderId: NODE_ID,
      leaderEpoch,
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

/** `autoCreate` makes a topic that a client asks for and that does not exist. */
export function metadataRoutes(
  { address, catalog, index, leaderEpoch }: BrokerContext,
  autoCreate: ((name: string) => Promise<unknown>) | null,
): Route[] {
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
      const missing = refs
        .flatMap((ref) => (isById(ref) || known.find(ref) ? [] : (ref.name ?? '')))
        .filter(isLegalTopicName);
      if (autoCreate && request.allowAutoTopicCreation && missing.length > 0) {
        await mapInTurn(missing, autoCreate);
        known = await catalog.load();
      }
      const topics = refs.map((ref) => {
        const topic = known.find(ref);
        return topic
          ? describeTopic(topic, leaderEpoch, request.includeTopicAuthorizedOperations)
          : describeMissing(ref, apiVersion);
      });
      return { ...cluster, brokers: [self], topics };
    }),
    route(DescribeCluster, () => ({ ...cluster, brokers: [{ brokerId: NODE_ID, ...address }] })),
    // Transactions are refused one step later, at InitProducerId: kafkajs hides every error of this step.
    route(FindCoordinator, ({ coordinatorKeys }) => ({
      ...self,
      coordinators: coordinatorKeys.map((key) => ({ key, ...self })),
    })),
  ];
}
