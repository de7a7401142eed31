import { idOf } from '../archive/edits.js';
import { type Batch, batchesIn, partOfRow, readRow } from '../archive/row-batches.js';
import { isMissing } from '../bucket/bucket.js';
import { DamageError } from '../bucket/damage.js';
import type { FoundRow } from './row-heap.js';
import type { Workshop } from './workshop.js';

const knownBatches = new WeakMap<FoundRow, Promise<Batch[] | null>>();

/** `null` if the row is damaged or has gone, which must not end a recovery. Unless another has its offsets, they become a gap. */
function soundBytes(workshop: Workshop, row: FoundRow): Promise<Buffer | null> {
  return readRow(workshop.bucket, row).catch((error: unknown) => {
    if (!(error instanceof DamageError || isMissing(error))) throw error;
    workshop.evidence.addVanished({ ...idOf(row), rows: [row] });
    return null;
  });
}

/** Read once, since a merged row is compared with each of its sources. */
export function batchesOf(workshop: Workshop, row: FoundRow): Promise<Batch[] | null> {
  return knownBatches.getOrInsertComputed(row, async () => {
    const bytes = await soundBytes(workshop, row);
    return bytes && batchesIn(bytes);
  });
}

/** The batches of a row that pass the test, which must be adjacent. Only a row's bytes show where they part. */
export async function partOf(
  workshop: Workshop,
  row: FoundRow,
  test: (batch: Batch) => boolean,
): Promise<FoundRow | null> {
  const bytes = await soundBytes(workshop, row);
  const part = bytes && partOfRow(row, bytes, batchesIn(bytes).filter(test));
  return part && { ...row, ...part };
}

/** A row's batches below an offset, and the rest. */
export async function splitAt(
  workshop: Workshop,
  row: FoundRow,
  offset: bigint,
): Promise<[FoundRow | null, FoundRow | null]> {
  if (row.lastOffset < offset) return [row, null];
  if (row.baseOffset >= offset) return [null, row];
  return [
    await partOf(workshop, row, ({ lastOffset }) => lastOffset < offset),
    await partOf(workshop, row, ({ lastOffset }) => lastOffset >= offset),
  ];
}
