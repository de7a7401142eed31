import { join } from 'node:path';
import {
  type Database,
  eventually,
  type Hedgerow,
  type KafkaCluster,
  type Metrics,
  type Postgres,
  type Properties,
  type RedisServer,
  repoRoot,
  type Service,
  startHedgerow,
  startKafka,
  startPostgres,
  startRedis,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { PATIENCE_MS, withWire } from './clients/wire.js';
import { type Log, PARTITIONS } from './log.js';
import { createSmallDisk, type SmallDisk } from './small-disk.js';

/** The slowest first. */
export const SETUPS = ['cluster', 'archive', 'dev', 'disk'] as const;
export type Setup = (typeof SETUPS)[number];

/** The processes of one set-up. */
export type Rig = Readonly<{
  readers: readonly [Hedgerow, ...Hedgerow[]];
  store?: SlowStore;
  postgres?: Postgres;
  redis?: RedisServer;
  archive?: Readonly<{ archiver: Hedgerow; kafka: KafkaCluster; index: Database }>;
  disk?: SmallDisk;
}>;

/** The lowest age at which the settings let data be cold. */
export const COLD_AFTER_MS = 10_000;

/** Small caches, so that reads reach the store, and short deadlines, so that a short fault outlasts them. */
const SETTINGS: Properties = {
  'reader.memory.max.bytes': 64 * 2 ** 20,
  'reader.socket.stall.ms': 1500,
  'reader.store.read.timeout.ms': 1500,
  'reader.store.attempt.timeout.ms': 700,
  'reader.read.ahead.max.bytes': 256 * 1024,
  'reader.poll.interval.ms': 50,
  'reader.dev.auto.create.topics.enable': false,
  'inkless.fetch.data.thread.pool.size': 8,
  'inkless.fetch.lagging.consumer.thread.pool.size': 8,
  'inkless.consume.cache.max.count': 2,
  'inkless.consume.cache.expiration.lifespan.sec': COLD_AFTER_MS / 1000,
  'inkless.file.cleaner.interval.ms': 1000,
  'inkless.file.cleaner.retention.period.ms': 1000,
};

function start(command: 'dev' | 'serve' | 'archive', properties: Properties): Promise<Hedgerow> {
  const nodeArgs = ['--expose-gc', '--import', join(repoRoot, 'tools/campaign/src/probe.mjs')];
  return startHedgerow(command, { ...SETTINGS, ...properties }, { nodeArgs });
}

export async function startRig(setup: Setup): Promise<Rig> {
  if (setup === 'disk') {
    const disk = createSmallDisk();
    return { disk, readers: [await start('dev', { 'reader.data.dir': join(disk.path, 'data') })] };
  }
  const [store, postgres, redis, kafka] = await Promise.all([
    startSlowStore({ profile: { firstByte: { medianMs: 3, sigma: 0.6 } } }),
    startPostgres({ local: true }),
    startRedis({ local: true }),
    setup === 'dev' ? undefined : startBrokers(setup === 'cluster' ? [1, 2, 3] : [1]),
  ]);
  const index = postgres.database();
  const shared: Properties = {
    ...store.properties,
    'reader.index.connection.string': index.jdbcUrl,
    'reader.index.username': postgres.user,
    'reader.index.password': postgres.password,
    'reader.index.socket.timeout.ms': 2000,
    'reader.redis.url': redis.url,
    'reader.redis.ttl.ms': 300,
  };
  if (!kafka) return { store, postgres, redis, readers: [await start('dev', shared)] };

  const archived: Properties = {
    ...shared,
    'reader.bootstrap.servers': kafka.brokers.map(({ address }) => address).join(),
    'reader.archive.topics': 'backlog,(live|reborn|transacted|lossy)-.*',
    'reader.archive.flush.ms': 150,
    'reader.archive.flush.bytes': 64 * 1024,
    'reader.archive.merge.after.ms': 1000,
    'reader.archive.refresh.interval.ms': 500,
    'reader.archive.deleted.topic.grace.ms': 3000,
  };
  const archiver = await start('archive', archived);
  const readers: [Hedgerow, ...Hedgerow[]] = [await start('serve', archived)];
  if (setup === 'cluster') readers.push(await start('serve', archived));
  return { store, postgres, redis, archive: { archiver, kafka, index }, readers };
}

function startBrokers(nodeIds: readonly number[]): Promise<KafkaCluster> {
  const properties = {
    'auto.create.topics.enable': false,
    // A killed broker cannot register again until its session has ended.
    'broker.session.timeout.ms': 4000,
    'auto.leader.rebalance.enable': false,
    'default.replication.factor': nodeIds.length,
    'offsets.topic.replication.factor': nodeIds.length,
    'transaction.state.log.replication.factor': nodeIds.length,
    'transaction.abort.timed.out.transaction.cleanup.interval.ms': 500,
  };
  return startKafka({ local: true, nodeIds, properties });
}

/** A second process of a kind is `reader-2`, and so on. */
function named<T>(kind: string, services: readonly (T | undefined)[] = []): [name: string, service: T][] {
  return services.flatMap((service, index) =>
    service ? [[index ? `${kind}-${index + 1}` : kind, service]] : [],
  );
}

export function hedgerowsOf({ readers, archive }: Rig): [name: string, hedgerow: Hedgerow][] {
  return [...named('reader', readers), ...named('archiver', [archive?.archiver])];
}

export function processesOf(rig: Rig): [name: string, service: Service][] {
  const { archive, postgres, redis } = rig;
  return [
    ...hedgerowsOf(rig),
    ...named('broker', archive?.kafka.brokers),
    ...named('postgres', [postgres]),
    ...named('redis', [redis]),
  ];
}

/** Gives the readers' bootstrap ports in turn. */
export function portsInTurn({ readers }: Rig): () => number {
  let turn = 0;
  return () => (readers[turn++ % readers.length] ?? readers[0]).port;
}

/** A kept-alive connection may close just as it is used again. */
export function scrape(hedgerow: Hedgerow): Promise<Metrics> {
  return eventually(() => hedgerow.metrics());
}

export async function stopRig(rig: Rig): Promise<void> {
  await Promise.all([...processesOf(rig).map(([, service]) => service.kill()), rig.store?.stop()]);
}

async function archivedEnds(index: Database, { topicId }: Log): Promise<Map<number, number>> {
  const rows = await index.query<{ partition: number; high_watermark: string }>(
    'SELECT partition, high_watermark FROM logs WHERE topic_id = $1',
    [topicId],
  );
  return new Map(rows.map((row) => [row.partition, Number(row.high_watermark)]));
}

/** As the broker's own retention would, drops from it what the archive has. Gives the partitions that lost any. */
export async function expireOnBroker(
  { kafka, index }: NonNullable<Rig['archive']>,
  log: Log,
): Promise<number> {
  const ends = await eventually(() => archivedEnds(index, log), PATIENCE_MS);
  await withWire(kafka.broker().port, async (wire) => {
    for (const [partition, end] of ends) await wire.deleteRecords(log.topic, partition, end);
  });
  return [...ends.values()].filter((end) => end > 0).length;
}

export async function untilArchived(archive: NonNullable<Rig['archive']>, log: Log): Promise<void> {
  await eventually(async () => {
    const ends = await archivedEnds(archive.index, log);
    const behind = PARTITIONS.filter((partition) => {
      const { floor, end } = log.partition(partition);
      return Math.max(ends.get(partition) ?? 0, floor) < end;
    });
    if (behind.length > 0) throw new Error(`The archiver never caught up on ${log.topic}-${behind[0]}.`);
  }, PATIENCE_MS);
}

/** Beside Kafka, waits for the archiver and then leaves the archive with the only copy. */
export async function leaveOnlyInStore({ archive }: Rig, log: Log): Promise<void> {
  if (!archive) return;
  await untilArchived(archive, log);
  await expireOnBroker(archive, log);
}
