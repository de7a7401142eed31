import { READ_COMMITTED } from '@hedgerow/protocol';
import type { FetchRequest, FetchResult } from '@hedgerow/reader';
import type { FetchCall, PlacedSlot } from './slots.js';

export type ReaderLimits = Pick<FetchRequest, 'maxWaitMs' | 'minBytes' | 'maxBytes' | 'withinMs'>;

/** Serves the slots from object storage. One that turns out to be the broker's gets a reason and no response. */
export async function fetchFromReader(
  { client, request, trace }: FetchCall,
  slots: readonly PlacedSlot[],
  { withinMs, maxWaitMs, minBytes, maxBytes }: ReaderLimits,
): Promise<FetchResult> {
  const { session, server } = client;
  const partitions = slots.map(({ place }) => place);
  const result = await session.fetch({
    maxWaitMs,
    withinMs,
    minBytes,
    maxBytes,
    partitions,
    stop: client.stop,
    trace,
  });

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
