import type { Command, Config } from '@hedgerow/config';
import { type Archive, openOwnIndex } from '@hedgerow/control-plane';
import { type Clock, type Logger, systemClock } from '@hedgerow/runtime';
import { openStore } from '@hedgerow/storage';
import {
  Bucket,
  isPlaceholder,
  type Journal,
  type JournalDependencies,
  openJournal,
  requireNoOtherArchive,
} from '@hedgerow/writer';
import { type CommonOptions, configSource } from '../config-source.js';
import { createLogger } from '../logger.js';

const STORE_CONNECTIONS = 128;

export type CommandContext = Readonly<{ config: Config; clock: Clock; logger: Logger }>;
export type OpenArchive = JournalDependencies & Readonly<{ config: Config; close(): Promise<void> }>;

export async function openArchive({ config, clock, logger }: CommandContext): Promise<OpenArchive> {
  const store = await openStore(config.storage, { clock, logger, maxConnections: STORE_CONNECTIONS });
  const index = await openOwnIndex(config.index, { clock, logger }).catch((error: unknown) => {
    store.close();
    throw error;
  });
  const close = async (): Promise<void> => {
    store.close();
    await index.close();
  };
  return { config, index, store, clock, logger, objectKeyPrefix: config.objectKeyPrefix, close };
}

/** For a command that ends by itself. */
export async function withArchive(
  command: Command,
  file: string,
  options: CommonOptions,
  work: (archive: OpenArchive) => Promise<void>,
): Promise<void> {
  const { config } = configSource(command, file, options)();
  const archive = await openArchive({ config, clock: systemClock, logger: createLogger(config) });
  await work(archive).finally(archive.close);
}

/** Unlike `openJournal`, it starts no archive. */
export async function existingJournal(archive: OpenArchive): Promise<Journal> {
  const { index, objectKeyPrefix } = archive;
  if ((await index.archives.binding()).state === 'unbound' && (await index.archives.list()).length === 0) {
    await requireNoOtherArchive(new Bucket(archive), objectKeyPrefix, '');
    throw new Error(
      'there is no archive in this index or this store. Check the file, or run hedgerow archive first',
    );
  }
  return openJournal(archive);
}

/** The archives that `--topic` and `--partition` name. */
export async function namedArchives(
  journal: Journal,
  { topic, partition }: Readonly<{ topic: string; partition?: number }>,
): Promise<Archive[]> {
  const matches = (await journal.index.list()).filter(
    (archive) =>
      [archive.topicName, archive.topicId].includes(topic) &&
      archive.partition === (partition ?? archive.partition) &&
      !isPlaceholder(archive),
  );
  const ids = [...new Set(matches.map(({ topicId }) => topicId))];
  if (ids.length === 0) {
    throw new Error(
      `there is no archive of ${partition === undefined ? '' : `partition ${partition} of `}"${topic}"`,
    );
  }
  if (ids.length > 1) {
    throw new Error(
      `"${topic}" has been re-created, and has several archives. Give --topic one of their ids: ${ids.join(', ')}`,
    );
  }
  return matches;
}

export const nameOf = ({ topicName, partition }: Archive): string => `${topicName}-${partition}`;
