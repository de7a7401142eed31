import { formatAddress } from '@hedgerow/config';
import { startReplayBroker } from '@hedgerow/dev-broker';
import { repeat } from '@hedgerow/runtime';
import { openStore } from '@hedgerow/storage';
import { type LoadedArchive, loadArchive } from '@hedgerow/writer';
import { progressLine } from '../archive/progress-line.js';
import { describeReplayed, type ReplayedTopic, replayedTopics } from '../archive/replayed-topics.js';
import { type CommonOptions, configSource } from '../config-source.js';
import { startReadPath } from '../read-path.js';
import { runService, type ServiceContext } from '../service.js';

/** The journal is read many entries at a time. */
const JOURNAL_CONNECTIONS = 128;
const FOLLOW_INTERVAL_MS = 2000;

export function replay(file: string, options: CommonOptions & Readonly<{ archive?: string }>): Promise<void> {
  return runService({
    source: configSource('replay', file, options),
    http: ({ http }) => ['reader.http.listener', http],
    async start(service) {
      const { config, clock, logger, onStop } = service;
      const loaded = await load(service, options.archive);
      const { index } = loaded;
      const { first, current } = await follow(service, loaded);
      const { maxRequestBytes } = config.limits;
      const settings = { ...config.dev, autoCreateTopics: false };
      const broker = await startReplayBroker({
        index,
        topics: current,
        clock,
        logger,
        settings,
        maxRequestBytes,
      });
      onStop(() => broker.close());
      const address = await startReadPath(service, {
        index,
        broker: { bootstrapServers: [broker.address], protocol: 'PLAINTEXT', tls: null },
        archive: { mayHold: () => true, selects: () => false, trim: async () => null },
      });
      return (
        `Hedgerow is ready at ${formatAddress(address)}, replaying the archive ${loaded.journal.archiveId}.\n` +
        'It is read-only and has no logins: anyone on this host can read every topic.\n' +
        `${describeReplayed(first, config.archive.gaps)}\n`
      );
    },
  });
}

async function load(
  { config, clock, logger, signal, onStop }: ServiceContext,
  archiveId: string | undefined,
): Promise<LoadedArchive> {
  const store = await openStore(config.storage, {
    clock,
    logger,
    maxConnections: JOURNAL_CONNECTIONS,
    readOnly: true,
  });
  onStop(() => store.close());
  const loaded = await loadArchive(
    { store, clock, logger, objectKeyPrefix: config.objectKeyPrefix },
    { archiveId, signal, onProgress: progressLine(clock) },
  );
  onStop(() => loaded.close());
  return loaded;
}

/** An archiver may still be at work, and would otherwise merge objects away under the consumers. */
async function follow(
  service: ServiceContext,
  { index: { archives }, journal }: LoadedArchive,
): Promise<Readonly<{ first: ReplayedTopic[]; current: () => ReplayedTopic[] }>> {
  const review = async (): Promise<ReplayedTopic[]> => {
    const topics = replayedTopics(await archives.list());
    await archives.openForReplay({ acceptGaps: service.config.archive.gaps === 'skip' });
    return topics;
  };
  const first = await review();
  let topics = first;
  const stopping = new AbortController();
  const schedule = {
    intervalMs: FOLLOW_INTERVAL_MS,
    failure: 'Could not follow the archive',
    signal: stopping.signal,
  };
  let reviewedAt = (await journal.head()).position;
  const following = repeat(service, schedule, async () => {
    await journal.catchUp();
    const { position } = await journal.head();
    if (position !== reviewedAt) topics = await review();
    reviewedAt = position;
  });
  service.onStop(() => {
    stopping.abort();
    return following;
  });
  return { first, current: () => topics };
}
