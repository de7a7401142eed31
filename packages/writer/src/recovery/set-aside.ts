import { randomUUID } from 'node:crypto';
import type { ArchivedPartition } from '@hedgerow/control-plane';
import { asideName } from '../archive/divergence.js';
import type { LogEvidence } from './evidence.js';
import { overtakenUploads, partingOffset } from './lineage.js';
import { splitAt } from './row-bytes.js';
import type { FoundRow } from './row-heap.js';
import type { Workshop } from './workshop.js';

/** How many cuts a log has had, and its start if anything shows that. */
type Outline = Readonly<{ cuts: number; start: bigint | null }>;

const NO_END = 2n ** 63n;
/** Cuts count from 1, which leaves this number for what a recovery sets aside by itself. */
const NO_CUT = 0;
const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);
const greater = (a: bigint, b: bigint): bigint => (a > b ? a : b);

function knownAside({ evidence }: Workshop, id: ArchivedPartition, cut: number): LogEvidence | undefined {
  return evidence.logs
    .values()
    .find((log) => log.setAsideFrom === id.topicId && log.id?.topicName === asideName(id, cut));
}

/** Gives a function that moves a row to the topic of that cut. */
function asideFor(
  workshop: Workshop,
  id: ArchivedPartition,
  cut: number,
  start: LogEvidence['start'],
): (row: FoundRow) => void {
  const aside =
    knownAside(workshop, id, cut) ??
    Object.assign(workshop.evidence.named({ ...id, topicName: asideName(id, cut), topicId: randomUUID() }), {
      setAsideFrom: id.topicId,
      cuts: Math.max(0, cut - 1),
      start,
    });
  const { topicId } = aside.id as ArchivedPartition;
  return (row) => {
    aside.openedAtMs = Math.min(aside.openedAtMs, row.committedAtMs);
    workshop.found.add({ ...row, topicId, cuts: aside.cuts });
  };
}

/** Keeps a row that has no certain place in its log. */
export function setAsideUnplaced(workshop: Workshop, id: ArchivedPartition, row: FoundRow): void {
  asideFor(workshop, id, NO_CUT, null)(row);
}

/** Where two uploads disagree and no cut lies between them, the winner is a guess, so the loser is kept too. */
export async function setOvertakenAside(
  workshop: Workshop,
  id: ArchivedPartition,
  log: LogEvidence,
): Promise<void> {
  const { found } = workshop;
  const overtaken = await overtakenUploads(workshop, id, log.cutAt);
  if (overtaken.size === 0) return;
  const setAside = asideFor(workshop, id, NO_CUT, null);
  for (const row of found.rowsOf(id)) {
    const [head, tail] = await splitAt(workshop, row, overtaken.get(row.objectKey) ?? NO_END);
    if (!tail) continue;
    found.remove(row);
    if (head) found.add(head);
    setAside(tail);
  }
}

/** For each value of `cuts` since the base, where the next cut fell. `NO_END` if nothing shows that. */
async function findCuts(
  workshop: Workshop,
  id: ArchivedPartition,
  log: LogEvidence,
  { cuts, start }: Outline,
): Promise<Map<number, bigint>> {
  const points = new Map<number, bigint>();
  const loweredStart = start !== null && start < (log.start?.offset ?? 0n) ? start : NO_END;
  const wasKept = (row: FoundRow, offset: bigint): boolean =>
    points.entries().every(([before, point]) => before < row.cuts || offset < point);
  for (let before = log.base?.cuts ?? 0; before < cuts; before++) {
    const point =
      log.cutAt.get(before) ??
      smaller(loweredStart, (await partingOffset(workshop, id, before, wasKept)) ?? NO_END);
    points.set(before, point);
  }
  return points;
}

/** The log's rows in order, with overlaps. Those that a cut took out go to their set-aside topic instead. */
export async function* rowsAfterCuts(
  workshop: Workshop,
  id: ArchivedPartition,
  log: LogEvidence,
  outline: Outline,
): AsyncGenerator<FoundRow> {
  const { found, wasteful } = workshop;
  const points = await findCuts(workshop, id, log, outline);
  const asides = new Map<number, (row: FoundRow) => void>();

  /** Gives what the cut leaves of the row. */
  const cut = async (row: FoundRow, before: number, point: bigint): Promise<FoundRow | null> => {
    const isLost = !log.cutAt.has(before);
    // A trim that follows a lost entry may be later than the cut, and then it spared what was set aside.
    const trimmed = isLost ? log.base && { offset: log.base.logStartOffset, atMs: 0 } : null;
    const asideStart = trimmed && trimmed.offset > point ? trimmed : null;
    const moveTo = (number: number, part: FoundRow | null): void => {
      const start = number === NO_CUT ? null : asideStart;
      if (part) asides.getOrInsertComputed(number, () => asideFor(workshop, id, number, start))(part);
    };
    const setAside = async (part: FoundRow): Promise<void> => {
      // What lies below the start that a merge gave this cut's topic may be a later cut's.
      const merged =
        isLost && points.has(before + 1) ? knownAside(workshop, id, before + 1)?.mergedFrom : null;
      const [unplaced, own] = await splitAt(workshop, part, merged?.values().next().value ?? 0n);
      moveTo(NO_CUT, unplaced);
      moveTo(before + 1, own);
    };
    const [head, tail] = await splitAt(workshop, row, point);
    if (tail) await setAside(tail);
    if (!head || !isLost) return head;
    // Below the start nothing is left to compare with, so a lost cut may have taken these too,
    // unless the logs are seen to agree above it.
    const start = outline.start ?? 0n;
    const [below, rest] = await splitAt(workshop, head, start);
    const isAboveStart = point !== NO_END && point > start;
    const trimmedTo = isAboveStart ? start : greater(trimmed?.offset ?? 0n, log.mergedFrom.get(before) ?? 0n);
    const [dropped, unsure] = below ? await splitAt(workshop, below, trimmedTo) : [];
    if (dropped) wasteful.add(row.objectKey);
    if (unsure) await setAside(unsure);
    return rest;
  };

  for (const whole of found.rowsOf(id)) {
    let row: FoundRow | null = whole;
    for (const [before, point] of points)
      if (row && before >= whole.cuts) row = await cut(row, before, point);
    if (row) yield row;
  }
}
