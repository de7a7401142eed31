import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '@hedgerow/runtime';
import { eventually, type Hedgerow, type Metrics } from '@hedgerow/testkit/services';
import { hedgerowsOf, type Rig } from './rig.js';

const MIB = 2 ** 20;
const IDLE_WINDOW_MS = 500;

/** What a process with no clients holds or does, and how far above its first level each may be. */
const ALLOWANCES = {
  clientConnections: 0,
  /** Files, and sockets other than those of pools. */
  descriptors: 0,
  /** To the store, PostgreSQL and Redis, and the archiver's to brokers. They are kept for reuse, up to their pools' sizes. */
  pooledSockets: 64,
  readsInLanes: 0,
  waitingFetches: 0,
  memoryWaiters: 0,
  /** Reserved from the budget, the hot cache aside. */
  reservedBytes: 0,
  indexQueries: 0,
  cpuShare: 0.1,
  /** Each idle connection to PostgreSQL has one. */
  timers: 12,
  /** Compiled code counts, and grows as faults reach new paths. */
  heapBytes: 16 * MIB,
  /** The directory store keeps up to 8 MiB of read buffers. */
  bufferBytes: 10 * MIB,
  residentBytes: 192 * MIB,
};

export type Levels = Record<keyof typeof ALLOWANCES, number>;
/** By the name of the process. */
export type RigLevels = Readonly<Record<string, Levels>>;

function descriptorsOf(
  { pid, httpUrl }: Hedgerow,
  pooledPorts: readonly number[],
): Pick<Levels, 'descriptors' | 'pooledSockets'> {
  const portOf = (address = ''): number => Number.parseInt(address.slice(-4), 16);
  const sockets = new Map(
    readFileSync(`/proc/${pid}/net/tcp`, 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/\s+/))
      .map((fields) => [`socket:[${fields[9]}]`, { local: portOf(fields[1]), remote: portOf(fields[2]) }]),
  );
  const open = readdirSync(`/proc/${pid}/fd`)
    .map((descriptor) => sockets.get(readlinkSync(`/proc/${pid}/fd/${descriptor}`)))
    .filter((socket) => socket?.local !== Number(new URL(httpUrl).port));
  const pooledSockets = open.filter((socket) => socket && pooledPorts.includes(socket.remote)).length;
  return { descriptors: open.length - pooledSockets, pooledSockets };
}

export async function probe(
  hedgerow: Hedgerow,
): Promise<Pick<Levels, 'heapBytes' | 'bufferBytes' | 'timers'>> {
  const { child } = hedgerow;
  const from = child.stdout.length;
  child.signal('SIGUSR2');
  return JSON.parse(await eventually(() => child.stdout.slice(from).match(/^probe (.*)\n/m)?.[1] ?? false));
}

async function measure(hedgerow: Hedgerow, pooledPorts: readonly number[]): Promise<Levels> {
  const queries = (metrics: Metrics): number => metrics.sum('hedgerow_index_duration_seconds_count');
  const before = await hedgerow.metrics();
  const { cpuSeconds } = hedgerow.usage();
  const startedAt = systemClock.now();
  await sleep(IDLE_WINDOW_MS);
  const usage = hedgerow.usage();
  const cpuShare = ((usage.cpuSeconds - cpuSeconds) * 1000) / (systemClock.now() - startedAt);
  const after = await hedgerow.metrics();
  return {
    ...descriptorsOf(hedgerow, pooledPorts),
    clientConnections: after.sum('hedgerow_connections'),
    readsInLanes: after.sum('hedgerow_lane_reads'),
    waitingFetches: after.sum('hedgerow_fetch_waiting'),
    memoryWaiters: after.sum('hedgerow_memory_waiters'),
    reservedBytes:
      after.sum('hedgerow_memory_bytes', { kind: 'used' }) -
      after.sum('hedgerow_held_bytes', { pool: 'cache' }),
    indexQueries: queries(after) - queries(before),
    cpuShare,
    residentBytes: usage.residentBytes,
    ...(await probe(hedgerow)),
  };
}

export async function measureRig(rig: Rig): Promise<RigLevels> {
  const storePort = rig.store && Number(new URL(rig.store.endpoint).port);
  const pooledPorts = [storePort, rig.postgres?.port, rig.redis?.port].filter((port) => port !== undefined);
  const brokerPorts = rig.archive?.kafka.brokers.map(({ port }) => port) ?? [];
  const measured = hedgerowsOf(rig).map(async ([name, hedgerow]) => [
    name,
    // A descriptor can close between being listed and being read.
    await eventually(() =>
      measure(hedgerow, name === 'archiver' ? [...pooledPorts, ...brokerPorts] : pooledPorts),
    ),
  ]);
  return Object.fromEntries(await Promise.all(measured));
}

export function excesses(baseline: RigLevels, now: RigLevels): string[] {
  return Object.entries(now).flatMap(([name, levels]) =>
    (Object.keys(ALLOWANCES) as (keyof Levels)[]).flatMap((level) => {
      const first = baseline[name]?.[level] ?? 0;
      return levels[level] > first + ALLOWANCES[level]
        ? `${name}: ${level} is ${levels[level]}, and was ${first}`
        : [];
    }),
  );
}
