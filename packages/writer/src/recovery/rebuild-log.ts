import type { ArchivedPartition, ArchiveState, Gap, LastBatch } from '@hedgerow/control-plane';
import { identify } from '../archive/row-batches.js';
import { uploadedAfter } from '../bucket/keys.js';
import type { LogEvidence } from './evidence.js';
import { Holes } from './holes.js';
import { batchesOf, partOf } from './row-bytes.js';
import type { FoundRow } from './row-heap.js';
import { rowsAfterCuts, setAsideUnplaced, setOvertakenAside } from './set-aside.js';
import type { Workshop } from './workshop.js';

/** The latest start that anything shows, or `null`. */
function startOf({ found }: Workshop, id: ArchivedPartition, log: LogEvidence, cuts: number): bigint | null {
  const { start } = log;
  const merged = log.mergedFrom.get(cuts) ?? null;
  if (!start) return merged;
  // Only a cut lowers a start. If its entry is lost, what was archived below the start since then shows it.
  const isBelowAfterCut = (row: FoundRow): boolean =>
    row.cuts > log.cuts && row.baseOffset < start.offset && row.committedAtMs > start.atMs;
  const offset =
    (cuts > log.cuts ? found.rowsOf(id).find(isBelowAfterCut)?.baseOffset : null) ?? start.offset;
  return merged !== null && merged > offset ? merged : offset;
}

/** By this the archiver tells whether the broker still has the same log. */
async function lastBatchIn(workshop: Workshop, row: FoundRow): Promise<LastBatch | null> {
  const batch = (await batchesOf(workshop, row))?.at(-1);
  return batch ? identify(batch) : null;
}

/** Keeps one row for each offset. Offsets that may have been lost become a gap. `null` if there is no archive to show. */
export async function rebuildLog(workshop: Workshop, log: LogEvidence): Promise<ArchiveState | null> {
  const { evidence, found, kept, wasteful } = workshop;
  const { id, base, setAsideFrom } = log;
  if (!id) return null;
  if ([id.topicId, setAsideFrom].some((topicId) => evidence.deletedTopicIds.has(topicId ?? ''))) {
    for (const { objectKey } of found.rowsOf(id)) wasteful.add(objectKey);
    return null;
  }
  if (setAsideFrom === null) await setOvertakenAside(workshop, id, log);
  const cuts = Math.max(log.cuts, ...log.generations);
  let start = startOf(workshop, id, log, cuts);
  let last: FoundRow | null = null;
  const gaps: Gap[] = [];
  const holes = new Holes(log);
  for await (const whole of rowsAfterCuts(workshop, id, log, { cuts, start })) {
    start ??= workshop.hasUndescribed && setAsideFrom === null ? 0n : whole.baseOffset;
    const next: bigint = last ? last.lastOffset + 1n : start;
    if (whole.baseOffset < next) wasteful.add(whole.objectKey);
    if (whole.lastOffset < next) continue;
    // An earlier upload may not have landed. The archiver fetches from the end again, but would never fill a gap.
    const isUnfinished = !whole.wasCommitted && uploadedAfter(whole.objectKey) >= workshop.lastLostEntry;
    if (isUnfinished && setAsideFrom === null && whole.baseOffset > next && whole.baseOffset > log.end) {
      setAsideUnplaced(workshop, id, whole);
      continue;
    }
    const row: FoundRow | null =
      last && whole.baseOffset < next
        ? await partOf(workshop, whole, ({ baseOffset }) => baseOffset >= next)
        : whole;
    if (!row) continue;
    gaps.push(...holes.gapsIn(next, row.baseOffset, row.cuts));
    kept.add(row);
    last = row;
  }
  if (start === null || (setAsideFrom !== null && !last)) return null;
  const rowsEnd = last ? last.lastOffset + 1n : start;
  const end = cuts === log.cuts && log.end > rowsEnd ? log.end : rowsEnd;
  const lastGaps = holes.gapsAtEnd(rowsEnd, end, cuts);
  gaps.push(...lastGaps);
  const nextOffset = lastGaps[0]?.startOffset ?? end;
  const endsAsBefore = base?.nextOffset === nextOffset && base.cuts === cuts;
  return {
    ...{ ...id, logStartOffset: start, nextOffset, gaps, cuts, setAsideFrom },
    lastBatch: endsAsBefore ? base.lastBatch : last && (await lastBatchIn(workshop, last)),
    acceptedUntilOffset: cuts === log.cuts ? log.acceptedUntilOffset : 0n,
    withheld: evidence.withheld.get(id.topicId) ?? base?.withheld ?? false,
    openedAtMs: log.openedAtMs,
  };
}
