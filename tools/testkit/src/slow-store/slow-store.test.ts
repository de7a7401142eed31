import { DeleteObjectCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { eventually } from '../services/eventually.js';
import { type FaultRule, PROFILES, type SlowStore, seededRandom, startSlowStore } from './index.js';
import { drawTiming } from './profiles.js';

const object = Buffer.from(Array.from({ length: 200 }, (_, index) => index));
const wanted = object.subarray(10, 110);

describe('latency profiles', () => {
  const draws = (profile, elapsedMs = 0, seed = 1) => {
    const random = seededRandom(seed);
    return Array.from({ length: 100_000 }, () => drawTiming(profile, random, elapsedMs));
  };
  const firstByteMs = (timings, share) =>
    timings.map((timing) => timing.firstByteMs).sort((a, b) => a - b)[Math.floor(share * timings.length)];
  const shareOf = (timings, test) => timings.filter(test).length / timings.length;

  it('draws the published median and tail', () => {
    const timings = draws(PROFILES.standard);
    expect(firstByteMs(timings, 0.5) / 27).toBeCloseTo(1, 1);
    expect(firstByteMs(timings, 0.99) / 113).toBeCloseTo(1, 1);
  });

  it('stalls the stated shares of requests', () => {
    const timings = draws(PROFILES.stalls);
    expect(shareOf(timings, (timing) => timing.firstByteMs > 300)).toBeCloseTo(0.01, 2);
    expect(shareOf(timings, (timing) => timing.midBodyStall) * 2).toBeCloseTo(0.01, 2);
  });

  it('browns out only during the episode', () => {
    const during = draws(PROFILES.brownout, 15_000);
    expect(firstByteMs(during, 0.5) / 27).toBeCloseTo(5, 0);
    expect(shareOf(during, (timing) => timing.slowDown)).toBeCloseTo(0.05, 2);
    expect(shareOf(draws(PROFILES.brownout, 30_000), (timing) => timing.slowDown)).toBe(0);
  });

  it('repeats itself for a seed, and only for that seed', () => {
    const median = (seed) => firstByteMs(draws(PROFILES.standard, 0, seed), 0.5);
    expect(median(7)).toBe(median(7));
    expect(median(7)).not.toBe(median(8));
  });
});

describe.each(['from memory', 'as a proxy in its own process'])('the slow store, %s', (mode) => {
  let origin: SlowStore | undefined;
  let store: SlowStore;
  const get = (signal?: AbortSignal) =>
    fetch(`${store.endpoint}/b/key`, { headers: { range: 'bytes=10-109' }, signal });
  const bytesOf = async (response) => Buffer.from(await response.arrayBuffer());
  const getWith = async (rule: FaultRule, signal?: AbortSignal) => {
    await store.inject(rule);
    return get(signal);
  };

  beforeAll(async () => {
    origin = mode === 'from memory' ? undefined : await startSlowStore();
    const upstream = origin && { endpoint: origin.endpoint, propertiesVia: () => ({}) };
    store = await startSlowStore({ upstream, ownProcess: Boolean(origin) });
    await fetch(`${store.endpoint}/b/key`, { method: 'PUT', body: object });
  });
  beforeEach(() => Promise.all([store.clearFaults(), store.resetCounters(), store.setProfile('instant')]));
  afterAll(() => Promise.all([store.stop(), origin?.stop()]));

  it('serves, counts and logs a range at a pace', async () => {
    await store.setProfile({ firstByte: { medianMs: 1, sigma: 0 }, mibPerSecond: 0.005 });
    const response = await get();
    expect(response.headers.get('content-range')).toBe('bytes 10-109/200');
    expect(await bytesOf(response)).toEqual(wanted);
    expect(await store.counters()).toMatchObject({ gets: 1, bytesSent: 100, aborted: 0 });
    expect(await store.reads()).toMatchObject([{ path: '/b/key', range: { start: 10, end: 110 } }]);
  });

  it('stores, lists and deletes for the S3 SDK', async () => {
    const credentials = { accessKeyId: 'a', secretAccessKey: 'b' };
    const s3 = new S3Client({ endpoint: store.endpoint, region: 'r', forcePathStyle: true, credentials });
    for (const Key of ['p/c', 'p/a&', 'p/b', 'p/d'])
      await s3.send(new PutObjectCommand({ Bucket: 'b', Key, Body: Key }));
    await s3.send(new DeleteObjectCommand({ Bucket: 'b', Key: 'p/b' }));
    const list = (ContinuationToken?: string) =>
      s3.send(new ListObjectsV2Command({ Bucket: 'b', Prefix: 'p/', MaxKeys: 2, ContinuationToken }));
    const first = await list();
    expect(first.Contents).toMatchObject([{ Key: 'p/a&', Size: 4 }, { Key: 'p/c' }]);
    expect(await list(first.NextContinuationToken)).toMatchObject({
      Contents: [{ Key: 'p/d' }],
      IsTruncated: false,
    });
    expect(await store.counters()).toMatchObject({ gets: 0, puts: 4, deletes: 1 });
    s3.destroy();
  });

  it('strikes only the requests that a rule counts out', async () => {
    await store.inject(
      { kind: 'status', status: 403, pathIncludes: 'other' },
      { kind: 'status', status: 503, after: 1, times: 2 },
    );
    const statuses = [];
    for (let count = 0; count < 4; count++) statuses.push((await get()).status);
    expect(statuses).toEqual([206, 503, 503, 206]);
  });

  it.each([
    ['stall', 0],
    ['stall-body', 50],
  ] as const)('holds a %s until the client leaves', async (kind, bytesSent) => {
    const client = new AbortController();
    const read = getWith({ kind }, client.signal)
      .then(bytesOf)
      .catch(() => 'left');
    await eventually(async () => expect(await store.counters()).toMatchObject({ gets: 1, bytesSent }));
    client.abort();
    expect(await read).toBe('left');
    await eventually(async () =>
      expect(await store.counters()).toMatchObject({ aborted: 1, getsInFlight: 0 }),
    );
  });

  it.each<FaultRule>([{ kind: 'reset' }, { kind: 'reset', at: 0.5 }, { kind: 'short-body' }])(
    'breaks the connection for %j',
    async (rule) => {
      await expect(getWith(rule).then(bytesOf)).rejects.toBeDefined();
      await eventually(async () => expect(await store.reads()).toMatchObject([{ outcome: 'cut' }]));
    },
  );

  it('damages a reply and leaves the object whole', async () => {
    const flipped = await bytesOf(await getWith({ kind: 'flip-byte' }));
    expect(flipped.filter((byte, index) => byte !== wanted[index])).toHaveLength(1);
    const wrongBytes = await getWith({ kind: 'wrong-bytes' });
    expect(wrongBytes.headers.get('content-range')).toBe('bytes 10-109/200');
    expect(await bytesOf(wrongBytes)).not.toEqual(wanted);
    expect((await getWith({ kind: 'wrong-range' })).headers.get('content-range')).toBe('bytes 11-110/200');
    expect(await bytesOf(await getWith({ kind: 'short-body', declared: true }))).toHaveLength(50);
    const whole = await getWith({ kind: 'whole-object' });
    expect([whole.status, (await bytesOf(whole)).length]).toEqual([200, 200]);
    expect(await bytesOf(await get())).toEqual(wanted);
  });

  it('takes no write during an outage, and recovers', async () => {
    await store.startOutage();
    await expect(fetch(`${store.endpoint}/b/key`, { method: 'DELETE' })).rejects.toBeDefined();
    await store.endOutage();
    expect(await bytesOf(await eventually(get))).toEqual(wanted);
  });
});

it('creates an object only once when asked to, and counts the bytes uploaded', async () => {
  const store = await startSlowStore();
  const create = (body) =>
    fetch(`${store.endpoint}/b/key`, { method: 'PUT', headers: { 'if-none-match': '*' }, body });
  expect([(await create('first')).status, (await create('second')).status]).toEqual([200, 412]);
  expect(await (await fetch(`${store.endpoint}/b/key`)).text()).toBe('first');
  expect(await store.counters()).toMatchObject({ puts: 2, bytesReceived: 11 });
  await store.stop();
});
