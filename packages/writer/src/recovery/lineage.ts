import type { PartitionId } from '@hedgerow/control-plane';
import { type Batch, batchesIn, isSameBatch, partOfRow, readRow } from '../archive/row-batches.js';
import type { Bucket } from '../bucket/bucket.js';
import { uploadedAfter } from '../bucket/keys.js';
import type { FoundRow, RowHeap } from './row-heap.js';

/** The batches of a row that pass the test, which must be adjacent. Only a row's bytes show where they part. */
export async function partOf(
  bucket: Bucket,
  row: FoundRow,
  test: (batch: Batch) => boolean,
): Promise<FoundRow | null> {
  const bytes = await readRow(bucket, row);
  const part = partOfRow(row, bytes, batchesIn(bytes).filter(test));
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

const overlap = (a: Pick<Batch, 'baseOffset' | 'lastOffset'>, b: typeof a): boolean =>
  a.baseOffset <= b.lastOffset && b.baseOffset <= a.lastOffset;

/** The first batches at which two overlapping rows differ, or `null` if they are of one log. */
async function firstDifference(
  bucket: Bucket,
  row: FoundRow,
  rival: FoundRow,
): Promise<[Batch, Batch] | null> {
  if (row.verbatimCrc === rival.verbatimCrc && row.byteSize === rival.byteSize) return null;
  const [ours, theirs] = [batchesIn(await readRow(bucket, row)), batchesIn(await readRow(bucket, rival))];
  let next = 0;
  for (const batch of ours) {
    while ((theirs[next]?.lastOffset ?? batch.baseOffset) < batch.baseOffset) next++;
    const other = theirs[next];
    if (!other || !overlap(batch, other)) continue;
    if (other.baseOffset !== batch.baseOffset || !isSameBatch(other, batch)) return [batch, other];
  }
  return null;
}

/** Positive if the first is the better guess at what the archive held. */
function compareClaims([a, aBatch]: [FoundRow, Batch], [b, bBatch]: [FoundRow, Batch]): number {
  return (
    Number(a.wasCommitted) - Number(b.wasCommitted) ||
    aBatch.leaderEpoch - bBatch.leaderEpoch ||
    a.committedAtMs - b.committedAtMs ||
    uploadedAfter(a.objectKey) - uploadedAfter(b.objectKey)
  );
}

/**
 * An archiver may upload records and fail before it commits them. If the broker then loses them, other records are
 * archived at the same offsets with no cut. Gives each such object, with the offset from which it is of the lost log.
 */
export async function overtakenUploads(
  bucket: Bucket,
  heap: RowHeap,
  log: PartitionId,
): Promise<Map<string, bigint>> {
  const overtaken = new Map<string, bigint>();
  const isOvertakenAt = ({ objectKey }: FoundRow, offset: bigint): boolean =>
    offset >= (overtaken.get(objectKey) ?? offset + 1n);
  let nearby: FoundRow[] = [];
  for (const row of heap.rowsOf(log)) {
    nearby = nearby.filter(({ lastOffset }) => lastOffset >= row.baseOffset);
    for (const rival of nearby) {
      if (rival.cuts !== row.cuts || (rival.wasCommitted && row.wasCommitted)) continue;
      const [ours, theirs] = (await firstDifference(bucket, row, rival)) ?? [];
      if (!ours || !theirs || isOvertakenAt(row, ours.baseOffset) || isOvertakenAt(rival, theirs.baseOffset))
        continue;
      if (compareClaims([row, ours], [rival, theirs]) > 0) overtaken.set(rival.objectKey, theirs.baseOffset);
      else overtaken.set(row.objectKey, ours.baseOffset);
    }
    nearby.push(row);
  }
  return overtaken;
}

/**
 * The first offset at which the rows written after `cuts` cuts differ from later ones, which is where the next cut
 * fell. Overlaps alone don't show it, since a merge copies rows.
 */
export async function partingOffset(
  bucket: Bucket,
  heap: RowHeap,
  log: PartitionId,
  cuts: number,
): Promise<bigint | null> {
  const laterRows = heap.rowsOf(log).filter((row) => row.cuts > cuts);
  let nearby: FoundRow[] = [];
  let next = laterRows.next().value;
  for (const row of heap.rowsOf(log).filter((each) => each.cuts === cuts)) {
    for (; next && next.baseOffset <= row.lastOffset; next = laterRows.next().value) {
      if (next.lastOffset >= row.baseOffset) nearby.push(next);
    }
    nearby = nearby.filter(({ lastOffset }) => lastOffset >= row.baseOffset);
    for (const rival of nearby.filter((each) => overlap(each, row))) {
      const [differing] = (await firstDifference(bucket, row, rival)) ?? [];
      if (differing) return differing.baseOffset;
    }
  }
  return null;
}
