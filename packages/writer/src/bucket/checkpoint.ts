import { randomUUID } from 'node:crypto';
import {
  type ArchiveContents,
  type ArchiveIndex,
  type ArchiveState,
  type JournalHead,
  type LocatedRow,
  partitionKey,
  type RowPage,
} from '@hedgerow/control-plane';
import type { Bucket } from './bucket.js';
import { DamageError } from './damage.js';
import { ArchiveRefusal, LostHistory } from './documents.js';
import { checkpointKey, checkpointsUnder, entriesUnder, pageKey, pagesUnder, positionOf } from './keys.js';

const ROWS_PER_QUERY = 2000;
const ROWS_PER_PAGE = 10_000;
/** How far back an index can be and still catch up without a reindex. */
const HISTORY_MS = 24 * 3_600_000;
const ENTRIES_PER_PRUNING = 2000;

/** The whole archive as of the journal's entry `id`, so that a rebuild need not start from the first entry. */
export type Checkpoint = ArchiveContents &
  Readonly<{ id: string; position: number; atMs: number; rowCount: number; pages: readonly string[] }>;

async function pageOf(index: ArchiveIndex, rows: readonly LocatedRow[]): Promise<RowPage> {
  const rowsByKey = Map.groupBy(rows, ({ objectKey }) => objectKey);
  const objects = await index.objects([...rowsByKey.keys()]);
  const sectionsOf = (key: string) =>
    [...Map.groupBy(rowsByKey.get(key) ?? [], partitionKey).values()].flatMap((located) =>
      located.slice(0, 1).map(({ topicId, partition }) => ({
        topicId,
        partition,
        rows: located.map(({ topicId, partition, objectKey, ...row }) => row),
      })),
    );
  return { objects: objects.map((object) => ({ ...object, sections: sectionsOf(object.key) })) };
}

/** The archives' rows, leaving out any that were added since the archives were listed. */
export async function* pagesOf(
  index: ArchiveIndex,
  archives: readonly ArchiveState[],
): AsyncGenerator<RowPage> {
  let page: LocatedRow[] = [];
  for (const archive of archives) {
    for (let from = archive.logStartOffset; from < archive.nextOffset;) {
      const rows = await index.rows(archive, from, ROWS_PER_QUERY);
      page.push(...rows.filter(({ lastOffset }) => lastOffset < archive.nextOffset));
      from = (rows[ROWS_PER_QUERY - 1]?.lastOffset ?? archive.nextOffset) + 1n;
      if (page.length < ROWS_PER_PAGE) continue;
      yield await pageOf(index, page);
      page = [];
    }
  }
  if (page.length > 0) yield await pageOf(index, page);
}

export const rowCountOf = ({ objects }: RowPage): number =>
  objects.flatMap(({ sections }) => sections).reduce((count, { rows }) => count + rows.length, 0);

/**
 * An unbound index gives checkpoint 0. Appends and trims may go on meanwhile, since their entries come after it. If
 * rows were reshaped meanwhile it stores no checkpoint, and resolves with `null`.
 */
