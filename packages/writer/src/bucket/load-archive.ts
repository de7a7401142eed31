import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  type ArchiveIndex,
  IndexSetupError,
  type JournalHead,
  type OwnIndex,
  openOwnIndex,
} from '@hedgerow/control-plane';
import { type Recovery, recover } from '../recovery/recover.js';
import { Bucket } from './bucket.js';
import { ArchiveRefusal, LostHistory } from './documents.js';
import { Journal } from './journal.js';
import { rootOf } from './keys.js';
import { archivesIn, type JournalDependencies, requireMarker } from './open-journal.js';
import { readHistory, supersedeCheckpoint } from './read-history.js';
import { copyIndex } from './restore.js';
import { lastWitnessed } from './witness.js';

export type LoadOptions = Readonly<{
  /** Needed only where several archives share a prefix. */
  archiveId?: string | undefined;
  signal?: AbortSignal | undefined;
  /** Called often, with a line for a person. */
  onProgress?: ((line: string) => void) | undefined;
}>;

export type ReindexOptions = LoadOptions &
  /** Called if history was lost, before the store takes what was recovered as its own. */
  Readonly<{ onRecovery?: (recovery: Recovery) => unknown }>;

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

function reporter({ signal, onProgress }: LoadOptions): (line: string) => void {
  return (line) => {
    signal?.throwIfAborted();
    onProgress?.(line);
  };
}

/** With `own`, the index that is being rebuilt, it recovers from lost history. */
async function load(
  dependencies: StoreDependencies,
  place: Place,
  options: ReindexOptions,
  own?: ArchiveIndex,
): Promise<LoadedArchive> {
  const { clock } = dependencies;
  const bucket = new Bucket(dependencies);
  const report = reporter(options);
  const binding = await own?.binding();
  const applied = binding?.state === 'bound' ? binding.head.position : 0;
  const reached = lastWitnessed(bucket, place.root, options.signal).then((last) => Math.max(last, applied));
  reached.catch(() => {}); // Awaited once the history has been read.
  const directory = await mkdtemp(join(tmpdir(), 'hedgerow-archive-'));
  const index = await openOwnIndex({ kind: 'sqlite', path: join(directory, 'index.db') }, dependencies);
  const close = async (): Promise<void> => {
    await index.close();
    await rm(directory, { recursive: true, force: true });
  };
  try {
    const journal = new Journal(index.archives, bucket, clock, place);
    const broken = await readHistory(journal, reached, report).catch(async (error: unknown) => {
      // An entry that does not follow the one before it is what an interrupted recovery leaves.
      if (!own || !(error instanceof LostHistory || error instanceof IndexSetupError)) throw error;
      const { onRecovery } = options;
      await recover(journal, { own, reached: await reached, directory, clock, report, onRecovery });
      return null;
    });
    if (own && broken !== null) await supersedeCheckpoint(journal, broken, clock.epochMs());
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
  options: ReindexOptions = {},
): Promise<JournalHead> {
  const bucket = new Bucket(dependencies);
  const place = await placeFor(dependencies, bucket, options.archiveId);
  const loaded = await load(dependencies, place, options, dependencies.index.archives);
  try {
    await copyIndex(loaded.index.archives, dependencies.index.archives, (count) =>
      reporter(options)(`Wrote ${count} rows to the index`),
    );
  } finally {
    await loaded.close();
  }
  const journal = new Journal(dependencies.index.archives, bucket, dependencies.clock, place);
  await journal.catchUp();
  return journal.head();
}
