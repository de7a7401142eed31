import type { PartitionId } from '@hedgerow/control-plane';
import { type Batch, isSameBatch } from '../archive/row-batches.js';
import { uploadedAfter } from '../bucket/keys.js';
import { batchesOf } from './row-bytes.js';
import type { FoundRow } from './row-heap.js';
import type { Workshop } from './workshop.js';

const overlap = (a: Pick<Batch, 'baseOffset' | 'lastOffset'>, b: typeof a): boolean =>
  a.baseOffset <= b.lastOffset && b.baseOffset <= a.lastOffset;

const isCopy = (a: FoundRow, b: FoundRow): boolean =>
  a.verbatimCrc === b.verbatimCrc && a.byteSize === b.byteSize;

/** The first batches at which two overlapping rows differ, or `null` if they are of one log. */
async function firstDifference(
  workshop: Workshop,
  row: FoundRow,
  rival: FoundRow,
): Promise<[Batch, Batch] | null> {
  if (isCopy(row, rival)) return null;
  const [ours, theirs] = [(await batchesOf(workshop, row)) ?? [], (await batchesOf(workshop, rival)) ?? []];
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
 * A row that proves unreadable leaves the heap, so that its rival is used.
 */
export async function overtakenUploads(
  workshop: Workshop,
  log: PartitionId,
  cutAt: ReadonlyMap<number, bigint>,
): Promise<Map<string, bigint>> {
  const overtaken = new Map<string, bigint>();
  const isOvertakenAt = ({ objectKey }: FoundRow, offset: bigint): boolean =>
    offset >= (overtaken.get(objectKey) ?? offset + 1n);
  /** Whether a cut between the two may be why they differ at this offset. */
  const mayBeCut = (a: FoundRow, b: FoundRow, offset: bigint): boolean => {
    for (let cuts = Math.min(a.cuts, b.cuts); cuts < Math.max(a.cuts, b.cuts); cuts++)
      if (offset >= (cutAt.get(cuts) ?? 0n)) return true;
    return false;
  };
  let nearby: FoundRow[] = [];
  for (const row of workshop.found.rowsOf(log)) {
    nearby = nearby.filter(({ lastOffset }) => lastOffset >= row.baseOffset);
    for (const rival of nearby) {
      if (
        (rival.wasCommitted && row.wasCommitted) ||
        isCopy(row, rival) ||
        mayBeCut(row, rival, row.baseOffset)
      )
        continue;
      for (const each of [row, rival]) if (!(await batchesOf(workshop, each))) workshop.found.remove(each);
      const [ours, theirs] = (await firstDifference(workshop, row, rival)) ?? [];
      if (
        !ours ||
        !theirs ||
        mayBeCut(row, rival, ours.lastOffset > theirs.lastOffset ? ours.lastOffset : theirs.lastOffset)
      )
        continue;
      if (isOvertakenAt(row, ours.baseOffset) || isOvertakenAt(rival, theirs.baseOffset)) continue;
      if (compareClaims([row, ours], [rival, theirs]) > 0) overtaken.set(rival.objectKey, theirs.baseOffset);
      else overtaken.set(row.objectKey, ours.baseOffset);
    }
    nearby.push(row);
  }
  return overtaken;
}

/**
 * The first offset at which the rows that a log had after `cuts` cuts differ from later ones, which is where the next cut
 * fell. Overlaps alone don't show it, since a merge copies rows.
 */
export async function partingOffset(
  workshop: Workshop,
  log: PartitionId,
  cuts: number,
  /** Whether the earlier cuts left a row's batch at that offset. */
  wasKept: (row: FoundRow, offset: bigint) => boolean,
): Promise<bigint | null> {
  const laterRows = workshop.found.rowsOf(log).filter((row) => row.cuts > cuts);
  let nearby: FoundRow[] = [];
  let next = laterRows.next().value;
  for (const row of workshop.found
    .rowsOf(log)
    .filter((each) => each.cuts <= cuts && wasKept(each, each.baseOffset))) {
    for (; next && next.baseOffset <= row.lastOffset; next = laterRows.next().value) {
      if (next.lastOffset >= row.baseOffset) nearby.push(next);
    }
    nearby = nearby.filter(({ lastOffset }) => lastOffset >= row.baseOffset);
    for (const rival of nearby.filter((each) => overlap(each, row))) {
      const [differing] = (await firstDifference(workshop, row, rival)) ?? [];
      if (differing && wasKept(row, differing.baseOffset)) return differing.baseOffset;
    }
  }
  return null;
}
