import { join } from 'node:path';
import type { ArchiveIndex, ArchiveObject, ArchiveState, RowPage } from '@hedgerow/control-plane';
import type { Clock } from '@hedgerow/runtime';
import { idOf } from '../archive/edits.js';
import { isMissing } from '../bucket/bucket.js';
import { pagesOf, writeCheckpoint } from '../bucket/checkpoint.js';
import { DamageError, rereading } from '../bucket/damage.js';
import { readDescription } from '../bucket/description.js';
import type { Journal } from '../bucket/journal.js';
import { bareObjectsUnder, objectsUnder } from '../bucket/keys.js';
import { restore } from '../bucket/restore.js';
import { inParallel } from '../in-parallel.js';
import { chooseBase } from './base.js';
import { Evidence } from './evidence.js';
import { rebuildLog } from './rebuild-log.js';
import { type FoundRow, RowHeap } from './row-heap.js';
import { fence, survivingEntries } from './surviving-entries.js';
import type { Workshop } from './workshop.js';

const READS_AT_ONCE = 64;
const LOGS_AT_ONCE = 16;
const ROWS_PER_PAGE = 2000;

export type Recovery = Readonly<{
  /** The first entry that neither the store nor the index had. `null` if there was none. */
  firstLostEntry: number | null;
  /** Objects that were left out: their description is damaged, or 0.1.0 wrote them without one. */
  damagedKeys: readonly string[];
  undescribedCount: number;
  archives: readonly ArchiveState[];
}>;

type Options = Readonly<{
  /** The index that is being rebuilt. */
  own: ArchiveIndex;
  /** An entry that is known to have existed. */
  reached: number;
  directory: string;
  clock: Clock;
  report: (line: string) => void;
  onRecovery?: ((recovery: Recovery) => unknown) | undefined;
}>;

type Objects = Map<string, ArchiveObject>;
type History = Readonly<{
  evidence: Evidence;
  knowsBareObjects: boolean;
  firstLost: number | null;
  lastLost: number;
}>;

/** Takes the temporary index as far as it can go exactly, and notes what the entries after that say. */
async function readWhatSurvives(
  journal: Journal,
  { own, report }: Options,
  fencedAt: number,
): Promise<History> {
  const { index } = journal;
  const { head, knowsBareObjects } = await chooseBase(journal, own, (count) =>
    report(`Read ${count} rows of the index`),
  );
  const gather = async (): Promise<Evidence> =>
    new Evidence(head ? await index.snapshot() : { archives: [], deletedTopicIds: [], retiredKeys: [] });
  let evidence: Evidence | null = null;
  let [position, entryId] = [head?.position ?? 0, head?.entryId];
  const lost: number[] = [];
  const noteLostBefore = (next: number): unknown => next > position + 1 && lost.push(position + 1, next - 1);
  for await (const entry of survivingEntries(journal, position, fencedAt)) {
    noteLostBefore(entry.position);
    if (!evidence && entry.previousId === entryId) await index.apply([entry]);
    else {
      evidence ??= await gather();
      evidence.addEntry(entry);
    }
    [position, entryId] = [entry.position, entry.id];
    report(`Read the journal up to entry ${position}`);
  }
  noteLostBefore(fencedAt);
  evidence ??= await gather();
  return { evidence, knowsBareObjects, firstLost: lost[0] ?? null, lastLost: lost.at(-1) ?? 0 };
}

/** The index's rows, but for those whose object has gone since. */
async function addIndexedRows(
  { index, root }: Journal,
  { evidence, found }: Pick<Workshop, 'evidence' | 'found'>,
  sizes: ReadonlyMap<string, number>,
): Promise<Objects> {
  const objects: Objects = new Map();
  const wasListed = (key: string): boolean =>
    key.startsWith(objectsUnder(root)) || key.startsWith(bareObjectsUnder(root));
  const archives = evidence.logs.values().flatMap(({ base }) => (base ? [base] : []));
  for await (const page of pagesOf(index, [...archives])) {
    for (const { sections, ...object } of page.objects) {
      if (wasListed(object.key) && !sizes.has(object.key)) {
        for (const section of sections) evidence.addVanished(section);
        continue;
      }
      objects.set(object.key, object);
      for (const section of sections) {
        const log = evidence.of(section);
        const cuts = log.base?.cuts ?? 0;
        log.generations.add(cuts);
        for (const row of section.rows)
          found.add({ ...row, ...idOf(section), objectKey: object.key, cuts, wasCommitted: true });
      }
    }
  }
  return objects;
}

