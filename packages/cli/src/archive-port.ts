import { repeat } from '@hedgerow/runtime';
import type { ArchivePort } from '@hedgerow/server';
import { trimArchive } from '@hedgerow/writer';
import type { GuardedIndex } from './archive/guarded-index.js';
import { lazyJournal } from './archive/lazy-journal.js';
import type { ServiceContext } from './service.js';

const TOPIC_LIST_INTERVAL_MS = 10_000;

/** What `serve` does with archives, beyond reading them. */
export function openArchivePort(service: ServiceContext, { index, guard }: GuardedIndex): ArchivePort {
  const { config, onStop } = service;
  const { topics, includesTopic } = config.archive;
  // This reader's own file may select other topics than the archivers' do. If it selects none, any may be archived.
  let archived: ReadonlySet<string> | null = null;
  const stopping = new AbortController();
  const schedule = {
    intervalMs: TOPIC_LIST_INTERVAL_MS,
    failure: 'Could not list the archived topics',
    signal: stopping.signal,
  };
  // This also shows the guard how far the index has come while no consumer reads.
  void repeat(service, schedule, async () => {
    const names = await index.archivedTopics().finally(() => void guard.reconsider());
    if (topics.length > 0) archived = new Set(names);
  });

  const journal = lazyJournal(service);
  onStop(() => stopping.abort());
  return {
    mayHold: (name) => includesTopic(name) || (archived?.has(name) ?? true),
    selects: includesTopic,
    async trim(partition, offset) {
      const [log] = await index.confirmLogs([partition]);
      if (!log?.archived) return null;
      return trimArchive(await journal(), partition, offset);
    },
  };
}
