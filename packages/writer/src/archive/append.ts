import {
  type AppendedSection,
  type Archive,
  type ArchivedRow,
  type LastBatch,
  partitionKey,
  type UploadedObject,
} from '@hedgerow/control-plane';
import type { FilledSection } from '../bucket/description.js';
import type { Journal } from '../bucket/journal.js';
import { floorOffset, resumeOffset } from './edits.js';
import { type Batch, batchesIn, identify, isSameBatch, partOfRow } from './row-batches.js';

/** All that the broker had of a partition from `fromOffset` on, as far as it was read. */
export type FetchedSection = FilledSection &
  Readonly<{
    fromOffset: bigint;
    /** The batch before `fromOffset`, if it is known, and the section's own last. */
    previous: LastBatch | null;
    lastBatch: LastBatch;
    /** The archive's `cuts` when the reading began. */
    cuts: number;
  }>;

/**
 * - `extended`: the archive now ends where the section does.
 * - `behind`: it already went further. The section may have filled gaps.
 * - `refused`: the section does not follow on from the archive.
 */
export type Appended = Readonly<{
  outcome: 'extended' | 'behind' | 'refused';
  addedBytes: number;
  /** The archive's size afterwards. */
  byteSize: number;
}>;

type Admitted = Pick<AppendedSection, 'rows' | 'lastBatch'> & Pick<Appended, 'outcome'>;

const REFUSED: Admitted = { outcome: 'refused', rows: [], lastBatch: null };

/** For a section that overlaps the archive, as when two archivers follow one topic: batch by batch. */
function admitPart(archive: Archive, section: FetchedSection): Admitted {
  const end = resumeOffset(archive);
  const all = Buffer.concat(section.slices);
  const fillsGap = ({ baseOffset, lastOffset }: Batch): boolean =>
    archive.gaps.some(
      ({ startOffset, endOffset }) =>
        lastOffset >= startOffset &&
        lastOffset < endOffset &&
        (baseOffset >= startOffset || startOffset === archive.logStartOffset),
    );
  const rows: ArchivedRow[] = [];
  let { previous } = section;
  let lastBatch: LastBatch | null = null;
  let outcome: Appended['outcome'] = 'behind';
  let at = 0;
  for (const row of section.rows) {
    const bytes = all.subarray(at, at + row.byteSize);
    at += row.byteSize;
    const runs: Batch[][] = [[]];
    for (const batch of batchesIn(bytes)) {
      if (outcome === 'behind' && batch.lastOffset >= end) {
        outcome = followsOn(archive, section.fromOffset, previous, batch.baseOffset) ? 'extended' : 'refused';
      }
      previous = batch;
      if (outcome === 'extended' || fillsGap(batch)) {
        runs.at(-1)?.push(batch);
        if (batch.lastOffset >= archive.nextOffset) lastBatch = identify(batch);
      } else runs.push([]);
    }
    rows.push(...runs.flatMap((run) => partOfRow(row, bytes, run) ?? []));
  }
  return { outcome, rows, lastBatch };
}

/** Nothing lies between the archive's end and the section, and both are of the same log. */
function followsOn(
  archive: Archive,
  fromOffset: bigint,
  previous: LastBatch | null,
  baseOffset: bigint,
): boolean {
  const end = resumeOffset(archive);
  if (fromOffset > end || baseOffset < floorOffset(archive)) return false;
  return archive.lastBatch === null || end > archive.nextOffset || isSameBatch(previous, archive.lastBatch);
}

function admit(archive: Archive | undefined, section: FetchedSection): Admitted {
  if (!archive || archive.withheld || archive.cuts !== section.cuts) return REFUSED;
  if (section.fromOffset < resumeOffset(archive)) return admitPart(archive, section);
  const { rows, lastBatch, fromOffset, previous } = section;
  return followsOn(archive, fromOffset, previous, rows[0]?.baseOffset ?? 0n)
    ? { outcome: 'extended', rows, lastBatch }
    : REFUSED;
}

const bytesOf = (rows: readonly ArchivedRow[]): number => rows.reduce((sum, row) => sum + row.byteSize, 0);

/** Commits what the archive lacks of an uploaded object. Accepting a gap only lets consumers cross, so it is filled too. */
export function commitObject(
  journal: Journal,
  object: UploadedObject,
  fetched: readonly FetchedSection[],
): Promise<Appended[]> {
  return journal.commit(async () => {
    await journal.requireClaim(object.key);
    const archives = new Map((await journal.index.list(fetched)).map((each) => [partitionKey(each), each]));
    const sections: AppendedSection[] = [];
    const result = fetched.map((section): Appended => {
      const { topicId, partition } = section;
      const archive = archives.get(partitionKey(section));
      const { outcome, rows, lastBatch } = admit(archive, section);
      const fillsGap = archive?.gaps.some((gap) => gap.endOffset > (rows[0]?.baseOffset ?? 0n)) ?? false;
      if (rows.length > 0) sections.push({ topicId, partition, rows, lastBatch, fillsGap });
      return { outcome, addedBytes: bytesOf(rows), byteSize: (archive?.byteSize ?? 0) + bytesOf(rows) };
    });
    if (sections.length === 0) return { changes: [{ kind: 'abandon', keys: [object.key] }], result };
    const partial = fetched.some(({ rows }, place) => bytesOf(rows) !== result[place]?.addedBytes);
    return { changes: [{ kind: 'append', object, partial, sections }], result };
  });
}
