import { type Batch, batchesIn, partOfRow, readRow } from '../archive/row-batches.js';
import { type Bucket, isMissing } from '../bucket/bucket.js';
import { DamageError } from '../bucket/damage.js';
import type { FoundRow } from './row-heap.js';

const knownBatches = new WeakMap<FoundRow, Promise<Batch[] | null>>();

/** `null` if the row is damaged or has gone, which must not end a recovery. */
function soundBytes(bucket: Bucket, row: FoundRow): Promise<Buffer | null> {
  return readRow(bucket, row).catch((error: unknown) => {
    if (error instanceof DamageError || isMissing(error)) return null;
    throw error;
  });
}

/** Read once, since a merged row is compared with each of its sources. */
export function batchesOf(bucket: Bucket, row: FoundRow): Promise<Batch[] | null> {
  return knownBatches.getOrInsertComputed(row, async () => {
    const bytes = await soundBytes(bucket, row);
    return bytes && batchesIn(bytes);
  });
}

/** The batches of a row that pass the test, which must be adjacent. Only a row's bytes show where they part. */
export async function partOf(
  bucket: Bucket,
  row: FoundRow,
  test: (batch: Batch) => boolean,
): Promise<FoundRow | null> {
  const bytes = await soundBytes(bucket, row);
  const part = bytes && partOfRow(row, bytes, batchesIn(bytes).filter(test));
  return part && { ...row, ...part };
}

/** A row's batches below an offset, and the rest. */
export async function splitAt(
  bucket: Bucket,
  row: FoundRow,
  offset: bigint,
): Promise<[FoundRow | null, FoundRow | null]> {
  if (row.lastOffset < offset) return [row, null];
  if (row.baseOffset >= offset) return [null, row];
  return [
    await partOf(bucket, row, ({ lastOffset }) => lastOffset < offset),
    await partOf(bucket, row, ({ lastOffset }) => lastOffset >= offset),
  ];
}
