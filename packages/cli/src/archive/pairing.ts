import { existsSync } from 'node:fs';
import { inspectIndex } from '@hedgerow/control-plane';
import { reasonOf } from '@hedgerow/runtime';
import { StoreError } from '@hedgerow/storage';
import {
  ArchiveRefusal,
  archiverAccess,
  Bucket,
  Cluster,
  DamageError,
  ProgressGroup,
  requireCurrentIndex,
  requireMarker,
  requireNoOtherArchive,
} from '@hedgerow/writer';
import type { Finding } from '../check/finding.js';
import { openStoreToRead } from '../check/store.js';
import type { CommandContext } from './open-archive.js';

export type Pairing = Readonly<
  | { state: 'none'; indexId: string }
  /** The index has an archive from 0.1.0, and no archiver has marked its store yet. */
  | { state: 'unmarked' }
  | { state: 'paired'; archiveId: string }
  | { state: 'other-store' | 'unindexed' | 'stale'; reason: string }
>;

/** A writer applies an entry moments after it has stored it. */
const APPLIED_WITHIN_MS = 5000;

async function refusalOf(check: Promise<unknown>): Promise<string | null> {
  try {
    await check;
    return null;
  } catch (error) {
    if (error instanceof ArchiveRefusal) return error.message;
    throw error;
  }
}

async function withBucket(
  context: CommandContext,
  work: (bucket: Bucket) => Promise<Pairing>,
): Promise<Pairing> {
  const store = await openStoreToRead(context);
  return work(new Bucket({ store, clock: context.clock })).finally(() => store.close());
}

/** How the index stands to the store. It writes to neither, and rejects if it cannot tell. */
export async function pairingOf(
  context: CommandContext,
  graceMs: number = APPLIED_WITHIN_MS,
): Promise<Pairing> {
  const { index: settings, storage, objectKeyPrefix } = context.config;
  const index = await inspectIndex(settings, context);
  const known = await index?.archiveState().finally(() => index.close());
  const { id: indexId = '', binding = { state: 'unbound' as const }, hasArchives = false } = known ?? {};
  if (binding.state === 'restoring')
    return { state: 'unindexed', reason: 'A reindex has not finished. Let it end, or run it again' };
  if (binding.state === 'unbound' && hasArchives) return { state: 'unmarked' };
  if (storage.kind === 'directory' && !existsSync(storage.path)) {
    if (binding.state === 'unbound') return { state: 'none', indexId };
    const reason = `The index describes an archive, but the directory ${storage.path} does not exist. Check the inkless.storage.* keys and reader.data.dir`;
    return { state: 'other-store', reason };
  }
  return withBucket(context, async (bucket): Promise<Pairing> => {
    if (binding.state === 'unbound') {
      const reason = await refusalOf(requireNoOtherArchive(bucket, objectKeyPrefix, indexId));
      return reason === null ? { state: 'none', indexId } : { state: 'unindexed', reason };
    }
    const otherStore = await refusalOf(requireMarker(bucket, binding.head));
    if (otherStore !== null) return { state: 'other-store', reason: otherStore };
    const behind = await refusalOf(
      requireCurrentIndex(bucket, binding.head, context.clock.epochMs() - graceMs),
    );
    return behind === null
      ? { state: 'paired', archiveId: binding.head.archiveId }
      : { state: 'stale', reason: behind };
  });
}

async function groupRefusal(
  { config: { archive }, clock }: CommandContext,
  indexId: string,
): Promise<string | null> {
  if (!archive.broker) return null;
  const cluster = new Cluster(archiverAccess(archive.broker, clock));
  const group = new ProgressGroup(archive.groupId, cluster, clock);
  return refusalOf(group.requireNoOtherArchive(indexId)).finally(() => cluster.close());
}

export async function checkPairing(context: CommandContext): Promise<Finding[]> {
  const subject = 'archive';
  const { index } = context.config;
  if (index.kind === 'postgres' && index.owner === 'inkless') return [];
  try {
    const pairing = await pairingOf(context);
    if (pairing.state === 'paired') {
      return [
        {
          subject,
          status: 'ok',
          detail: `The index and the store both belong to the archive ${pairing.archiveId}`,
        },
      ];
    }
    if (pairing.state === 'unmarked') return [];
    const detail = pairing.state === 'none' ? await groupRefusal(context, pairing.indexId) : pairing.reason;
    return detail === null ? [] : [{ subject, status: 'failed', detail }];
  } catch (error) {
    // The checks of the index, the store and the broker report what cannot be reached.
    const isDenied =
      error instanceof StoreError && error.kind === 'denied' && context.config.archive.topics.length > 0;
    const detail = `Cannot tell whether the store belongs to the index: ${reasonOf(error)}`;
    return isDenied || error instanceof DamageError ? [{ subject, status: 'warning', detail }] : [];
  }
}
