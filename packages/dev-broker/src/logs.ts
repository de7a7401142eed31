import type { PartitionId } from '@hedgerow/control-plane';
import { ErrorCode } from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import type { TopicRef } from './catalog.js';
import type { BrokerContext, LogBounds } from './context.js';

/** A partition's log, or the error code to answer for it. */
export type LogOrError = (LogBounds & PartitionId) | number;

/** Reads the logs of all of a request's partitions in one query, and returns a lookup by the request's own objects. */
export async function readLogs<Partition, Topic extends Readonly<{ partitions: readonly Partition[] }>>(
  { catalog, index, logger }: BrokerContext,
  topics: readonly (Topic & Readonly<{ partitions: readonly Partition[] }>)[],
  identify: (topic: Topic, partition: Partition) => readonly [TopicRef, number],
): Promise<(partition: Partition) => LogOrError> {
  const found = new Map<Partition, LogOrError>();
  try {
    const known = await catalog.load();
    const wanted: [Partition, PartitionId][] = [];
    for (const topic of topics) {
      for (const partition of topic.partitions) {
        const id = known.locate(...identify(topic, partition));
        if (typeof id === 'number') found.set(partition, id);
        else wanted.push([partition, id]);
      }
    }
    const logs = await index.confirmLogs(wanted.map(([, id]) => id));
    for (const [position, [partition, id]] of wanted.entries()) {
      const log = logs[position];
      found.set(partition, log ? { ...log, ...id } : ErrorCode.UNKNOWN_TOPIC_OR_PARTITION);
    }
  } catch (error) {
    logger.warn({ reason: reasonOf(error) }, 'The dev broker could not read the index');
  }
  return (partition) => found.get(partition) ?? ErrorCode.KAFKA_STORAGE_ERROR;
}
