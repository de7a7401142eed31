import { load, problem, S3 } from '../testing/load.js';

const MIB = 1024 * 1024;
const FIRST_BYTE = 'inkless.fetch.hedge.ttfb.threshold.ms';
const TOTAL = 'inkless.fetch.hedge.total.time.threshold.ms';
const POOL = 'inkless.fetch.lagging.consumer.thread.pool.size';
const RATE = 'inkless.fetch.lagging.consumer.request.rate.limit';
const THRESHOLD = 'inkless.fetch.lagging.consumer.threshold.ms';
const LIFESPAN = 'inkless.consume.cache.expiration.lifespan.sec';
const planner = (keys) => load(keys).config.planner;

describe('hedging', () => {
  it('adapts within a small budget until a threshold is set', () => {
    expect(planner({}).hedge).toEqual({ fixed: null, budgetPercent: 5, newObjectsPerSecond: 10 });
    expect(planner({ 'reader.hedge.budget.percent': 5 }).hedge.newObjectsPerSecond).toBe(0);
    expect(planner({ [TOTAL]: 9, 'reader.hedge.budget.percent': 3 }).hedge.budgetPercent).toBe(3);
  });

  it.each([
    [{ [FIRST_BYTE]: 50 }, 50, 0],
    [{ [TOTAL]: 50 }, 0, 50],
    [{ [FIRST_BYTE]: 50, [TOTAL]: 51 }, 50, 51],
    [{ [FIRST_BYTE]: 50, [TOTAL]: 0 }, 50, 0],
    [{ [FIRST_BYTE]: 0 }, 0, 0],
    [{ [TOTAL]: '9223372036854775807' }, 0, 2 ** 31 - 1],
  ])('takes %j as Inkless does', (keys, firstByteMs, totalMs) => {
    expect(planner(keys).hedge).toEqual({ fixed: { firstByteMs, totalMs }, budgetPercent: 100 });
  });

  it.each([49, 50])('refuses a total time of %i with a first byte at 50, naming both keys', (totalMs) => {
    expect(problem({ [FIRST_BYTE]: 50, [TOTAL]: totalMs })).toMatch(new RegExp(`^${TOTAL}.*${FIRST_BYTE}`));
  });

  it("takes deadlines from our keys, then S3's, and keeps an attempt within its read", () => {
    const deadlines = (keys) => [planner(keys).readTimeoutMs, planner(keys).attemptTimeoutMs];
    const s3 = { ...S3, 'inkless.storage.s3.api.call.timeout': 3000 };
    expect(deadlines({})).toEqual([10_000, 4000]);
    expect(deadlines(s3)).toEqual([3000, 3000]);
    expect(deadlines({ ...s3, 'reader.store.read.timeout.ms': 8000 })).toEqual([8000, 4000]);
    expect(deadlines({ ...S3, 'inkless.storage.s3.api.call.attempt.timeout': 20_000 })).toEqual([
      20_000, 20_000,
    ]);
  });
});

describe('the cold path', () => {
  it("is wider than Inkless's by default, and keeps values that are set", () => {
    expect(planner({}).cold).toEqual({
      concurrency: 64,
      requestsPerSecond: 0,
      thresholdMs: 60_000,
      shared: true,
    });
    expect(planner({ [POOL]: 16, [RATE]: 200 }).cold).toMatchObject({
      concurrency: 16,
      requestsPerSecond: 200,
    });
    expect(planner({ [POOL]: 0, [RATE]: 0 }).cold).toMatchObject({ concurrency: 0, requestsPerSecond: 0 });
  });

  it.each([
    [-1, 30_000],
    [30_000, 30_000],
    [30_001, 30_001],
  ])('takes a threshold of %i as %i', (set, expected) => {
    expect(planner({ [LIFESPAN]: 30, [THRESHOLD]: set }).cold.thresholdMs).toBe(expected);
  });

  it.each([
    [POOL, -1],
    [RATE, -1],
    [RATE, 10_001],
    [THRESHOLD, -2],
    [THRESHOLD, 0],
    [THRESHOLD, 59_999],
    [LIFESPAN, 9],
  ])('refuses %s=%i', (key, value) => {
    expect(problem({ [key]: value })).toContain(`${key}: must be`);
  });
});

describe('sizes', () => {
  const small = { 'reader.memory.max.bytes': 64 * MIB };

  it('shrinks defaults to fit a small memory budget', () => {
    const { config } = load(small);
    expect([config.planner.hot.blockBytes, config.limits.maxRequestBytes, config.archive.flushBytes]).toEqual(
      [8 * MIB, 32 * MIB, 8 * MIB],
    );
  });

  it.each([
    ['inkless.consume.cache.block.bytes', 16 * MIB],
    ['reader.socket.request.max.bytes', 32 * MIB],
  ])('refuses %s above %i in that budget', (key, limit) => {
    expect(() => load({ ...small, [key]: limit })).not.toThrow();
    expect(problem({ ...small, [key]: limit + 1 })).toMatch(/raise reader.memory.max.bytes/);
  });

  it('bounds the cache by count or bytes only when told to', () => {
    const count = { 'inkless.consume.cache.max.count': 10 };
    expect(planner({}).hot).toMatchObject({
      cacheMaxBytes: Infinity,
      cacheMaxCount: Infinity,
      maxIdleMs: Infinity,
    });
    expect(planner(count).hot).toMatchObject({ cacheMaxBytes: Infinity, cacheMaxCount: 10 });
    expect(planner({ ...count, 'inkless.consume.cache.max.bytes': 99 }).hot).toMatchObject({
      cacheMaxBytes: 99,
      cacheMaxCount: Infinity,
    });
  });
});

describe('the reader', () => {
  const reader = (keys) => load(keys).config.reader;

  it('waits for every read at -1, and caps no rows at 0', () => {
    expect(reader({ 'reader.straggler.wait.ms': -1 })).toMatchObject({
      stragglerWaitMs: Infinity,
      maxRowsPerPartition: Infinity,
    });
  });

  it('forgets rows well before their objects can go', () => {
    const grace = { 'inkless.file.cleaner.retention.period.ms': 2000 };
    const tooLong = { ...grace, 'inkless.consume.batch.coordinate.cache.ttl.ms': 1001 };
    expect(reader(grace).coordinateTtlMs).toBe(1000);
    expect(problem(tooLong)).toMatch(/at most 1000/);
    expect(
      reader({ ...tooLong, 'inkless.consume.batch.coordinate.cache.enabled': false }).coordinateTtlMs,
    ).toBe(0);
  });
});

describe('Redis', () => {
  it('uses TLS exactly for rediss', () => {
    expect(load({ 'reader.redis.url': 'redis://cache' }).config.redis.tls).toBeNull();
    expect(load({ 'reader.redis.url': 'REDISS://cache' }).config.redis).toMatchObject({
      url: 'rediss://cache',
      tls: { verifyHostname: true },
    });
  });

  it.each(['cache:6379', 'redis://:hunter2#x@cache', 'redis://:hunter2/x@cache'])(
    'refuses %s without repeating it',
    (url) => {
      expect(problem({ 'reader.redis.url': url })).toMatch(/^reader.redis.url: (?!.*(hunter2|cache)).*URL/);
    },
  );
});
