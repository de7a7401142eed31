import type { PartitionId } from '@hedgerow/control-plane';
import { type Batch, batchesIn, isSameBatch, partOfRow, readRow } from '../archive/row-batches.js';
import type { Bucket } from '../bucket/bucket.js';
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

const overlap = (a: Pick<Batch, 'baseOffset' | 'lastOffset'>, b: typeof a): boolean =>
  a.baseOffset <= b.lastOffset && b.baseOffset <= a.lastOffset;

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
      const [ours, theirs] = [batchesIn(await readRow(bucket, row)), batchesIn(await readRow(bucket, rival))];
      const byBase = new Map(theirs.map((batch) => [batch.baseOffset, batch]));
      const differing = ours.find(
        (batch) => overlap(batch, rival) && !isSameBatch(byBase.get(batch.baseOffset) ?? null, batch),
      );
      if (differing) return differing.baseOffset;
    }
  }
  return null;
}
