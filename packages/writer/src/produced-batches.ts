import type { ProducedRun } from '@hedgerow/control-plane';
import * as batch from '@hedgerow/protocol';

export type BatchRefusal = 'corrupt' | 'invalid' | 'transactional';

export type BatchSummary = Pick<ProducedRun, 'offsetCount' | 'maxTimestamp' | 'producer'>;

function startsOf(bytes: Buffer): number[] | null {
  const starts: number[] = [];
  try {
    return batch.forEachBatch(bytes, (at) => starts.push(at)) === bytes.length ? starts : null;
  } catch {
    return null;
  }
}

/** Checks what a producer sent, and sets the base offsets and leader epochs to 0, as Inkless stores them. */
export function prepareBatches(bytes: Buffer): BatchSummary | BatchRefusal {
  const starts = startsOf(bytes);
  if (!starts) return 'corrupt';
  if (starts.length === 0) return 'invalid';
  let offsetCount = 0;
  let maxTimestamp = -1n;
  for (const at of starts) {
    if (!batch.hasValidCrc(bytes, at)) return 'corrupt';
    if (batch.isTransactional(bytes, at) || batch.isControl(bytes, at)) return 'transactional';
    const count = batch.recordCount(bytes, at);
    if (count < 1 || batch.lastOffsetDelta(bytes, at) !== count - 1) return 'invalid';
    // A sequence number belongs to one batch, and Kafka too takes one per partition and request.
    if (batch.producerId(bytes, at) >= 0n && (starts.length > 1 || batch.baseSequence(bytes, at) < 0))
      return 'invalid';
    offsetCount += count;
    if (batch.maxTimestamp(bytes, at) > maxTimestamp) maxTimestamp = batch.maxTimestamp(bytes, at);
    batch.setBaseOffset(bytes, at, 0n);
    batch.setLeaderEpoch(bytes, at, 0);
  }
  const id = batch.producerId(bytes, 0);
  const producer =
    id < 0n ? null : { id, epoch: batch.producerEpoch(bytes, 0), baseSequence: batch.baseSequence(bytes, 0) };
  return { offsetCount, maxTimestamp, producer };
}
