import { randomUUID } from 'node:crypto';
import fc from 'fast-check';

const ROW_COUNT = 7000;
const shaped = (timeAt) => Array.from({ length: ROW_COUNT }, (_, place) => timeAt(place));

/** Row N has the one offset N, and the time `times[N]`. */
export const rowsWithTimes = (times) =>
  `(SELECT column1 AS n, column2 AS time FROM (VALUES ${times.map((time, place) => `(${place}, ${time})`)}) listed) given`;

export async function fillOwnLog(write, times) {
  const topicId = randomUUID();
  await write(`INSERT INTO logs (topic_id, partition, topic_name, log_start_offset, high_watermark, archived)
    VALUES ('${topicId}', 0, 'times', 0, ${times.length}, 1)`);
  await write(
    `INSERT INTO files (object_key, size, state, changed_at) VALUES ('${topicId}', 1, 'uploaded', 0)`,
  );
  await write(`INSERT INTO batches (topic_id, partition, base_offset, last_offset, file_id, byte_offset, byte_size,
      timestamp_type, log_append_timestamp, batch_max_timestamp, peak_timestamp)
    SELECT '${topicId}', 0, n, n, (SELECT max(file_id) FROM files), 0, 1, 0, 0, time, max(time) OVER (ORDER BY n)
    FROM ${rowsWithTimes(times)}`);
  return { topicId, partition: 0 };
}

/** Compares both lookups by time with a plain search, on logs of several slices. */
export function describeTimeLookups(logWithTimes) {
  it.each([
    ['rising times', shaped((place) => place)],
    ['one early time far in the future', shaped((place) => (place === 3 ? 1e9 : place))],
    ['times out of order', shaped((place) => place + ((place * 7919) % 3001))],
    ['long runs of equal times', shaped((place) => 2500 * Math.floor(place / 2500))],
    ['a late burst of falling times', shaped((place) => (place < 4500 ? 0 : 12_000 - place))],
    ['no times', shaped(() => -1)],
  ])('finds rows by time among %s', async (_shape, times) => {
    const { index, log } = await logWithTimes(times);
    const offsetOf = (row) => Number(row?.baseOffset ?? -1);
    const offsets = fc.oneof(fc.constant(0), fc.nat(ROW_COUNT + 1));
    await fc.assert(
      fc.asyncProperty(fc.nat(8000), offsets, async (target, from) => {
        const firstReaching = (least) => times.findIndex((time, place) => place >= from && time >= least);
        expect(offsetOf(await index.findRowByTime(log, BigInt(target), BigInt(from)))).toBe(
          firstReaching(target),
        );
        expect(offsetOf(await index.findRowWithMaxTime(log, BigInt(from)))).toBe(
          firstReaching(Math.max(...times.slice(from))),
        );
      }),
      {
        seed: 1,
        numRuns: 10,
        examples: [
          [1, 0],
          [4000, 0],
          [2500, 0],
        ],
      },
    );
  });
}
