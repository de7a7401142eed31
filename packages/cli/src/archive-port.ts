import { type BatchIndex, type OwnIndex, openOwnIndex } from '@hedgerow/control-plane';
import { repeat } from '@hedgerow/runtime';
import type { ArchivePort } from '@hedgerow/server';
import type { ServiceContext } from './service.js';

const TOPIC_LIST_INTERVAL_MS = 10_000;

/** What `serve` does with archives, beyond reading them. */
export function openArchivePort(service: ServiceContext, index: BatchIndex): ArchivePort {
  const { config, clock, logger, onStop } = service;
  const { topics, includesTopic } = config.archive;
  // This reader's own file may select other topics than the archivers' do. If it selects none, any may be archived.
  let archived: ReadonlySet<string> | null = null;
  const stopping = new AbortController();
  const schedule = {
    intervalMs: TOPIC_LIST_INTERVAL_MS,
    failure: 'Could not list the archived topics',
    signal: stopping.signal,
  };
  if (topics.length > 0) {
    void repeat(service, schedule, async () => {
      archived = new Set(await index.archivedTopics());
    });
  }

  // Opened at the first trim, so that a reader whose clients never delete can do with SELECT alone.
  let writable: Promise<OwnIndex> | undefined;
  onStop(async () => {
    stopping.abort();
    await (await writable)?.close();
  });
  return {
    mayHold: (name) => includesTopic(name) || (archived?.has(name) ?? true),
    selects: includesTopic,
    async trim(partition, offset) {
      const [log] = await index.confirmLogs([partition]);
      if (!log?.archived) return null;
      writable ??= openOwnIndex(config.index, { clock, logger }).catch((error: unknown) => {
        writable = undefined;
        throw error;
      });
      return (await writable).trim(partition, offset);
    },
  };
}
