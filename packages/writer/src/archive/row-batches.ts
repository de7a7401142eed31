import type { ArchivedRow, LastBatch, LocatedRow } from '@hedgerow/control-plane';
import * as batch from '@hedgerow/protocol';
import type { Bucket } from '../bucket/bucket.js';
import { DamageError, rereading } from '../bucket/damage.js';

/** Set by compaction on a batch whose tombstones it has seen (KIP-534). */
const DELETE_HORIZON = 0x40;

/** One record batch. `at` counts from the start of the bytes that it was found in. */
export type Batch = LastBatch &
  Readonly<{ at: number; size: number; baseOffset: bigint; lastOffset: bigint; maxTimestamp: bigint }>;

export function batchAt(records: Buffer, at: number): Batch {
  return {
    at,
    size: batch.batchSize(records, at),
    baseOffset: batch.baseOffset(records, at),
    lastOffset: batch.lastOffset(records, at),
    maxTimestamp: batch.maxTimestamp(records, at),
    leaderEpoch: batch.leaderEpoch(records, at),
    crc: records.readUInt32BE(at + batch.Header.crc),
  };
}

export function batchesIn(records: Buffer): Batch[] {
  const batches: Batch[] = [];
  batch.forEachBatch(records, (at) => batches.push(batchAt(records, at)));
  return batches;
}

export const identify = ({ leaderEpoch, crc }: LastBatch): LastBatch => ({ leaderEpoch, crc });

export const isSameBatch = (a: LastBatch | null, b: LastBatch): boolean =>
  a?.crc === b.crc && a.leaderEpoch === b.leaderEpoch;

/**
 * Whether the broker's answer to a fetch at an archived batch's last offset shows another log than the archive's.
 * A spell of compaction may have removed the batch, or some of its records, and that is still the same log.
 */
export function contradicts(
  records: Buffer,
  archived: LastBatch & Readonly<{ lastOffset: bigint }>,
): boolean {
  const found = batchAt(records, 0);
  if (found.baseOffset > archived.lastOffset) return false;
  if (found.lastOffset !== archived.lastOffset || found.leaderEpoch !== archived.leaderEpoch) return true;
  const wasCompacted =
    batch.recordCount(records, 0) <= batch.lastOffsetDelta(records, 0) ||
    (batch.attributes(records, 0) & DELETE_HORIZON) !== 0;
  return found.crc !== archived.crc && !wasCompacted;
}

/** The row that some adjacent batches of `row` make, in place. `null` if there are none. */
export function partOfRow(row: ArchivedRow, bytes: Buffer, batches: readonly Batch[]): ArchivedRow | null {
  const [first, last] = [batches[0], batches.at(-1)];
  if (!first || !last) return null;
  const { lastOffset } = last;
  const part = bytes.subarray(first.at, last.at + last.size);
  return {
    baseOffset: first.baseOffset,
    lastOffset,
    byteOffset: row.byteOffset + first.at,
    byteSize: part.length,
    maxTimestamp: batches.reduce(
      (time, { maxTimestamp }) => (maxTimestamp > time ? maxTimestamp : time),
      -1n,
    ),
    verbatimCrc: batch.crc32c(part),
    aborted: row.aborted
      .filter((range) => range.firstOffset <= lastOffset && range.lastOffset >= first.baseOffset)
      .map((range) => (range.lastOffset > lastOffset ? { ...range, lastOffset } : range)),
    committedAtMs: row.committedAtMs,
  };
}

export function readRow(bucket: Bucket, row: LocatedRow): Promise<Buffer> {
  return rereading(async () => {
    const bytes = await bucket.read(row.objectKey, {
      start: row.byteOffset,
      end: row.byteOffset + row.byteSize,
    });
    if (batch.crc32c(bytes) === row.verbatimCrc) return bytes;
    throw new DamageError(`The archived offsets ${row.baseOffset} to ${row.lastOffset} fail their checksum`);
  });
}
