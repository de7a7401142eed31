import { randomUUID } from 'node:crypto';
import kafkajs from 'kafkajs';
import { sum, times } from '../stats.js';
import { nowMs } from '../time.js';
import { type Endpoint, LOOPBACK } from './connection.js';
import type { Arrival } from './tail.js';

export type KafkajsJob = Readonly<{
  topic: string;
  /** One for each partition. It ends when it has as many records as lie before them. */
  endOffsets: readonly number[];
  /** Default: 1. */
  members?: number;
  /** Where a lone member starts in each partition. Default: the beginning. */
  from?: number;
}>;

/** `seconds` runs from when the group had its partitions. */
export type KafkajsReading = Readonly<{ seconds: number; arrivals: readonly Arrival[] }>;

/** A new group reads a topic, checking every offset. */
export async function readWithKafkajs(
  { port, trust }: Endpoint,
  { topic, endOffsets, members = 1, from = 0 }: KafkajsJob,
  onJoined?: () => void,
): Promise<KafkajsReading> {
  const kafka = new kafkajs.Kafka({
    brokers: [`${LOOPBACK}:${port}`],
    ssl: trust && { ca: trust.ca },
    logLevel: kafkajs.logLevel.NOTHING,
  });
  const groupId = randomUUID();
  const consumers = times(members, () =>
    kafka.consumer({ groupId, retry: { restartOnFailure: async () => false } }),
  );
  const positions = endOffsets.map(() => from);
  const wantedRecords = sum(endOffsets) - sum(positions);
  const arrivals: Arrival[] = [];
  let records = 0;
  let startedAt: number | undefined;

  const run = (consumer: kafkajs.Consumer, finish: () => void, fail: (error: Error) => void): void => {
    consumer.on(consumer.events.CRASH, ({ payload }) => fail(payload.error));
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      startedAt ??= nowMs();
      const share = payload.memberAssignment[topic]?.length ?? 0;
      if (share * members !== endOffsets.length) fail(new Error('A member joined its group late'));
      for (const partition of from > 0 ? endOffsets.keys() : [])
        consumer.seek({ topic, partition, offset: String(from) });
      onJoined?.();
    });
    const eachBatch = async ({ batch: { partition, messages } }: kafkajs.EachBatchPayload): Promise<void> => {
      let expected = positions[partition] ?? 0;
      for (const { offset } of messages) {
        if (Number(offset) !== expected++)
          return fail(new Error(`${topic}-${partition} gave offset ${offset}`));
      }
      positions[partition] = expected;
      records += messages.length;
      arrivals.push([nowMs(), records]);
      if (records >= wantedRecords) finish();
    };
    consumer.run({ eachBatch }).catch(fail);
  };

  try {
    for (const consumer of consumers) {
      await consumer.connect();
      await consumer.subscribe({ topic, fromBeginning: true });
    }
    await new Promise<void>((resolve, reject) => {
      for (const consumer of consumers) run(consumer, resolve, reject);
    });
    return { seconds: (nowMs() - (startedAt ?? Number.NaN)) / 1000, arrivals };
  } finally {
    // Not awaited: it would sit out a five-second wait at the end of the log.
    for (const consumer of consumers) consumer.disconnect().catch(() => {});
  }
}
