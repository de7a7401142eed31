import { encodeBatch } from '@hedgerow/protocol';
import { StoreError } from '@hedgerow/storage';
import { ManualClock, settle } from '@hedgerow/testkit/fakes';
import { Janitor, ProduceWriter } from './index.js';
import { openWorkbench, type Workbench } from './testing/workbench.js';

const PRODUCE = {
  commitIntervalMs: 5,
  bufferMaxBytes: 1000,
  maxUploadAttempts: 3,
  uploadBackoffMs: 10,
  uploadConcurrency: 2,
};
const JANITOR = {
  intervalMs: 1000,
  graceMs: 500,
  maxFilesPerCycle: Infinity,
  orphanAgeMs: 2000,
  retentionIntervalMs: 1000,
};

let clock: ManualClock;
let bench: Workbench;
let writer: ProduceWriter;
let first: { topicId: string; partition: number };
let second: typeof first;

const batchOf = (value: string, options = {}) =>
  encodeBatch([{ value }, { value }], { timestamp: 1n, ...options });

beforeEach(async () => {
  clock = new ManualClock();
  bench = await openWorkbench(clock);
  writer = new ProduceWriter(PRODUCE, bench);
  const { topicId } = await bench.index.createTopic({ name: 'a', partitionCount: 2, logAppendTime: false });
  [first, second] = [0, 1].map((partition) => ({ topicId, partition }));
});

afterEach(async () => {
  await writer.close();
  expect([bench.budget.usedBytes, clock.pendingTimers]).toEqual([0, 0]);
  await bench.close();
});

async function append(batch: Buffer, waitMs = 5) {
  const result = writer.append(first, batch);
  await clock.advance(waitMs);
  return result;
}

function holdWrites() {
  const releases: (() => void)[] = [];
  bench.store.beforeWrite = () => new Promise<void>((resolve) => releases.push(resolve));
  return releases;
}

describe('ProduceWriter', () => {
  it('groups an interval’s batches by partition in one object, with base offset and epoch 0', async () => {
    const sent = batchOf('a', { baseOffset: 7n, leaderEpoch: -1 });
    const untouched = Buffer.from(sent);
    const results = Promise.all([
      writer.append(first, sent),
      writer.append(second, batchOf('b')),
      writer.append(first, [batchOf('c'), batchOf('d')]),
    ]);
    await clock.advance(5);
    expect((await results).map((result) => result.baseOffset)).toEqual([0n, 0n, 2n]);
    expect([...bench.store.objects.keys()]).toEqual([expect.stringMatching(`^data/${bench.index.id}/`)]);
    const bytes = Buffer.concat(['a', 'c', 'd'].map((value) => batchOf(value, { leaderEpoch: 0 })));
    expect(await bench.rowsOf(first)).toEqual([expect.objectContaining({ lastOffset: 5n, bytes })]);
    expect(sent).toEqual(untouched);
  });

  it('acknowledges in order, and only once durable, when a later upload finishes first', async () => {
    const releases = holdWrites();
    const acknowledged: bigint[] = [];
    for (const value of ['a', 'b', 'c']) {
      writer.append(first, batchOf(value.repeat(600))).then((result) => acknowledged.push(result.baseOffset));
    }
    await settle();
    expect(releases).toHaveLength(2);
    releases[1]();
    await settle();
    releases[2]();
    await settle();
    expect([acknowledged, await bench.rowsOf(first)]).toEqual([[], []]);
    releases[0]();
    await settle();
    expect(acknowledged).toEqual([0n, 2n, 4n]);
    expect((await bench.rowsOf(first)).map((row) => String.fromCharCode(row.bytes.at(-2)))).toEqual([
      'a',
      'b',
      'c',
    ]);
  });

  it('retries an upload that fails or hangs', async () => {
    const attempts = [
      () => Promise.reject(new StoreError('transient', 'reset')),
      () => new Promise(() => {}),
    ];
    bench.store.beforeWrite = () => attempts.shift()?.();
    expect(await append(batchOf('a'), 20_000)).toMatchObject({ baseOffset: 0n });
  });

  it.each([
    ['transient', 3],
    ['denied', 1],
  ] as const)('refuses when the store stays %s, after %i attempts', async (kind, attempts) => {
    bench.store.beforeWrite = jest.fn().mockRejectedValue(new StoreError(kind, 'no'));
    expect(await append(batchOf('a'), 100)).toEqual({ refusal: 'unavailable' });
    expect(bench.store.beforeWrite).toHaveBeenCalledTimes(attempts);
    bench.store.beforeWrite = () => {};
    expect(await append(batchOf('a'))).toMatchObject({ baseOffset: 0n });
  });

  it('stores an idempotent batch once', async () => {
    const batch = batchOf('a', { producerId: 1n, producerEpoch: 0, baseSequence: 0 });
    expect([await append(batch), await append(batch)]).toMatchObject([
      { baseOffset: 0n },
      { baseOffset: 0n },
    ]);
    expect(await bench.rowsOf(first)).toHaveLength(1);
  });

  it.each([
    ['a flipped byte', Buffer.from(batchOf('a')).fill(9, 65, 66), 'corrupt'],
    ['a cut batch', batchOf('a').subarray(0, -1), 'corrupt'],
    ['an old magic', Buffer.from(batchOf('a')).fill(1, 16, 17), 'corrupt'],
    ['no batch', Buffer.alloc(0), 'invalid'],
    ['a wrong offset span', batchOf('a', { lastOffsetDelta: 5 }), 'invalid'],
    ['a transaction', batchOf('a', { transactional: true }), 'transactional'],
  ])('refuses %s', async (_what, batch, refusal) => {
    expect(await append(batch)).toEqual({ refusal });
    expect(bench.store.objects.size).toBe(0);
  });

  it('stays within the memory budget, and keeps the order of those who wait', async () => {
    const [large, small] = [batchOf('a'.repeat(100)), batchOf('b')];
    bench.budget.resize(large.length + small.length);
    const releases = holdWrites();
    const results = Promise.all([large, large, small].map((batch) => writer.append(first, batch)));
    await clock.advance(5);
    expect(bench.budget.usedBytes).toBe(large.length);
    bench.store.beforeWrite = () => {};
    releases[0]();
    await clock.advance(5);
    expect((await results).map((result) => result.baseOffset)).toEqual([0n, 2n, 4n]);
    expect(await writer.append(first, [large, large])).toEqual({ refusal: 'too-large' });
  });

  it('gives up when memory never comes', async () => {
    bench.budget.tryReserve(bench.budget.limitBytes);
    expect(await append(batchOf('a'), 5000)).toEqual({ refusal: 'unavailable' });
    bench.budget.release(bench.budget.limitBytes);
  });

  it('stores what is buffered when closed, and takes no more', async () => {
    const result = writer.append(first, batchOf('a'));
    await writer.close();
    expect(await bench.rowsOf(first)).toHaveLength(1);
    expect([await result, await writer.append(first, batchOf('b'))]).toMatchObject([
      { baseOffset: 0n },
      { refusal: 'unavailable' },
    ]);
  });
});

