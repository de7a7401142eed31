import { ErrorCode, type Fetch, type ResponseInputOf } from '@hedgerow/protocol';
import {
  type Answer,
  type Bounds,
  type PartitionStream,
  type TopicsBy,
  UNKNOWN_BOUNDS,
} from '@hedgerow/reader';
import { groupByTopic } from '../group-by-topic.js';
import type { Admitted } from './client-session.js';

type Topics = ResponseInputOf<typeof Fetch>['responses'];
type Entry = Topics[number]['partitions'][number];

/** KIP-112. */
const FIRST_VERSION_WITH_STORAGE_ERROR = 6;

/** A full response lists every partition asked for. An incremental one lists those with news (KIP-227). */
export function listPartitions(
  { session, named }: Admitted,
  { deliveries }: Answer,
  by: TopicsBy,
  version: number,
): Topics {
  const { forClient } = session.streams;
  const entries: Readonly<{ stream: PartitionStream; entry: Entry }>[] = [];
  for (const stream of deliveries.keys()) forClient.add(stream);
  for (const stream of named ?? forClient) {
    const partitionIndex = stream.position.partition;
    const delivery = deliveries.get(stream);
    if (delivery) {
      const { highWatermark, lastStableOffset = -1n, logStartOffset = -1n } = delivery;
      stream.reported = { highWatermark, lastStableOffset, logStartOffset };
      const isTooNew =
        version < FIRST_VERSION_WITH_STORAGE_ERROR && delivery.errorCode === ErrorCode.KAFKA_STORAGE_ERROR;
      const errorCode = isTooNew ? ErrorCode.NOT_LEADER_OR_FOLLOWER : delivery.errorCode;
      entries.push({ stream, entry: { ...delivery, partitionIndex, errorCode } });
      continue;
    }
    const bounds = session.boundsOf(stream);
    if (!named && (bounds === UNKNOWN_BOUNDS || isSame(bounds, stream.reported))) continue;
    const { highWatermark, lastStableOffset, logStartOffset } = bounds;
    stream.reported = bounds;
    entries.push({ stream, entry: { partitionIndex, highWatermark, lastStableOffset, logStartOffset } });
  }
  forClient.clear();
  return groupByTopic(
    entries,
    ({ stream }) => stream.topic.key,
    ({ entry }) => entry,
  ).map(([topic, partitions]) => (by === 'name' ? { topic, partitions } : { topicId: topic, partitions }));
}

function isSame(bounds: Bounds, reported: Bounds | null): boolean {
  return (
    bounds.highWatermark === reported?.highWatermark &&
    bounds.lastStableOffset === reported.lastStableOffset &&
    bounds.logStartOffset === reported.logStartOffset
  );
}