export async function writeCheckpoint(
  index: ArchiveIndex,
  bucket: Bucket,
  { root, atMs, signal }: Readonly<{ root: string; atMs: number; signal?: AbortSignal }>,
): Promise<Checkpoint | null> {
  const { binding, archives, deletedTopicIds, retiredKeys } = await index.snapshot();
  if (binding.state === 'restoring') return null;
  const { position, entryId: id } =
    binding.state === 'bound' ? binding.head : { position: 0, entryId: await index.firstEntryId() };
  const pages: string[] = [];
  const sizes = new Map<string, number>();
  let rowCount = 0;
  for await (const page of pagesOf(index, archives)) {
    signal?.throwIfAborted();
    const name = randomUUID();
    await bucket.create(pageKey(root, position, name), page);
    pages.push(name);
    rowCount += rowCountOf(page);
    for (const section of page.objects.flatMap(({ sections }) => sections)) {
      const key = partitionKey(section);
      sizes.set(
        key,
        section.rows.reduce((sum, { byteSize }) => sum + byteSize, sizes.get(key) ?? 0),
      );
    }
  }
  const now = new Map((await index.list()).map((archive) => [partitionKey(archive), archive]));
  const isIntact = archives.every((archive) => {
    const { revision, nextOffset = -1n } = now.get(partitionKey(archive)) ?? {};
    return revision === archive.revision && nextOffset >= archive.nextOffset;
  });
  if (!isIntact) return null;
  // A rebuild believes a checkpoint, and gives up the objects that it omits. The first has no other source to spoil.
  const short = archives.find(
    (archive) =>
      now.get(partitionKey(archive))?.logStartOffset === archive.logStartOffset &&
      (sizes.get(partitionKey(archive)) ?? 0) < archive.byteSize,
  );
  if (short && binding.state === 'bound') {
    throw new ArchiveRefusal(
      `The index lacked rows of ${short.topicName}-${short.partition} while it was read. If this repeats, run hedgerow reindex`,
    );
  }
  const states = archives.map(({ byteSize, revision, followedAtMs, problem, ...state }) => state);
  const checkpoint = { id, position, atMs, rowCount, pages, archives: states, deletedTopicIds, retiredKeys };
  await bucket.create(checkpointKey(root, position), checkpoint);
  return checkpoint;
}

/** Whether the error shows that a checkpoint or one of its pages is missing or damaged. */
export const isBroken = (error: unknown): boolean =>
  error instanceof LostHistory || error instanceof DamageError;

export async function readCheckpoint(bucket: Bucket, key: string | undefined): Promise<Checkpoint> {
  const checkpoint = key === undefined ? null : await bucket.get<Checkpoint>(key);
  if (checkpoint) return checkpoint;
  throw new LostHistory("The archive's checkpoint");
}

export async function newestCheckpoint(bucket: Bucket, root: string): Promise<Checkpoint> {
  return readCheckpoint(bucket, (await bucket.keys(checkpointsUnder(root))).at(-1));
}

export async function* storedPages(
  bucket: Bucket,
  root: JournalHead['root'],
  { position, pages }: Checkpoint,
): AsyncGenerator<RowPage> {
  for (const name of pages) {
    const page = await bucket.get<RowPage>(pageKey(root, position, name));
    if (!page) throw new LostHistory(`A page of checkpoint ${position}`);
    yield page;
  }
}

/** Whether the checkpoint is a day old, and a rebuild could start from it. */
async function replacesHistory(
  bucket: Bucket,
  root: string,
  key: string,
  nowMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  try {
    const checkpoint = await readCheckpoint(bucket, key);
    if (nowMs - checkpoint.atMs < HISTORY_MS) return false;
    for await (const _page of storedPages(bucket, root, checkpoint)) signal?.throwIfAborted();
    return true;
  } catch (error) {
    if (isBroken(error)) return false;
    throw error;
  }
}

/** Deletes some of what lies before the newest whole checkpoint that is a day old. Resolves with whether more is left. */
export async function pruneHistory(
  bucket: Bucket,
  root: string,
  nowMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const keys = await bucket.keys(checkpointsUnder(root));
  let floor = positionOf(keys[0] ?? '0');
  for (const key of keys.slice(1).reverse()) {
    if (!(await replacesHistory(bucket, root, key, nowMs, signal))) continue;
    floor = positionOf(key);
    break;
  }
  if (floor === 0) return false;
  const isOld = (key: string): boolean => positionOf(key) < floor;
  for (const key of [...keys, ...(await bucket.keys(pagesUnder(root)))].filter(isOld))
    await bucket.delete(key);
  const old = (await bucket.keys(entriesUnder(root))).filter(isOld);
  // One at a time and in order: `Journal` relies on that to tell a pruned number from an unused one.
  for (const key of old.slice(0, ENTRIES_PER_PRUNING)) {
    signal?.throwIfAborted();
    await bucket.delete(key);
  }
  return old.length > ENTRIES_PER_PRUNING;
}
