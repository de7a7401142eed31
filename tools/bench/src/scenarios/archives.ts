import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Hedgerow, Properties } from '@hedgerow/testkit/services';
import type { Build, Contender } from '../contenders.js';
import type { Backlog } from '../data/backlog.js';
import type { Rig } from '../rig.js';

const POLL_MS = 100;

/** An archive of one topic in the rig's store, with a new index in PostgreSQL. */
export type Archive = Readonly<{ settings: Properties; reader: Contender }>;

export async function newArchive(rig: Rig, topic: string, build: Build = 'current'): Promise<Archive> {
  const index = await rig.services.newIndex();
  const selection = { 'reader.archive.topics': topic };
  // Each archive needs a group of its own, because all are of one cluster.
  const group = build === 'current' ? { 'reader.archive.group.id': randomUUID() } : {};
  return { settings: { ...index, ...selection, ...group }, reader: { build, index, settings: selection } };
}

export async function untilStored(archiver: Hedgerow, bytes: number): Promise<void> {
  while ((await archiver.metrics()).sum('hedgerow_archive_stored_bytes_total') < bytes) await sleep(POLL_MS);
}

/** As set-up, on a store with no delay. The archiver is stopped afterwards. */
export async function archiveAll(
  rig: Rig,
  { name, bytes }: Pick<Backlog, 'name' | 'bytes'>,
): Promise<Archive> {
  rig.progress('archiving');
  await rig.useProfile('instant');
  const archive = await newArchive(rig, name);
  const archiver = await rig.startArchiver('current', {
    ...archive.settings,
    'reader.archive.flush.ms': 500,
  });
  await untilStored(archiver, bytes);
  await rig.processes.stop(archiver);
  return archive;
}
