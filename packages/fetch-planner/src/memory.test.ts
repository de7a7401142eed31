import { settle } from '@hedgerow/testkit/fakes';
import { KIB, MIB, NEVER, rig, unhedged } from './testing/rig.js';

function answering(settings) {
  const parts = rig({ ...unhedged, ...settings });
  parts.store.onRead = (attempt) => attempt.send();
  const touch = async (...args) => (await parts.read(parts.span(...args))).lease.release();
  const keys = () => parts.store.reads.map(({ key }) => key).join('');
  return { ...parts, touch, keys };
}

describe('the hot cache', () => {
  it.each([{ cacheMaxBytes: 25 * KIB }, { cacheMaxCount: 2 }])(
    'evicts the least recently used past %j',
    async (hot) => {
      const { touch, keys } = answering({ hot });
      for (const key of 'abacab') await touch('hot', key, 0, 10 * KIB);
      expect(keys()).toBe('abcb');
    },
  );

  it.each([
    [{ lifespanMs: 10_000 }, 'aa'],
    [{ maxIdleMs: 10_000 }, 'a'],
    [{ maxIdleMs: 4000 }, 'aaa'],
  ])('expires blocks by %j', async (hot, expected) => {
    const { clock, touch, keys } = answering({ hot });
    for (let round = 0; round < 3; round++) {
      await touch('hot', 'a');
      await clock.advance(6000);
    }
    expect(keys()).toBe(expected);
  });

  it('is bypassed by cold reads', async () => {
    const { touch, keys, memory } = answering();
    for (const key of 'aa') await touch('cold', key);
    expect([keys(), memory.usedBytes]).toEqual(['aa', 0]);
  });

  it('takes old objects too when the cold path is off', async () => {
    const { touch, keys } = answering({ cold: { concurrency: 0 } });
    for (const key of 'aa') await touch('cold', key);
    expect(keys()).toBe('a');
  });

  it('gives way to a frame that needs the memory', async () => {
    const { touch, memory } = answering({ memoryBytes: MIB });
    for (const key of 'abcd') await touch('hot', key, 0, 200 * KIB);
    expect(memory.tryReserve(900 * KIB)).toBe(true);
  });

  it('reads a discarded block again, while its other holders keep their bytes', async () => {
    const { read, span, touch, keys } = answering();
    const wanted = span('hot', 'a');
    const [first, second] = [await read(wanted), await read(wanted)];
    first.lease.discard(wanted);
    first.lease.release();
    await touch('hot', 'a');
    expect([keys(), second.bytes.length]).toEqual(['aa', 100]);
  });
});

describe('when memory is short', () => {
  it('leases only a prefix to a fetch that asks for too much', async () => {
    const { planner, span } = answering({ memoryBytes: MIB });
    const spans = [...'abcdef'].map((key) => span('hot', key, 0, 100 * KIB));
    const lease = await planner.openConsumer().read(spans, NEVER);
    expect(spans.map((one) => lease.holding(one) !== undefined)).toEqual([
      true,
      true,
      false,
      false,
      false,
      false,
    ]);
  });

  it('makes a fetch wait, holding nothing, until another lets go', async () => {
    const { read, span, keys, memory } = answering({ memoryBytes: MIB });
    const holder = await read(span('hot', 'a', 0, 600 * KIB));
    const waiting = read(span('hot', 'b', 0, 600 * KIB));
    await settle();
    expect([keys(), memory.waiting]).toEqual(['a', 1]);
    holder.lease.release();
    expect((await waiting).bytes).toHaveLength(600 * KIB);
  });
});

describe('the cold lane', () => {
  it('takes consumers in turn', async () => {
    const { planner, span, keys } = answering({ cold: { concurrency: 1 } });
    const ask = (names) =>
      planner.openConsumer().read(
        [...names].map((key) => span('cold', key)),
        NEVER,
      );
    await Promise.all([ask('abcd'), ask('XY')]);
    await settle();
    expect(keys()).toBe('abXcYd');
  });

  it('makes fetches wait when its queue is full, and fails none', async () => {
    const { planner, store, span, read, telemetry } = rig({ ...unhedged, cold: { concurrency: 1 } });
    const many = Array.from({ length: 500 }, (_, key) => span('cold', `${key}`));
    const lease = await planner.openConsumer().read(many, NEVER);
    const late = await read(span('cold', 'late'));
    expect(many.filter((one) => lease.holding(one))).toHaveLength(101);
    expect(telemetry.sum('hedgerow.fetch.deferred', { cause: 'queue' })).toBe(1);
    store.onRead = (attempt) => attempt.send();
    store.reads[0].send();
    await settle();
    expect(late.bytes).toHaveLength(100);
  });

  it('does not hold up the hot path', async () => {
    const { store, span, read } = rig({ ...unhedged, cold: { concurrency: 1 } });
    for (const key of 'ab') await read(span('cold', key));
    await read(span('hot', 'c'));
    expect(store.reads.map(({ key }) => key)).toEqual(['a', 'c']);
  });
});

describe('a shared tier', () => {
  const tier = (found) => ({
    lookup: jest.fn(async () => found),
    free: (parts) => parts.map((part) => part.fill(0)),
    publish: jest.fn(),
    abandon: jest.fn(),
    discard: jest.fn(),
  });

  it('answers a hot miss without a GET', async () => {
    const { read, span, keys } = answering({ sharedTier: tier([Buffer.alloc(60, 1), Buffer.alloc(40, 1)]) });
    expect((await read(span('hot', 'a'))).bytes).toEqual(Buffer.alloc(100, 1));
    expect(keys()).toBe('');
  });

  it('is given hot blocks and never cold ones', async () => {
    const sharedTier = tier(null);
    const { touch } = answering({ sharedTier });
    await touch('hot', 'a');
    await touch('cold', 'b');
    expect(sharedTier.publish.mock.calls.map(([block]) => block.objectKey)).toEqual(['a']);
    expect(sharedTier.lookup).toHaveBeenCalledTimes(1);
  });

  it('is passed over for an object that came damaged', async () => {
    const sharedTier = tier([Buffer.alloc(100)]);
    const { read, span, touch, keys } = answering({ sharedTier });
    const wanted = span('hot', 'a');
    (await read(wanted)).lease.discard(wanted);
    await touch('hot', 'a');
    expect([keys(), sharedTier.discard.mock.calls.length]).toEqual(['a', 1]);
  });
});
