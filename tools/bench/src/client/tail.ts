import { nowMs, sleepUntil } from '../time.js';
import type { Consumer } from './consumer.js';

/** When a consumer got records, and how many it had received by then. */
export type Arrival = readonly [atMs: number, records: number];

export type Schedule = Readonly<{ count: number; intervalMs: number; delayMs: number }>;

/** Commits on a schedule, and gives the time just before each commit. */
export async function commitEvery(
  { count, intervalMs, delayMs }: Schedule,
  commit: () => Promise<unknown>,
): Promise<number[]> {
  const firstAt = nowMs() + delayMs;
  const committedAt: number[] = [];
  while (committedAt.length < count) {
    await sleepUntil(firstAt + committedAt.length * intervalMs);
    committedAt.push(nowMs());
    await commit();
  }
  return committedAt;
}

/** Fetches until this partition has advanced by `records`. */
export async function follow(
  consumer: Consumer,
  topic: string,
  partition: number,
  records: number,
): Promise<Arrival[]> {
  const position = (): number => consumer.positions(topic).get(partition) ?? 0;
  const start = position();
  const arrivals: Arrival[] = [];
  while (position() < start + records) {
    await consumer.next();
    arrivals.push([nowMs(), position() - start]);
  }
  return arrivals;
}

/** From each commit until the consumer had all of its records. */
export function deliveryTimes(
  committedAt: readonly number[],
  arrivals: readonly Arrival[],
  recordsPerCommit: number,
): number[] {
  return committedAt.map((atMs, commit) => {
    const arrival = arrivals.find(([, records]) => records >= (commit + 1) * recordsPerCommit);
    if (!arrival) throw new Error(`Commit ${commit} was never delivered`);
    return arrival[0] - atMs;
  });
}
