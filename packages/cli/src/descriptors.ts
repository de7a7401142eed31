import { type Config, PORTS_FOR_BROKERS } from '@hedgerow/config';
import { hedgeSlotsFor, type Path } from '@hedgerow/fetch-planner';
import type { ConnectionLimit } from '@hedgerow/server';
import { MAX_HTTP_CONNECTIONS } from './http-endpoint.js';

type Report = Readonly<{ userLimits?: { open_files?: { soft: number | 'unlimited' } } }>;

/** The client's own socket, and its socket to the broker. */
const PER_CLIENT = 2;
/** Node's own, files being read, Redis, and the reader's own questions to brokers. */
const SUNDRY = 64;

/** How many files and sockets this process may have open. Node has already raised the soft limit to the hard one. */
export function descriptorLimit(): number {
  // Or the report would look up the name of every peer.
  Object.assign(process.report, { excludeNetwork: true });
  const soft = (process.report.getReport() as Report).userLimits?.open_files?.soft;
  return typeof soft === 'number' ? soft : Infinity;
}

export function storeConnections({ planner }: Config, path: Path): number {
  const concurrency = Math.max(1, planner[path].concurrency);
  return concurrency + hedgeSlotsFor(concurrency);
}

/** What clients must leave for the rest of the reader. */
function reserved(config: Config): number {
  const { index, listener } = config;
  const pools =
    index.kind === 'postgres' ? index.primary.maxConnections + (index.replica?.maxConnections ?? 0) : 0;
  const ports = PORTS_FOR_BROKERS + listener.brokerPorts.size;
  const store = storeConnections(config, 'hot') + storeConnections(config, 'cold');
  return store + pools + ports + MAX_HTTP_CONNECTIONS + SUNDRY;
}

export function descriptorsNeeded(config: Config): number {
  return reserved(config) + PER_CLIENT * config.limits.maxConnections;
}

/** `null` when `limit` descriptors can carry `reader.max.connections`. Clients always get a quarter of them. */
export function connectionLimitUnder(limit: number, config: Config): ConnectionLimit | null {
  const count = Math.floor(Math.max(limit / 4, limit - reserved(config)) / PER_CLIENT);
  if (count >= config.limits.maxConnections) return null;
  return {
    count,
    reason: `The limit of ${limit} file descriptors (ulimit -Hn) allows ${count} client connections`,
  };
}
