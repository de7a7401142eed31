import type { OwnIndex, Topic } from '@hedgerow/control-plane';
import { type Broker, type BrokerOptions, startBroker } from './broker.js';
import type { ConsumerIndex } from './context.js';
import { metadataRoutes } from './metadata.js';
import { refusingProduceRoutes } from './produce.js';

export type ReplayBrokerOptions = BrokerOptions &
  Readonly<{
    /** Holds the archived logs, and takes the groups' offsets. */
    index: OwnIndex;
    topics: () => readonly Pick<Topic, 'topicId' | 'name' | 'partitionCount'>[];
  }>;

/**
 * Stands in for the cluster that an archive came from. It poses as a broker whose retention has dropped every record,
 * so that each log starts and ends where its archive ends. The reader then serves the archive as it does beside Kafka.
 */
export function startReplayBroker(options: ReplayBrokerOptions): Promise<Broker> {
  const { index, topics } = options;
  const expired: ConsumerIndex = {
    id: index.id,
    listTopics: async () => topics().map((topic) => ({ ...topic, logAppendTime: false, settings: {} })),
    confirmLogs: async (partitions) =>
      (await index.confirmLogs(partitions)).map((log) => {
        const end = log?.highWatermark ?? 0n;
        return { logStartOffset: end, highWatermark: end };
      }),
    listLogSizes: () => index.listLogSizes(),
    commitGroupOffsets: (groupId, offsets) => index.commitGroupOffsets(groupId, offsets),
    readGroupOffsets: (groupId) => index.readGroupOffsets(groupId),
    listGroups: () => index.listGroups(),
    deleteGroup: (groupId) => index.deleteGroup(groupId),
  };
  // Batches keep the old cluster's epochs, and clients ignore Metadata whose epoch is below one they have seen (KIP-320).
  return startBroker({ ...options, index: expired, leaderEpoch: -1 }, (context) => [
    ...metadataRoutes(context, null),
    ...refusingProduceRoutes('This is a replay of an archive, which is read-only.'),
  ]);
}
