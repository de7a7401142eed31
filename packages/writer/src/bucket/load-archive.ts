import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  type ArchiveContents,
  type ArchiveIndex,
  type JournalHead,
  type OwnIndex,
  openOwnIndex,
  type RowPage,
} from '@hedgerow/control-plane';
import { Bucket } from './bucket.js';
import { newestCheckpoint, pagesOf, rowCountOf, storedPages } from './checkpoint.js';
import { ArchiveRefusal } from './documents.js';
import { Journal } from './journal.js';
import { rootOf } from './keys.js';
import { archivesIn, type JournalDependencies, requireMarker } from './open-journal.js';

export type LoadOptions = Readonly<{
  /** Needed only where several archives share a prefix. */
  archiveId?: string | undefined;
  signal?: AbortSignal | undefined;
  /** Called often, with a line for a person. */
  onProgress?: ((line: string) => void) | undefined;
}>;

export type LoadedArchive = Readonly<{
  /** In a temporary directory. */
  index: OwnIndex;
  /** `catchUp` follows an archiver that is still running. */
  journal: Journal;
  /** Closes the index and removes it. */
  close(): Promise<void>;
}>;

type Place = Pick<JournalHead, 'archiveId' | 'root'>;
type StoreDependencies = Omit<JournalDependencies, 'index'>;

async function choose(bucket: Bucket, objectKeyPrefix: string, wanted: string | undefined): Promise<Place> {
  const ids = await archivesIn(bucket, objectKeyPrefix);
  const [archiveId, ...others] = ids.filter((id) => id === (wanted ?? id));
  if (archiveId === undefined) {
    throw new ArchiveRefusal(
      `The store ${bucket.identity} holds no archive${wanted ? ` ${wanted}` : ''} under this prefix. Check the inkless.storage.* keys and ` +
        'inkless.object.key.prefix. An archive made by 0.1.0 can be found once this release has run hedgerow archive on its index',
    );
  }
  if (others.length > 0)
    throw new ArchiveRefusal(`The store holds several archives. Give --archive one of: ${ids.join(', ')}`);
  return { archiveId, root: rootOf(objectKeyPrefix, archiveId) };
}

async function restore(
  index: ArchiveIndex,
  {
    head,
    contents,
    pages,
  }: Readonly<{ head: JournalHead; contents: ArchiveContents; pages: AsyncIterable<RowPage> }>,
  onRows: (count: number) => void,
): Promise<void> {
  const restoration = await index.beginRestoration(head.archiveId);
  let count = 0;
  for await (const page of pages) {
    await restoration.load(page);
    count += rowCountOf(page);
    onRows(count);
  }
  await restoration.finish(head, contents);
}

function reporter({ signal, onProgress }: LoadOptions): (line: string) => void {
  return (line) => {
    signal?.throwIfAborted();
    onProgress?.(line);
  };
}

async function load(
  dependencies: StoreDependencies,
  place: Place,
  options: LoadOptions,
): Promise<LoadedArchive> {
  const bucket = new Bucket(dependencies);
  const report = reporter(options);
  const contents = await newestCheckpoint(bucket, place.root);
  const directory = await mkdtemp(join(tmpdir(), 'hedgerow-archive-'));
  const index = await openOwnIndex({ kind: 'sqlite', path: join(directory, 'index.db') }, dependencies);
  const close = async (): Promise<void> => {
    await index.close();
    await rm(directory, { recursive: true, force: true });
  };
  try {
    const head = {
      archiveId: place.archiveId,
      root: place.root,
      position: contents.position,
      entryId: contents.id,
    };
    const pages = storedPages(bucket, place.root, contents);
    await restore(index.archives, { head, contents, pages }, (count) =>
      report(`Read ${count} of the checkpoint's ${contents.rowCount} rows`),
    );
    const journal = new Journal(index.archives, bucket, dependencies.clock, place);
    await journal.catchUp((position) => report(`Read the journal up to entry ${position}`));
    return { index, journal, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Builds an index of the archive from the store alone. It reads no records, and writes nothing to the store. */
export async function loadArchive(
  dependencies: StoreDependencies,
  options: LoadOptions = {},
): Promise<LoadedArchive> {
  const place = await choose(new Bucket(dependencies), dependencies.objectKeyPrefix, options.archiveId);
  return load(dependencies, place, options);
}

/** The archive that the index belongs to, if it belongs to any. Another may not replace it. */
async function placeFor(
  { index, objectKeyPrefix }: JournalDependencies,
  bucket: Bucket,
  wanted?: string,
): Promise<Place> {
  const binding = await index.archives.binding();
  let own = binding.state === 'bound' ? binding.head.archiveId : undefined;
  if (binding.state === 'restoring') own = binding.archiveId;
  else if (own === undefined && (await index.archives.list()).length > 0) own = index.id;
  if (own !== undefined && own !== (wanted ?? own)) {
    throw new ArchiveRefusal(
      `The index describes the archive ${own}. Give the archive ${wanted} an empty index`,
    );
  }
  if (binding.state !== 'bound') return choose(bucket, objectKeyPrefix, own ?? wanted);
  await requireMarker(bucket, binding.head);
  return binding.head;
}

/**
 * Replaces what the index says of the archive with what the store says. History is replayed in a temporary index, so
 * readers never see a state in between, such as records that were trimmed later.
 */
export async function reindex(
  dependencies: JournalDependencies,
  options: LoadOptions = {},
): Promise<JournalHead> {
  const bucket = new Bucket(dependencies);
  const place = await placeFor(dependencies, bucket, options.archiveId);
  const loaded = await load(dependencies, place, options);
  try {
    const source = loaded.index.archives;
    const contents = await source.snapshot();
    const copy = { head: await loaded.journal.head(), contents, pages: pagesOf(source, contents.archives) };
    await restore(dependencies.index.archives, copy, (count) =>
      reporter(options)(`Wrote ${count} rows to the index`),
    );
  } finally {
    await loaded.close();
  }
  const journal = new Journal(dependencies.index.archives, bucket, dependencies.clock, place);
  await journal.catchUp();
  return journal.head();
}
