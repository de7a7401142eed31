import { join } from 'node:path';
import {
  type Database,
  eventually,
  type Hedgerow,
  type KafkaBroker,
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

export const SETUPS = ['dev', 'archive', 'disk'] as const;
export type Setup = (typeof SETUPS)[number];

/** The processes of one set-up. */
export type Rig = Readonly<{
  reader: Hedgerow;
  store?: SlowStore;
  postgres?: Postgres;
  redis?: RedisServer;
  archive?: Readonly<{ archiver: Hedgerow; broker: KafkaBroker; index: Database }>;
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
    return { disk, reader: await start('dev', { 'reader.data.dir': join(disk.path, 'data') }) };
  }
  const [store, postgres, redis, broker] = await Promise.all([
    startSlowStore({ profile: { firstByte: { medianMs: 3, sigma: 0.6 } } }),
    startPostgres({ local: true }),
    startRedis({ local: true }),
    setup === 'archive' ? startBroker() : undefined,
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
  if (!broker) return { store, postgres, redis, reader: await start('dev', shared) };

  const archived: Properties = {
    ...shared,
    'reader.bootstrap.servers': broker.address,
    'reader.archive.topics': 'backlog,live-.*,reborn-.*',
    'reader.archive.flush.ms': 150,
    'reader.archive.flush.bytes': 64 * 1024,
    'reader.archive.refresh.interval.ms': 500,
    'reader.archive.deleted.topic.grace.ms': 3000,
  };
  const archiver = await start('archive', archived);
  return {
    store,
    postgres,
    redis,
    archive: { archiver, broker, index },
    reader: await start('serve', archived),
  };
}

async function startBroker(): Promise<KafkaBroker> {
  // A killed broker cannot register again until its session has ended.
  const properties = { 'auto.create.topics.enable': false, 'broker.session.timeout.ms': 4000 };
  return (await startKafka({ local: true, properties })).broker();
}

export function processesOf({ reader, archive, postgres, redis }: Rig): [name: string, service: Service][] {
  const all = { reader, archiver: archive?.archiver, broker: archive?.broker, postgres, redis };
  return Object.entries(all).flatMap(([name, service]) => (service ? [[name, service]] : []));
}

export function hedgerowsOf({ reader, archive }: Rig): [name: string, hedgerow: Hedgerow][] {
  return Object.entries(archive ? { reader, archiver: archive.archiver } : { reader });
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
  { broker, index }: NonNullable<Rig['archive']>,
  log: Log,
): Promise<number> {
  const ends = await eventually(() => archivedEnds(index, log), PATIENCE_MS);
  await withWire(broker.port, async (wire) => {
    for (const [partition, end] of ends) await wire.deleteRecords(log.topic, partition, end);
  });
  return [...ends.values()].filter((end) => end > 0).length;
}

/** Beside Kafka, waits for the archiver and then leaves the archive with the only copy. */
export async function leaveOnlyInStore({ archive }: Rig, log: Log): Promise<void> {
  if (!archive) return;
  await eventually(async () => {
    const ends = await archivedEnds(archive.index, log);
    const behind = PARTITIONS.filter((partition) => {
      const { floor, end } = log.partition(partition);
      return Math.max(ends.get(partition) ?? 0, floor) < end;
    });
    if (behind.length > 0) throw new Error(`The archiver never caught up on ${log.topic}-${behind[0]}.`);
  }, PATIENCE_MS);
  await expireOnBroker(archive, log);
}
