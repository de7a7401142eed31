import { type Consumer, interleave, type Lease } from '@hedgerow/fetch-planner';
import type { TraceSpan } from '@hedgerow/metrics';
import type { Cancel } from '@hedgerow/runtime';
import type { Share } from './choose-rows.js';
import type { ReaderContext } from './context.js';

export type ReadRequest = Readonly<{
  shares: readonly Share[];
  minBytes: number;
  /** When the fetch must answer, whatever it has. */
  giveUpAt: number;
  stop: AbortSignal;
  /** Called once the reads that the fetch needs are under way, so that read-ahead queues behind them. */
  onStarted: () => void;
  trace: TraceSpan | undefined;
}>;

const ENOUGH = new Error('The fetch is answering with what it has');

/**
 * Reads the shares' rows, and waits until all have come, or until enough have and the rest are straggling. Those
 * go on, and serve the next fetch. `null` means that no memory came free in time.
 */
export async function readShares(
  consumer: Consumer,
  { shares, minBytes, giveUpAt, stop, onStarted, trace }: ReadRequest,
  { clock, settings }: ReaderContext,
): Promise<Lease | null> {
  const waiting = new AbortController();
  const stopWaiting = (): void => waiting.abort(ENOUGH);
  const cancelGiveUp = clock.after(giveUpAt - clock.now(), stopWaiting);
  let cancelStragglers: Cancel | null = null;
  stop.addEventListener('abort', stopWaiting);
  if (stop.aborted) stopWaiting();
  try {
    const lease = await consumer.read(interleave(shares.map(({ rows }) => rows)), waiting.signal, trace);
    onStarted();
    while (!lease.settled && !waiting.signal.aborted) {
      if (
        !cancelStragglers &&
        Number.isFinite(settings.stragglerWaitMs) &&
        hasEnough(shares, lease, minBytes)
      ) {
        cancelStragglers = clock.after(settings.stragglerWaitMs, stopWaiting);
      }
      await lease.progress(waiting.signal);
    }
    return lease;
  } catch (error) {
    if (error === ENOUGH) return null;
    throw error;
  } finally {
    cancelGiveUp();
    cancelStragglers?.();
    stop.removeEventListener('abort', stopWaiting);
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
