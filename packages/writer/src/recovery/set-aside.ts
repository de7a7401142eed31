import { randomUUID } from 'node:crypto';
import type { ArchivedPartition } from '@hedgerow/control-plane';
import { asideName } from '../archive/divergence.js';
import type { LogEvidence } from './evidence.js';
import { overtakenUploads, partingOffset } from './lineage.js';
import { splitAt } from './row-bytes.js';
import type { FoundRow } from './row-heap.js';
import type { Workshop } from './workshop.js';

const NO_END = 2n ** 63n;
/** Cuts count from 1, which leaves this number for what a recovery sets aside by itself. */
const NO_CUT = 0;
const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);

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

/** Where two uploads disagree and no cut lies between them, the winner is a guess, so the loser is kept too. */
export async function setOvertakenAside(
  workshop: Workshop,
  id: ArchivedPartition,
  log: LogEvidence,
): Promise<void> {
  const { bucket, found } = workshop;
  const overtaken = await overtakenUploads(bucket, found, id, log.cutAt);
  if (overtaken.size === 0) return;
  const setAside = asideFor(workshop, id, NO_CUT, null);
  for (const row of found.rowsOf(id)) {
    const [head, tail] = await splitAt(bucket, row, overtaken.get(row.objectKey) ?? NO_END);
    if (!tail) continue;
    found.remove(row);
    if (head) found.add(head);
    setAside(tail);
  }
}

/** The log's rows in order, with overlaps. Those that a cut took out go to their set-aside topic instead. */
export async function* rowsAfterCuts(
  workshop: Workshop,
  id: ArchivedPartition,
  log: LogEvidence,
  { cuts, start }: Readonly<{ cuts: number; start: bigint | null }>,
): AsyncGenerator<FoundRow> {
  const { bucket, found } = workshop;
  const limits = new Map<number, bigint>();
  let limit = start !== null && start < (log.start?.offset ?? 0n) ? start : NO_END;
  for (let before = cuts - 1; before >= (log.base?.cuts ?? 0); before--) {
    const cutAt =
      log.cutAt.get(before) ??
      (log.generations.has(before) ? await partingOffset(bucket, found, id, before) : null);
    limit = smaller(limit, cutAt ?? NO_END);
    limits.set(before, limit);
  }
  const asides = new Map<number, (row: FoundRow) => void>();
  for (const row of found.rowsOf(id)) {
    const end = limits.get(row.cuts) ?? NO_END;
    const isCutLost = limits.has(row.cuts) && !log.cutAt.has(row.cuts);
    // A trim that follows a lost entry may be later than the cut, and then it spared what was set aside.
    const trimmed = isCutLost ? log.base && { offset: log.base.logStartOffset, atMs: 0 } : log.start;
    const laterStart = trimmed && trimmed.offset > end ? trimmed : null;
    const setAside = (part: FoundRow): void =>
      asides.getOrInsertComputed(row.cuts, () => asideFor(workshop, id, row.cuts + 1, laterStart))(part);
    const [head, tail] = await splitAt(bucket, row, end);
    if (tail) setAside(tail);
    // Below the start nothing is left to compare with, so a lost cut may have taken these too.
    const [below, rest] = head ? await splitAt(bucket, head, isCutLost ? (start ?? 0n) : 0n) : [];
    const [dropped, unsure] = below ? await splitAt(bucket, below, trimmed?.offset ?? 0n) : [];
    if (dropped) workshop.wasteful.add(row.objectKey);
    if (unsure) setAside(unsure);
    if (rest) yield rest;
  }
}
