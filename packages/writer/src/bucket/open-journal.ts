import type { ArchiveIndex, JournalEntry, JournalHead } from '@hedgerow/control-plane';
import type { WriterDependencies } from '../dependencies.js';
import { Bucket, isMissing } from './bucket.js';
import { type Checkpoint, writeCheckpoint } from './checkpoint.js';
import { ArchiveRefusal } from './documents.js';
import { holdsHead, Journal } from './journal.js';
import { checkpointKey, entryKey, lastName, markerKey, markersUnder, rootOf } from './keys.js';

export type JournalDependencies = Omit<WriterDependencies, 'budget'>;

const OBJECTS_TO_SAMPLE = 16;
const CHECK_THE_STORE = 'Check the inkless.storage.* keys, and reader.data.dir if there are none';
export const SECOND_ARCHIVE =
  'To start a second archive on purpose, give it its own inkless.object.key.prefix and reader.archive.group.id';

/** The ids of the archives whose markers lie under a prefix. */
export async function archivesIn(bucket: Bucket, objectKeyPrefix: string): Promise<string[]> {
  return (await bucket.keys(markersUnder(objectKeyPrefix))).map(lastName);
}

/** Refuses a store that is not the one that the index describes. */
export async function requireMarker(bucket: Bucket, { archiveId, root }: JournalHead): Promise<void> {
  if (await bucket.get(markerKey(root))) return;
  throw new ArchiveRefusal(
    `The index describes the archive ${archiveId}, which is not in the store ${bucket.identity}. ${CHECK_THE_STORE}`,
  );
}

/** Refuses an index that lacks entries from `byMs` or before, as one from a backup does until a writer has used it. */
export async function requireCurrentIndex(bucket: Bucket, head: JournalHead, byMs: number): Promise<void> {
  const next = await bucket.get<JournalEntry>(entryKey(head.root, head.position + 1));
  if (next ? next.atMs > byMs : await holdsHead(bucket, head)) return;
  throw new ArchiveRefusal(
    'The index is behind the archive in the store, as if restored from a backup. Run hedgerow reindex',
  );
}

/** Refuses an index that knows no archive, beside a store that has one. */
export async function requireNoOtherArchive(
  bucket: Bucket,
  objectKeyPrefix: string,
  indexId: string,
): Promise<void> {
  const ids = await archivesIn(bucket, objectKeyPrefix);
  if (ids.length === 0 || ids.includes(indexId)) return;
  throw new ArchiveRefusal(
    `The store ${bucket.identity} holds an archive (${ids.join(', ')}) of which this index knows nothing. ` +
      `Point reader.index.* or reader.data.dir at its index, or rebuild that with hedgerow reindex. ${SECOND_ARCHIVE}`,
  );
}

/** An index from before there were markers shows its store by its objects. Their keys are random, so these are a sample. */
async function requireObjects(index: ArchiveIndex, bucket: Bucket): Promise<void> {
  const sample = await index.objectsAfter('', OBJECTS_TO_SAMPLE);
  let missing = 0;
  for (const { key } of sample) {
    await bucket.read(key, { start: 0, end: 1 }).catch((error: unknown) => {
      if (!isMissing(error)) throw error;
      missing++;
    });
  }
  if (missing * 2 <= sample.length) return;
  throw new ArchiveRefusal(
    `The store ${bucket.identity} lacks the objects that the index names. ${CHECK_THE_STORE}`,
  );
}

/** Writes what the index holds to the store, then the marker, and only then binds the index. Safe to repeat. */
async function found({ index, clock, objectKeyPrefix }: JournalDependencies, bucket: Bucket): Promise<void> {
  const { id: archiveId, archives } = index;
  const root = rootOf(objectKeyPrefix, archiveId);
  if ((await archives.list()).length > 0) await requireObjects(archives, bucket);
  else await requireNoOtherArchive(bucket, objectKeyPrefix, archiveId);
  const entryId = await archives.firstEntryId();
  const isFounded = (await bucket.get(markerKey(root))) !== null;
  if (!isFounded) await writeCheckpoint(archives, bucket, { root, atMs: clock.epochMs() });
  if ((await bucket.get<Checkpoint>(checkpointKey(root, 0)))?.id !== entryId) {
    if ((await archives.binding()).state === 'bound') return;
    throw new ArchiveRefusal(
      'The index is a copy from before its archive had a journal. Run hedgerow reindex',
    );
  }
  await bucket.create(markerKey(root), { archiveId });
  if (await bucket.create(markerKey(root), { archiveId })) {
    await bucket.delete(markerKey(root));
    throw new ArchiveRefusal(
      `The store ${bucket.identity} overwrites an object that it was told only to create. An archive needs conditional writes (If-None-Match): upgrade the store`,
    );
  }
  await archives.bind({ archiveId, root, position: 0, entryId });
}

/** Checks that the index and the store belong together, or ties them if both are new, and brings the index up to date. */
export async function openJournal(dependencies: JournalDependencies): Promise<Journal> {
  const { index, clock, logger } = dependencies;
  const bucket = new Bucket(dependencies);
  if ((await index.archives.binding()).state === 'unbound') await found(dependencies, bucket);
  const binding = await index.archives.binding();
  if (binding.state !== 'bound')
    throw new ArchiveRefusal('A reindex has not finished. Let it end, or run it again');
  await requireMarker(bucket, binding.head);
  const journal = new Journal(index.archives, bucket, clock, binding.head);
  const entries = await journal.catchUp();
  if (entries > 0) logger.info({ entries }, 'Brought the index up to date with the store');
  return journal;
}
