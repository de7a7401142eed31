import { type Consumer, interleave, type Lease } from '@hedgerow/fetch-planner';
import type { TraceSpan } from '@hedgerow/metrics';
import type { Cancel } from '@hedgerow/runtime';
import type { Share } from './choose-rows.js';
import type { ReaderContext } from './context.js';

type ReadRequest = Readonly<{
  shares: readonly Share[];
  minBytes: number;
  /** When the fetch must answer, whatever it has. */
  giveUpAt: number;
  stop: AbortSignal;
  /** Called once the reads that the fetch needs are under way, so that read-ahead queues behind them. */
  onStarted: () => void;
  trace: TraceSpan | undefined;
}>;

const NO_MEMORY = new Error('No memory came free in time');

/**
 * Reads the shares' rows, and waits until all have come, or until enough have and the rest are straggling. Those
 * go on, and serve the next fetch. `null` means that no memory came free in time.
 */
export async function readShares(
  consumer: Consumer,
  { shares, minBytes, giveUpAt, stop, onStarted, trace }: ReadRequest,
  { clock, settings }: ReaderContext,
): Promise<Lease | null> {
  const cleanups: Cancel[] = [];
  const untilGivingUp = (): AbortSignal => {
    const waiting = new AbortController();
    const giveUp = (): void => waiting.abort(NO_MEMORY);
    if (stop.aborted) giveUp();
    stop.addEventListener('abort', giveUp);
    cleanups.push(clock.after(giveUpAt - clock.now(), giveUp), () =>
      stop.removeEventListener('abort', giveUp),
    );
    return waiting.signal;
  };
  let stragglersTimed = !Number.isFinite(settings.stragglerWaitMs);
  try {
    const lease = await consumer.read(interleave(shares.map(({ rows }) => rows)), untilGivingUp, trace);
    onStarted();
    if (lease.settled) return lease;
    let timed = false;
    await lease.wait(stop, (finish) => {
      if (!timed) cleanups.push(clock.after(giveUpAt - clock.now(), finish));
      timed = true;
      if (stragglersTimed || !hasEnough(shares, lease, minBytes)) return;
      stragglersTimed = true;
      cleanups.push(clock.after(settings.stragglerWaitMs, finish));
    });
    return lease;
  } catch (error) {
    if (error === NO_MEMORY) return null;
    throw error;
  } finally {
    for (const cleanup of cleanups) cleanup();
  }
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
