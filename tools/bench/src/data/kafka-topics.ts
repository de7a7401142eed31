import { randomUUID } from 'node:crypto';
import { errorName, ListOffsets, Metadata, OffsetTime, Produce } from '@hedgerow/protocol';
import { eventually } from '@hedgerow/testkit/services';
import { type Connection, withConnection } from '../client/connection.js';
import type { Services } from '../services.js';
import { times } from '../stats.js';
import type { Backlog } from './backlog.js';
import type { Batch } from './batches.js';

const CREATION_TIMEOUT_MS = 180_000;

export type KafkaTopic = Readonly<{ name: string; topicId: string; partitions: number }>;

export type Filling = Readonly<{ partitions: number; batch: Batch; bytes: number }>;

/** The end of each of the first `count` partitions. It throws while one has no leader. */
export async function endOffsetsOf(connection: Connection, name: string, count: number): Promise<number[]> {
  const partitions = times(count, (partitionIndex) => ({ partitionIndex, timestamp: OffsetTime.latest }));
  const { topics } = await connection.request(ListOffsets, 7, { topics: [{ name, partitions }] });
  const endOffsets: number[] = [];
  for (const { partitionIndex, errorCode, offset } of topics[0]?.partitions ?? []) {
    if (errorCode) throw new Error(`${name}-${partitionIndex} answered ${errorName(errorCode)}`);
    endOffsets[partitionIndex] = Number(offset);
  }
  return endOffsets;
}

export async function createKafkaTopic(services: Services, partitions: number): Promise<KafkaTopic> {
  const name = `topic-${randomUUID().slice(0, 8)}`;
  const topics = [{ topic: name, numPartitions: partitions }];
  await services.kafka.admin((admin) => admin.createTopics({ topics, waitForLeaders: false }));
  return withConnection(services.broker(), async (connection) => {
    await eventually(() => endOffsetsOf(connection, name, partitions), CREATION_TIMEOUT_MS);
    const metadata = await connection.request(Metadata, 12, { topics: [{ name }] });
    return { name, partitions, topicId: metadata.topics[0]?.topicId ?? '' };
  });
}

/** One batch for each of the first `partitions`. */
export async function produce(
  connection: Connection,
  name: string,
  partitions: number,
  batch: Batch,
): Promise<void> {
  const partitionData = times(partitions, (index) => ({ index, records: [batch.bytes] }));
  const { responses } = await connection.request(Produce, 9, {
    acks: 1,
    timeoutMs: 30_000,
    topicData: [{ name, partitionData }],
  });
  const refused = responses[0]?.partitionResponses.find(({ errorCode }) => errorCode !== 0);
  if (refused) throw new Error(`Kafka refused a batch with ${errorName(refused.errorCode)}`);
}

/** A new topic whose records are on the broker. */
export async function fillKafkaTopic(
  services: Services,
  { partitions, batch, bytes }: Filling,
): Promise<Backlog & KafkaTopic> {
  const topic = await createKafkaTopic(services, partitions);
  const batchesEach = Math.ceil(bytes / partitions / batch.bytes.length);
  await withConnection(services.broker(), async (connection) => {
    for (let count = 0; count < batchesEach; count++)
      await produce(connection, topic.name, partitions, batch);
  });
  const endOffsets = times(partitions, () => batchesEach * batch.records);
  return { ...topic, endOffsets, bytes: partitions * batchesEach * batch.bytes.length };
}
