import { type Consumer, interleave, type Lease } from '@hedgerow/fetch-planner';
import type { TraceSpan } from '@hedgerow/metrics';
import type { Cancel } from '@hedgerow/runtime';
import type { Share } from './choose-rows.js';
import type { ReaderContext } from './context.js';

type ReadRequest = Readonly<{
  shares: readonly Share[];
  minBytes: number;
  /** When the fetch answers with what it has, unless it owes a partition its read. */
  answerAt: number;
  /** When it answers even so. */
  giveUpAt: number;
  stop: AbortSignal;
  /** Called once the reads that the fetch needs are under way, so that read-ahead queues behind them. */
  onStarted: () => void;
  trace: TraceSpan | undefined;
}>;

/** It never grows: a mixed fetch holds the broker's answer meanwhile, and others may be waiting for that memory. */
const OWED_MEMORY_WAIT_MS = 1000;
const NO_MEMORY = new Error('No memory came free in time');

/**
 * Reads the shares' rows, and waits until all have come, or until enough have and the rest are straggling. Those
 * go on, and serve the next fetch. `null` means that no memory came free in time.
 */
export async function readShares(
  consumer: Consumer,
  request: ReadRequest,
  context: ReaderContext,
): Promise<Lease | null> {
  const lease = await leaseInTime(consumer, request, context);
  if (!lease) {
    request.shares[0]?.cursor.setbacks.noteNoMemory();
    return null;
  }
  request.onStarted();
  if (!lease.settled) await awaitArrivals(lease, request, context);
  return lease;
}

async function leaseInTime(
  consumer: Consumer,
  { shares, answerAt, giveUpAt, stop, trace }: ReadRequest,
  { clock }: ReaderContext,
): Promise<Lease | null> {
  const cleanups: Cancel[] = [];
  const untilGivingUp = (): AbortSignal => {
    const waiting = new AbortController();
    const giveUp = (): void => waiting.abort(NO_MEMORY);
    if (stop.aborted) giveUp();
    stop.addEventListener('abort', giveUp);
    const now = clock.now();
    const owedUntil = shares[0]?.cursor.setbacks.owedMs ? Math.min(giveUpAt, now + OWED_MEMORY_WAIT_MS) : now;
    cleanups.push(clock.after(Math.max(answerAt, owedUntil) - now, giveUp), () =>
      stop.removeEventListener('abort', giveUp),
    );
    return waiting.signal;
  };
  try {
    return await consumer.read(interleave(shares.map(({ rows }) => rows)), untilGivingUp, trace);
  } catch (error) {
    if (error === NO_MEMORY) return null;
    throw error;
  } finally {
    for (const cleanup of cleanups) cleanup();
  }
}

async function awaitArrivals(
  lease: Lease,
  { shares, minBytes, answerAt, giveUpAt, stop }: ReadRequest,
  { clock, settings }: ReaderContext,
): Promise<void> {
  const startedAt = clock.now();
  const owed = shares.filter(({ cursor }) => cursor.setbacks.owedMs > 0);
  const owedUntil = (latest: number, { cursor, rows: [row] }: Share): number => {
    const held = row && lease.holding(row);
    const isOnItsWay = row && held && !held.has(row) && !held.error;
    return isOnItsWay ? Math.max(latest, startedAt + cursor.setbacks.owedMs) : latest;
  };
  let enoughAt: number | null = null;
  let finishAt = Number.POSITIVE_INFINITY;
  let cancel: Cancel = () => {};
  await lease.wait(stop, (finish) => {
    const now = clock.now();
    if (enoughAt === null && hasEnough(shares, lease, minBytes)) enoughAt = now;
    const usualAt = Math.min(answerAt, (enoughAt ?? answerAt) + settings.stragglerWaitMs);
    const dueAt = Math.min(giveUpAt, owed.reduce(owedUntil, usualAt));
    if (dueAt >= finishAt) return;
    finishAt = dueAt;
    cancel();
    cancel = clock.after(dueAt - now, finish);
  });
  cancel();
}

function hasEnough(shares: readonly Share[], lease: Lease, minBytes: number): boolean {
  let bytes = 0;
  for (const { rows } of shares) {
    for (const row of rows) {
      if (!lease.holding(row)?.has(row)) break;
      bytes += row.byteSize;
      if (bytes >= minBytes) return true;
    }
  }
  return false;
}