async function addDescribedRows(
  { bucket, evidence, found, wasteful }: Workshop,
  key: string,
  size: number,
): Promise<ArchiveObject> {
  const { sections } = await rereading(() => readDescription(bucket, { key, size }));
  const merges = sections[0]?.logStartOffset === undefined ? 0 : 1;
  let archivedAtMs = Infinity;
  for (const section of sections) {
    const { cuts, rows } = section;
    const log = evidence.addSection(section);
    // It was read before a cut that the index has applied, so no entry can have added it since.
    if (cuts < (log.base?.cuts ?? 0)) {
      wasteful.add(key);
      continue;
    }
    log.generations.add(cuts);
    for (const row of rows) {
      const wasCommitted = merges > 0 || evidence.hasCommitted(key, section, row);
      found.add({ ...row, ...idOf(section), objectKey: key, cuts, wasCommitted });
      archivedAtMs = Math.min(archivedAtMs, row.committedAtMs);
    }
  }
  return { key, size, merges, archivedAtMs, trimmedAtMs: null, expiredAtMs: null };
}

function* keptPages(
  { kept, wasteful }: Workshop,
  archives: readonly ArchiveState[],
  objects: Objects,
  nowMs: number,
): Generator<RowPage> {
  const pageOf = (rows: readonly FoundRow[]): RowPage => ({
    objects: [...Map.groupBy(rows, ({ objectKey }) => objectKey)].map(([key, own]) => {
      const object = objects.get(key) as ArchiveObject;
      const trimmedAtMs = object.trimmedAtMs ?? (wasteful.has(key) ? nowMs : null);
      return { ...object, trimmedAtMs, sections: own.map((row) => ({ ...idOf(row), rows: [row] })) };
    }),
  });
  const rows: FoundRow[] = [];
  for (const row of archives.values().flatMap((archive) => kept.rowsOf(archive))) {
    if (rows.push(row) === ROWS_PER_PAGE) yield pageOf(rows.splice(0));
  }
  yield pageOf(rows);
}

/**
 * Rebuilds an archive whose history has been lost, in the journal's temporary index, and stores that as a checkpoint.
 * Rows come from the objects' descriptions wherever no index has them.
 */
export async function recover(journal: Journal, options: Options): Promise<void> {
  const { index, bucket, root } = journal;
  const { clock, directory, report } = options;
  const head = await fence(journal, options.reached, clock.epochMs());
  const { evidence, knowsBareObjects, firstLost, lastLost } = await readWhatSurvives(
    journal,
    options,
    head.position,
  );
  const sizes = new Map<string, number>();
  for (const prefix of [objectsUnder(root), bareObjectsUnder(root)]) {
    for await (const listed of bucket.pages(prefix)) for (const { key, size } of listed) sizes.set(key, size);
  }

  using found = new RowHeap(join(directory, 'found.db'));
  using kept = new RowHeap(join(directory, 'kept.db'));
  const objects = await addIndexedRows(journal, { evidence, found }, sizes);
  const bare = [...sizes.keys()].filter((key) => key.startsWith(bareObjectsUnder(root)));
  const isAccountedFor = (key: string): boolean => objects.has(key) || evidence.retiredKeys.has(key);
  const undescribedCount = knowsBareObjects ? 0 : bare.filter((key) => !isAccountedFor(key)).length;
  const workshop: Workshop = {
    bucket,
    evidence,
    found,
    kept,
    wasteful: new Set(),
    hasUndescribed: undescribedCount > 0,
    lastLostEntry: lastLost,
  };
  // The journal's last entries may be lost too, so any upload that was not given up may have been committed.
  const mayBeCommitted = (key: string): boolean =>
    evidence.committed.has(key) || !evidence.retiredKeys.has(key);
  const unread = [...sizes].filter(
    ([key]) => key.startsWith(objectsUnder(root)) && !objects.has(key) && mayBeCommitted(key),
  );
  const damagedKeys: string[] = [];
  let count = 0;
  await inParallel(unread, READS_AT_ONCE, async ([key, size]) => {
    try {
      objects.set(key, await addDescribedRows(workshop, key, size));
    } catch (error) {
      if (error instanceof DamageError) damagedKeys.push(key);
      else if (!isMissing(error)) throw error;
    }
    report(`Read the descriptions of ${++count} of ${unread.length} objects`);
  });

  const archives: ArchiveState[] = [];
  // Set-aside topics come last, since the others add to them.
  for (const isAside of [false, true]) {
    const logs = [...evidence.logs.values()].filter(
      ({ setAsideFrom }) => (setAsideFrom !== null) === isAside,
    );
    await inParallel(logs, LOGS_AT_ONCE, async (log) => {
      const archive = await rebuildLog(workshop, log);
      if (archive) archives.push(archive);
      report(`Recovered ${archives.length} partitions`);
    });
  }
  // No listing looks for strays among the bare objects. The index spares those that still hold rows.
  const retiredKeys = bare.filter(isAccountedFor);
  const contents = { archives, deletedTopicIds: [...evidence.deletedTopicIds], retiredKeys };
  const pages = keptPages(workshop, archives, objects, clock.epochMs());
  await restore(index, { head, contents, pages }, (rows) => report(`Recovered ${rows} rows`));

  await options.onRecovery?.({ firstLostEntry: firstLost, damagedKeys, undescribedCount, archives });
  await writeCheckpoint(index, bucket, { root, atMs: clock.epochMs() });
}
