import {
  type BrokerSettings,
  type Config,
  type HostPort,
  type PlannerSettings,
  renewedBroker,
  renewedTls,
} from '@hedgerow/config';
import type { BatchIndex } from '@hedgerow/control-plane';
import { FetchPlanner, type Path, type SharedTier } from '@hedgerow/fetch-planner';
import { Reader } from '@hedgerow/reader';
import { sleep } from '@hedgerow/runtime';
import { type ArchivePort, Server } from '@hedgerow/server';
import { type ObjectStore, openStore } from '@hedgerow/storage';
import { warnOfMistakes } from './check/start-up.js';
import { connectionLimitUnder, descriptorLimit, storeConnections } from './descriptors.js';
import { listenFailure } from './listen-failure.js';
import type { ServiceContext } from './service.js';

type ReadPathOptions = Readonly<{
  index: BatchIndex;
  broker: BrokerSettings;
  archive: ArchivePort | null;
}>;

const WARM_CONNECTIONS = 32;
const WARM_UP_TIMEOUT_MS = 10_000;

/** Store, planner, reader and listener: the same beside every kind of broker. Gives the address for clients. */
export async function startReadPath(
  service: ServiceContext,
  { index, broker, archive }: ReadPathOptions,
): Promise<HostPort> {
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
  void reader.warmUp();
  const { listener, limits } = config;
  const connectionLimit = connectionLimitUnder(descriptorLimit(), config) ?? undefined;
  if (connectionLimit)
    logger.info({ reason: connectionLimit.reason }, 'Fewer clients fit than reader.max.connections');
  const server = new Server({
    listener,
    broker,
    limits,
    connectionLimit,
    reader,
    archive,
    memory,
    clock,
    logger,
    telemetry,
  });
  const address = await server.start().catch(listenFailure('reader.listeners', listener.bind));
  onStop(() => server.close(config.shutdownGraceMs));
  // `/readyz` has turned 503 by now, but a load balancer sends clients until it has seen that.
  onStop(() => sleep(clock, listener.shutdownDelayMs));

  warnOfMistakes(service);

  onReload((next) => {
    const { readAheadMaxBytes, stragglerWaitMs, maxDecompressedBytes } = next.reader;
    const { maxRequestBytes, maxUnauthenticatedBytes, maxPartitionsPerRequest } = next.limits;
    planner.reconfigure(reloadedPlannerSettings(config, next));
    reader.reconfigure({ ...config.reader, readAheadMaxBytes, stragglerWaitMs, maxDecompressedBytes });
    server.resize({ ...limits, maxRequestBytes, maxUnauthenticatedBytes, maxPartitionsPerRequest });
    server.reconfigure(
      { ...listener, tls: renewedTls(listener.tls, next.listener.tls) },
      renewedBroker(broker, next.broker),
    );
  });
  return address;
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

async function openLaneStore(
  { config, clock, logger, onStop }: ServiceContext,
  path: Path,
): Promise<ObjectStore> {
  const maxConnections = storeConnections(config, path);
  const store = await openStore(config.storage, { clock, logger, maxConnections });
  onStop(() => store.close());
  // Not awaited: a reader forwards while the store is down, and the start-up check names the cause.
  const warmConnections = Math.min(config.planner[path].concurrency, WARM_CONNECTIONS);
  store.warmUp(warmConnections, AbortSignal.timeout(WARM_UP_TIMEOUT_MS)).catch(() => {});
  return store;
}

async function openSharedTier(service: ServiceContext, namespace: string): Promise<SharedTier | null> {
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
