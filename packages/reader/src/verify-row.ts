import type { BatchRow, PartitionLog } from '@hedgerow/control-plane';
import type { Held } from '@hedgerow/fetch-planner';
import {
  crc32c,
  forEachBatch,
  hasValidCrc,
  lastOffsetDelta,
  leaderEpoch,
  ProtocolError,
  setBaseOffset,
  setLeaderEpoch,
  setLogAppendTime,
} from '@hedgerow/protocol';

/**
 * Inkless stores leader epoch 0, which ended when the topic was switched from classic or first consolidated. A client
 * that saw it on later records would take that for truncation, and rewind (KIP-320).
 */
export function hasLaterEpochs({ disklessStartOffset, remoteLogStartOffset }: PartitionLog): boolean {
  return disklessStartOffset > 0n || remoteLogStartOffset !== null;
}

/** Where the row starts in `held.buffer`. */
export function positionOf(row: BatchRow, held: Held): number {
  return row.byteOffset - held.range.start;
}

/**
 * Makes the row's bytes fit to serve, in place and once, or says what is wrong with them. Patching twice gives
 * the same bytes, so a block that another reader has already patched passes too.
 */
export function verifyRow(row: BatchRow, held: Held, log: PartitionLog | null | undefined): string | null {
  if (held.verified.has(row.byteOffset)) return null;
  const start = positionOf(row, held);
  const bytes = held.buffer.subarray(start, start + row.byteSize);
  try {
    if (row.verbatimCrc === null) checkAndPatch(row, bytes, log ? hasLaterEpochs(log) : false);
    // This covers offsets and leader epochs too, which a batch's own CRC leaves out.
    else if (crc32c(bytes) !== row.verbatimCrc) return 'The row fails its CRC';
  } catch (error) {
    if (error instanceof ProtocolError) return error.message;
    throw error;
  }
  held.verified.add(row.byteOffset);
  return null;
}

function checkAndPatch(row: BatchRow, bytes: Buffer, hidesEpoch: boolean): void {
  let batches = 0;
  let offsets = 0;
  const end = forEachBatch(bytes, (at) => {
    if (!hasValidCrc(bytes, at)) throw new ProtocolError('A batch fails its CRC');
    // The CRC leaves the epoch out. Writers store 0, or a producer's -1; clients would act on any other.
    const epoch = leaderEpoch(bytes, at);
    if (epoch !== 0 && epoch !== -1) throw new ProtocolError(`A batch has leader epoch ${epoch}`);
    batches++;
    offsets += lastOffsetDelta(bytes, at) + 1;
  });
  if (end !== bytes.length || batches === 0) throw new ProtocolError('The batches do not fill the row');

  // A lone batch is aligned to the row's end; several must span it exactly.
  let offset = row.lastOffset + 1n - BigInt(offsets);
  if (offset < row.baseOffset || (batches > 1 && offset !== row.baseOffset)) {
    throw new ProtocolError('The batches do not span the row’s offsets');
  }
  forEachBatch(bytes, (at) => {
    setBaseOffset(bytes, at, offset);
    offset += BigInt(lastOffsetDelta(bytes, at) + 1);
    if (hidesEpoch) setLeaderEpoch(bytes, at, -1);
    if (row.logAppendTime) setLogAppendTime(bytes, at, BigInt(row.committedAtMs));
  });
}
