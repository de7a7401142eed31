import {
  describeWith,
  eventually,
  freePortBlock,
  type Hedgerow,
  type RedisServer,
  startHedgerow,
  startRedis,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { startBalancer } from './support/balancer.js';
import { ageTopic } from './support/dev-data.js';
import { entryOf, Follower, Ledger } from './support/ledger.js';
import { type Growth, watchGrowth } from './support/metric-growth.js';
import { WireClient } from './support/wire-client.js';

const READERS = 4;
const LOOKUPS = 'hedgerow_shared_cache_lookups_total';
const PUBLISHES = 'hedgerow_shared_cache_publishes_total';

describeWith(['redis'], 'four readers that share a Redis', () => {
  let redis: RedisServer;
  let store: SlowStore;
  let dev: Hedgerow;
  let producer: WireClient;
  let fleetPort: number;
  let readers: Hedgerow[] = [];
  let consumers: WireClient[] = [];
  let ledger: Ledger;
  let growth: Growth;

  beforeAll(async () => {
    [redis, store, fleetPort] = await Promise.all([startRedis(), startSlowStore(), freePortBlock()]);
    // `dev` is only the broker here. It would read the store if a reader forwarded a fetch to it.
    dev = await startHedgerow('dev', store.properties);
    producer = await WireClient.connect(dev.address);
    const settings = {
      ...store.properties,
      'reader.data.dir': dev.dataDir,
      'reader.bootstrap.servers': dev.address,
      'reader.advertised.listeners': `PLAINTEXT://127.0.0.1:${fleetPort}`,
      'reader.redis.url': redis.url,
      // So that a busy machine causes no GETs of its own.
      'reader.redis.timeout.ms': 2000,
      'inkless.fetch.hedge.ttfb.threshold.ms': 5000,
    };
    readers = await Promise.all(Array.from({ length: READERS }, () => startHedgerow('serve', settings)));
    consumers = await Promise.all(readers.map(({ address }) => WireClient.connect(address)));
  }, 180_000);

  beforeEach(async () => {
    await untilAllUseRedis();
    await untilNothingInFlight(); // Or the last test's block would land in this one.
    await redis.call('FLUSHALL');
    await store.resetCounters();
    ledger = await Ledger.create(producer);
    growth = await watchGrowth(...readers);
  });

  afterEach(async () => {
    await store.clearFaults();
    expect((await dev.metrics()).sum('hedgerow_store_requests_total')).toBe(0);
  });

  afterAll(async () => {
    for (const wire of [producer, ...consumers]) wire?.close();
    await Promise.all(readers.map((reader) => reader.stop()));
    await dev?.stop();
    await store?.stop();
    await redis?.kill();
  });

  async function usingRedis(): Promise<number> {
    const scrapes = await Promise.all(readers.map((reader) => reader.metrics()));
    return scrapes.filter((metrics) => metrics.sum('hedgerow_shared_cache_available') === 1).length;
  }

  async function untilNothingInFlight(): Promise<void> {
    for (const reader of readers) {
      await eventually(async () =>
        expect((await reader.metrics()).text).toMatch(/^hedgerow_shared_cache_in_flight_bytes(\{.*\})? 0$/m),
      );
    }
  }

  const untilAllUseRedis = () => eventually(async () => expect(await usingRedis()).toBe(READERS));
  const gets = async (): Promise<number> => (await store.counters()).gets;
  const chunkKeys = async () => (await redis.call('KEYS', 'hedgerow:{*}:[0-9]*')) as string[];
  /** Larger than one of Redis's chunks. */
  const appendObject = (): Promise<void> => ledger.append({ count: 10, valueBytes: 30_000 });

  /** Reads on to `end`. It tries nothing twice: an error from a reader fails the test. */
  async function read(consumer: WireClient, from: number, end: number): Promise<void> {
    const { records } = await consumer.fetchRange(ledger.topic, from, end, { maxWaitMs: 1000 });
    await eventually(() => ledger.entries[0].length >= end); // A reader can be quicker than the producer's reply.
    expect(records.map(entryOf)).toEqual(ledger.entries[0].slice(from, end));
  }

  /** Every reader waits at the end of the topic for each of `objects` new objects. */
  async function tail(objects: number): Promise<void> {
    for (let object = 0; object < objects; object++) {
      const from = ledger.entries[0].length;
      await Promise.all([...consumers.map((consumer) => read(consumer, from, from + 10)), appendObject()]);
    }
  }

  /** Gets one new object into Redis, through the first reader alone. */
  async function publishOne(): Promise<void> {
    const from = ledger.entries[0].length;
    const since = await watchGrowth(readers[0]);
    await appendObject();
    await read(consumers[0], from, from + 10);
    await eventually(async () => (await since(PUBLISHES, { outcome: 'stored' })) === 1);
  }

  async function expectSharingResumes(): Promise<void> {
    await untilAllUseRedis();
    await eventually(async () => {
      await store.resetCounters();
      await tail(1);
      expect(await gets()).toBe(1);
    });
  }

  it('tail one topic with the GETs of a single reader', async () => {
    const objects = 30;
    await store.inject({ kind: 'stall', ms: 20, rate: 1 }); // Long enough for all four to miss together.

    await tail(objects);

    expect(await gets()).toBeGreaterThanOrEqual(objects);
    expect(await gets()).toBeLessThanOrEqual(objects * 1.2);
    expect(await growth(LOOKUPS)).toBe(objects * READERS);
    expect(await growth(LOOKUPS, { outcome: 'waited_hit' })).toBeGreaterThan(0);
  });

  it('never put cold reads in Redis', async () => {
    for (let object = 0; object < 5; object++) await appendObject();
    ageTopic(dev, ledger.topic);

    await Promise.all(consumers.map((consumer) => read(consumer, 0, 50)));

    expect(await growth('hedgerow_store_requests_total', { path: 'cold' })).toBe(5 * READERS);
    expect(await growth(LOOKUPS)).toBe(0);
    expect(await growth(PUBLISHES)).toBe(0);
    expect(await chunkKeys()).toEqual([]);
  });

  it.each([
    ['killed', () => redis.kill(), () => redis.restart()],
    ['frozen', () => redis.freeze(), () => redis.thaw()],
  ])('lose no record while Redis is %s, and share again afterwards', async (_, begin, end) => {
    await tail(1);

    await Promise.all([begin(), tail(3)]);
    try {
      await eventually(async () => expect(await usingRedis()).toBe(0));
      await store.resetCounters();
      await tail(3);
      expect(await gets()).toBe(3 * READERS);
      await untilNothingInFlight();
    } finally {
      await end();
    }

    await expectSharingResumes();
  });

  it('lose no record while Redis is full, and share again afterwards', async () => {
    await redis.call('CONFIG', 'SET', 'maxmemory', 1, 'maxmemory-policy', 'noeviction');
    try {
      await tail(3);
      expect(await gets()).toBe(3 * READERS);
      for (const reader of readers) await eventually(() => expect(reader.stderr()).toMatch(/Redis is full/));
    } finally {
      await redis.call('CONFIG', 'SET', 'maxmemory', 0);
    }

    await expectSharingResumes();
  });

  it('lose no record when Redis is flushed of blocks and scripts', async () => {
    await publishOne();
    await redis.call('FLUSHALL');
    await redis.call('SCRIPT', 'FLUSH');

    for (const consumer of consumers) await read(consumer, 0, 10);

    expect(await gets()).toBeGreaterThan(1);
    await expectSharingResumes();
  });

  it.each([
    ['overwritten in part', (key: string) => redis.call('SETRANGE', key, 1000, 'not these bytes')],
    ['cut short', (key: string) => redis.call('SET', key, 'short')],
    ['of another type', (key: string) => redis.call('DEL', key).then(() => redis.call('LPUSH', key, 'list'))],
  ])('read the store in place of a chunk that is %s', async (_, damage) => {
    await publishOne();
    await damage((await chunkKeys())[0]);

    for (const consumer of consumers) await read(consumer, 0, 10);

    expect(await growth(LOOKUPS, { outcome: 'damaged' })).toBe(1);
    expect(await growth('hedgerow_rows_damaged_total')).toBe(0);
    await expectSharingResumes();
  });

  it('do not pass on bytes that were damaged on their way from the store', async () => {
    await store.inject({ kind: 'flip-byte' });

    await tail(1);

    expect(await growth('hedgerow_rows_damaged_total')).toBeGreaterThan(0);
  });

  // Last, since it leaves two readers dead.
  it('take over a kafkajs consumer whose reader is killed, with nothing lost', async () => {
    const balancer = await startBalancer(
      fleetPort,
      readers.map(({ port }) => port),
    );
    const follower = await Follower.start(`127.0.0.1:${fleetPort}`, ledger);
    const appendSome = async (): Promise<void> => {
      for (let object = 0; object < 10; object++) await ledger.append();
    };
    try {
      for (const [index, reader] of readers.slice(0, 3).entries()) {
        const since = await watchGrowth(reader);
        await appendSome();
        await follower.expectAll();
        expect(await since('hedgerow_fetch_size_bytes_sum')).toBeGreaterThan(0);
        if (index < 2) await Promise.all([appendSome(), reader.kill()]);
      }
      await eventually(async () => expect(await follower.committed()).toEqual([ledger.entries[0].length]));
    } finally {
      await follower.stop();
      balancer.close();
    }
  });
});
