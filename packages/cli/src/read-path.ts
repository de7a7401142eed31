import {
  type BrokerSettings,
  type Config,
  type PlannerSettings,
  renewedBrokerTls,
  renewedTls,
} from '@hedgerow/config';
import type { BatchIndex } from '@hedgerow/control-plane';
import { FetchPlanner, hedgeSlotsFor, type Path, type SharedTier } from '@hedgerow/fetch-planner';
import { Reader } from '@hedgerow/reader';
import { type ArchivePort, Server } from '@hedgerow/server';
import { type ObjectStore, openStore } from '@hedgerow/storage';
import { warnOfMistakes } from './check/start-up.js';
import { listenFailure } from './listen-failure.js';
import type { Service } from './service.js';

type ReadPathOptions = Readonly<{
  index: BatchIndex;
  broker: BrokerSettings;
  archive: ArchivePort | null;
}>;

/** Store, planner, reader and listener: the same beside every kind of broker. */
export async function startReadPath(
  service: Service,
  { index, broker, archive }: ReadPathOptions,
): Promise<void> {
  const { config, clock, logger, memory, telemetry, onStop, onReload } = service;
  const sources = { hot: await openLaneStore(service, 'hot'), cold: await openLaneStore(service, 'cold') };
  const sharedTier = await openSharedTier(service, sources.hot.identity);

  const planner = new FetchPlanner({
    settings: config.planner,
    sources,
    memory,
    sharedTier,
    telemetry,
    clock,
  });
  onStop(() => planner.close());
  const reader = new Reader({ settings: config.reader, index, planner, telemetry, logger, clock });
  onStop(() => reader.close());
  const { listener, limits } = config;
  const server = new Server({ listener, broker, limits, reader, archive, memory, clock, logger, telemetry });
  await server.start().catch(listenFailure('reader.listeners', listener.bind));
  onStop(() => server.close(config.shutdownGraceMs));

  warnOfMistakes(service);

  onReload(async (next) => {
    const { readAheadMaxBytes, stragglerWaitMs, maxDecompressedBytes } = next.reader;
    const { maxRequestBytes, maxUnauthenticatedBytes, maxPartitionsPerRequest } = next.limits;
    planner.reconfigure(reloadedPlannerSettings(config, next));
    reader.reconfigure({ ...config.reader, readAheadMaxBytes, stragglerWaitMs, maxDecompressedBytes });
    server.resize({ ...limits, maxRequestBytes, maxUnauthenticatedBytes, maxPartitionsPerRequest });
    await server.reconfigure(
      { ...listener, tls: renewedTls(listener.tls, next.listener.tls) },
      { ...broker, tls: renewedBrokerTls(broker, next.broker) },
    );
  });
}

/** The lanes keep their sizes, since their connection pools were made to match. */
function reloadedPlannerSettings({ planner: atStart }: Config, { planner: next }: Config): PlannerSettings {
  const { cacheMaxBytes, cacheMaxCount } = next.hot;
  return {
    ...atStart,
    hedge: next.hedge,
    retryBudgetPercent: next.retryBudgetPercent,
    hot: {
      ...atStart.hot,
      cacheMaxBytes,
      cacheMaxCount,
      blockBytes: Math.min(atStart.hot.blockBytes, next.hot.blockBytes),
    },
    cold: { ...atStart.cold, requestsPerSecond: next.cold.requestsPerSecond },
  };
}

async function openLaneStore({ config, clock, logger, onStop }: Service, path: Path): Promise<ObjectStore> {
  const concurrency = Math.max(1, config.planner[path].concurrency);
  const maxConnections = concurrency + hedgeSlotsFor(concurrency);
  const store = await openStore(config.storage, { clock, logger, maxConnections });
  onStop(() => store.close());
  return store;
}

async function openSharedTier(service: Service, namespace: string): Promise<SharedTier | null> {
  const {
    config: { redis },
    clock,
    logger,
    memory,
    telemetry,
    onStop,
    onReload,
  } = service;
  if (!redis) return null;
  const { openSharedCache } = await import('@hedgerow/shared-cache');
  const cache = await openSharedCache(redis, { namespace, clock, logger, memory, telemetry });
  onStop(() => cache.close());
  onReload((next) => cache.useTls(renewedTls(redis.tls, next.redis?.tls)));
  return cache;
}
