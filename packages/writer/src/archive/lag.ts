import { maxTimestamp } from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import type { Requester } from './broker-session.js';
import type { Cluster } from './cluster.js';
import type { Cursor } from './cursor.js';
import { listRanges, readBatch } from './partition-requests.js';
import type { Roster } from './roster.js';

/** Each reads a batch, so a wide backlog is dated over several rounds. */
const MAX_PROBES_PER_BROKER = 32;

export type Lag = Readonly<{ offsets: number; seconds: number }>;

const firstUnarchived = ({ stored, brokerStart }: Cursor): bigint => stored?.offset ?? brokerStart;

/**
 * Counts up to the high watermark, so an open transaction shows. The age is that of the first unarchived batch by its
 * own timestamp, which is what the broker's retention goes by. `null` until the broker has answered.
 */
export function lagOf(cursor: Cursor, nowMs: number): Lag | null {
  const { highWatermark, position, oldest } = cursor;
  if (highWatermark === null) return null;
  const offset = firstUnarchived(cursor);
  if (highWatermark <= offset) return { offsets: 0, seconds: 0 };
  const inHandMs = typeof position === 'object' ? position.unstoredTimesMs[0] : undefined;
  const timeMs = inHandMs ?? (oldest?.offset === offset ? oldest.timeMs : nowMs);
  return {
    offsets: Number(highWatermark - offset),
    seconds: timeMs < 0 ? 0 : Math.max(0, nowMs - timeMs) / 1000,
  };
}

async function measureAt(session: Requester, cursors: readonly Cursor[], clock: Clock): Promise<void> {
  const rangeOf = await listRanges(session, cursors);
  const undated: Cursor[] = [];
  for (const cursor of cursors) {
    const { errorCode, startOffset, endOffset } = rangeOf(cursor);
    if (errorCode !== 0) continue;
    cursor.brokerStart = startOffset;
    cursor.highWatermark = endOffset;
    const offset = firstUnarchived(cursor);
    const hasInHand = typeof cursor.position === 'object' && cursor.position.unstoredTimesMs.length > 0;
    if (endOffset <= offset || hasInHand) continue;
    // Until the batch has been read, or if it may not be, the wait counts from now.
    if (cursor.oldest?.offset !== offset)
      cursor.oldest = { offset, timeMs: clock.epochMs(), isProbed: false };
    if (!cursor.oldest.isProbed) undated.push(cursor);
  }
  for (const cursor of undated.slice(0, MAX_PROBES_PER_BROKER)) {
    const { oldest, brokerStart } = cursor;
    if (!oldest) continue;
    const offset = oldest.offset > brokerStart ? oldest.offset : brokerStart;
    const batch = await readBatch(session, cursor, offset).catch(() => null);
    const timeMs = batch ? Number(maxTimestamp(batch, 0)) : -1;
    cursor.oldest = { ...oldest, timeMs: timeMs < 0 ? oldest.timeMs : timeMs, isProbed: true };
  }
}

/** Asks each leader about its partitions, whether or not they are being fetched. Rejects if one can't be asked. */
export async function measureLag(cluster: Cluster, roster: Roster, clock: Clock): Promise<void> {
  const led = Map.groupBy(roster.cursors('following', 'withheld', 'refused'), ({ leaderId }) => leaderId);
  const results = await Promise.allSettled(
    roster.brokers.map(async (broker) => {
      const cursors = led.get(broker.nodeId);
      if (cursors) await measureAt(cluster.sessionWith(broker), cursors, clock);
    }),
  );
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}
