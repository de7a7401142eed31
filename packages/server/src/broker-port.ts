import { ErrorCode, Fetch, ListOffsets, OffsetForLeaderEpoch } from '@hedgerow/protocol';
import type { BrokerPort } from '@hedgerow/reader';
import type { Authorizer } from './authorizer.js';
import { groupByTopic, indexByTopic } from './group-by-topic.js';
import type { TopicCatalog } from './topic-catalog.js';
import { OWN_REQUEST_TIMEOUT_MS, type Upstream } from './upstream.js';

const LIST_OFFSETS_VERSION = 5;
const EPOCH_END_VERSION = 3;

/** How the reader asks one client's broker, as that client. */
export function brokerPort(upstream: Upstream, authorizer: Authorizer, catalog: TopicCatalog): BrokerPort {
  return {
    askGrants: (by, topics) => authorizer.ask(by, topics),
    holds: (grant) => authorizer.holds(grant),
    lastKnownId: (name) => catalog.find('name', name)?.topicId,
    fetch: (version, request, reserve) =>
      upstream.request(Fetch, version, request, request.maxWaitMs + OWN_REQUEST_TIMEOUT_MS, reserve),
    async askEpochEnds(partitions) {
      if (partitions.length === 0) return () => undefined;
      const topics = groupByTopic(
        partitions,
        ({ name }) => name,
        ({ partition, leaderEpoch }) => ({ partition, leaderEpoch }),
      ).map(([topic, partitions]) => ({ topic, partitions }));
      const response = await upstream.ask(OffsetForLeaderEpoch, EPOCH_END_VERSION, { replicaId: -1, topics });
      const ends = new Map<string, bigint>();
      for (const { topic, partitions } of response.topics) {
        for (const { errorCode, partition, endOffset } of partitions) {
          if (errorCode === ErrorCode.NONE && endOffset >= 0n) ends.set(`${partition} ${topic}`, endOffset);
        }
      }
      return ({ name, partition }) => ends.get(`${partition} ${name}`);
    },
    async askOffsets(partitions, timestamp, isolationLevel = 0) {
      if (partitions.length === 0) return () => undefined;
      const topics = groupByTopic(
        partitions,
        ({ name }) => name,
        ({ partition }) => ({ partitionIndex: partition, timestamp }),
      ).map(([name, partitions]) => ({ name, partitions }));
      const response = await upstream.ask(ListOffsets, LIST_OFFSETS_VERSION, { isolationLevel, topics });
      const find = indexByTopic(response.topics);
      return ({ name, partition }) => {
        const answer = find(name, partition);
        return answer?.errorCode === ErrorCode.NONE ? answer.offset : undefined;
      };
    },
  };
}