describe('Janitor', () => {
  it('deletes an emptied object after the grace period, and nothing that is not its own', async () => {
    const neighbour = await openWorkbench(clock, { store: bench.store });
    await neighbour.index.beginUpload(`data/${neighbour.index.id}/pending`);
    const foreign = ['data/inkless-object', `data/${neighbour.index.id}/pending`, 'data/loaded'];
    for (const key of foreign) bench.store.objects.set(key, Buffer.of(1));
    const runs = [{ ...first, byteOffset: 0, byteSize: 1, maxTimestamp: 0n, offsetCount: 1 }];
    await bench.index.loadObjects([{ key: 'data/loaded', size: 1, committedAtMs: 0, runs }]);
    await append(batchOf('a'));
    await append(batchOf('b'));
    await bench.index.trim(first, 3n);
    const janitor = new Janitor(JANITOR, bench);
    await clock.advance(499);
    expect(await janitor.runOnce()).toBe(0);
    janitor.start();
    await clock.advance(10_000);
    await janitor.stop();
    expect([...bench.store.objects.keys()]).toEqual([...foreign, (await bench.rowsOf(first))[0].objectKey]);
    await neighbour.close();
  });

  it('collects an object whose commit failed, and tries again after a failed delete', async () => {
    jest.spyOn(bench.index, 'commitProduce').mockRejectedValueOnce(new Error('down'));
    expect(await append(batchOf('a'))).toEqual({ refusal: 'unavailable' });
    const janitor = new Janitor(JANITOR, bench);
    await clock.advance(2000);
    expect(await janitor.runOnce()).toBe(0);
    await clock.advance(500);
    bench.store.beforeDelete = jest.fn().mockRejectedValueOnce(new StoreError('throttled', 'slow down'));
    await expect(janitor.runOnce()).rejects.toThrow('slow down');
    await clock.advance(500);
    expect([await janitor.runOnce(), bench.store.objects.size]).toEqual([1, 0]);
  });

  it('goes on past an object that cannot be deleted', async () => {
    for (let count = 0; count < 19; count++) await append(batchOf('a'));
    await bench.index.trim(first, 38n);
    await clock.advance(500);
    bench.store.beforeDelete = jest.fn().mockRejectedValueOnce(new StoreError('denied', 'on hold'));
    await expect(new Janitor(JANITOR, bench).runOnce()).rejects.toThrow('on hold');
    expect(bench.store.objects.size).toBe(1);
  });

  it('makes a commit fail rather than point at an object that it has deleted', async () => {
    const releases = holdWrites();
    const result = writer.append(first, batchOf('a'));
    const janitor = new Janitor(JANITOR, bench);
    for (const waitMs of [2005, 500]) {
      await clock.advance(waitMs);
      await janitor.runOnce();
    }
    releases[0]();
    expect([await result, await bench.rowsOf(first)]).toEqual([{ refusal: 'unavailable' }, []]);
  });
});
