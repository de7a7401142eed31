import { READ_COMMITTED } from '@hedgerow/protocol';
import type { FetchResult } from '@hedgerow/reader';
import type { FetchCall, PlacedSlot } from './slots.js';

export type ReaderLimits = Readonly<{
  maxWaitMs: number;
  minBytes: number;
  maxBytes: number;
  /** Answer by then even if reads are unfinished. They go on, and serve a later call. */
  withinMs?: number;
}>;

const TIME_IS_UP = new Error('The other side of the fetch is due its turn');

/** Serves the slots from object storage. One that turns out to be the broker's gets a reason and no response. */
export async function fetchFromReader(
  { client, request, trace }: FetchCall,
  slots: readonly PlacedSlot[],
  { withinMs, maxWaitMs, minBytes, maxBytes }: ReaderLimits,
): Promise<FetchResult> {
  const { session, server } = client;
  const hurry = withinMs === undefined ? null : new AbortController();
  const cancel = hurry && server.clock.after(withinMs ?? 0, () => hurry.abort(TIME_IS_UP));
  const partitions = slots.map(({ place }) => place);
  const result = await session
    .fetch({ maxWaitMs, minBytes, maxBytes, partitions, stop: hurry?.signal ?? client.stop, trace })
    .finally(cancel);

  for (const [index, slot] of slots.entries()) {
    const outcome = result.partitions[index];
    slot.log = outcome?.log ?? null;
    if (!outcome?.served) {
      slot.reason = outcome?.reason ?? 'index';
      continue;
    }
    const { log, records, aborted } = outcome;
    const { highWatermark, lastStableOffset } = server.watermarks.of(slot.place, log);
    slot.response = {
      partitionIndex: slot.place.partition,
      highWatermark,
      lastStableOffset,
      logStartOffset: log.remoteLogStartOffset ?? log.logStartOffset,
      abortedTransactions: request.isolationLevel === READ_COMMITTED ? aborted : null,
      records,
    };
  }
  return result;
}
