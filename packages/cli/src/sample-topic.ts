import type { OwnIndex } from '@hedgerow/control-plane';
import { encodeBatch } from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import type { ProduceWriter } from '@hedgerow/writer';

export const SAMPLE = { topic: 'sample', partitions: 3, recordsPerPartition: 1000 };

const RECORDS_PER_BATCH = 100;

/** Fills each partition that has never had a record, so that a start that was cut short is made good. */
export async function fillSampleTopic(index: OwnIndex, writer: ProduceWriter, clock: Clock): Promise<void> {
  await index.createTopic({ name: SAMPLE.topic, partitionCount: SAMPLE.partitions, logAppendTime: false });
  const topic = (await index.listTopics()).find(({ name }) => name === SAMPLE.topic);
  if (!topic) return;
  const partitions = Array.from({ length: SAMPLE.partitions }, (_, partition) => ({
    topicId: topic.topicId,
    partition,
  }));
  const logs = await index.readLogs(partitions);
  const results = await Promise.all(
    partitions
      .filter((_, position) => logs[position]?.highWatermark === 0n)
      .map((id) => writer.append(id, sampleBatches(id.partition, clock.epochMs()))),
  );
  const failure = results.find(({ refusal }) => refusal !== null);
  if (failure)
    throw new Error(`could not store the sample topic (${failure.refusal}); the log above says why`);
}

/** One sensor's readings, a second apart and ending now. */
function sampleBatches(partition: number, nowMs: number): Buffer[] {
  const records = Array.from({ length: SAMPLE.recordsPerPartition }, (_, reading) => ({
    key: `sensor-${partition}`,
    value: JSON.stringify({
      reading,
      celsius: Number((12 + partition + 6 * Math.sin(reading / 50)).toFixed(1)),
    }),
    timestamp: BigInt(nowMs - 1000 * (SAMPLE.recordsPerPartition - reading)),
  }));
  return Array.from({ length: records.length / RECORDS_PER_BATCH }, (_, batch) =>
    encodeBatch(records.slice(batch * RECORDS_PER_BATCH, (batch + 1) * RECORDS_PER_BATCH)),
  );
}
