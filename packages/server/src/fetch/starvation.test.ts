import { sleep } from '@hedgerow/runtime';
import { eventually } from '@hedgerow/testkit/services';
import { batchOf } from '../../../reader/src/testing/rig.js';
import { rig } from '../testing/rig.js';

const withRecords = () => ({ highWatermark: 99n, records: [batchOf(['a'.repeat(700)])] });

afterEach(() => jest.restoreAllMocks());

/** What partition 1 gets in each fetch, while the other partitions always have records at hand. */
async function outcomesOfSecond({ fetch, clock }, wants, pauseMs, count) {
  const outcomes = [];
  while (outcomes.length < count) {
    outcomes.push((await fetch(wants, { maxWaitMs: 500 })).outcomes[1]);
    await clock.advance(pauseMs);
  }
  return outcomes;
}

describe('beside partitions that always have records, a slow consumer still gets', () => {
  it.each([
    ['served', { served: [0, 0] }],
    ['mixed', { served: [2, 0], classic: [0] }],
  ])('one whose straggling read was let go before its next %s fetch', async (_, wants) => {
    const parts = await rig();
    const { objectKey } = parts.append(1, [batchOf(['cold'])], { committedAtMs: 0 });
    parts.store.onRead = (read) =>
      read.key === objectKey ? parts.clock.after(60, () => read.send()) : read.send();
    parts.broker.fetched = withRecords;
    expect(await outcomesOfSecond(parts, wants, 60_000, 2)).toEqual(['empty', 'records']);
  });

  it('one that it leaves out of every other fetch', async () => {
    const { fetch, append, store, clock } = await rig();
    const { objectKey } = append(1, [batchOf(['cold'])], { committedAtMs: 0 });
    store.onRead = (read) => (read.key === objectKey ? clock.after(60, () => read.send()) : read.send());
    const outcomes = [];
    for (const offsets of [[0, 0], [0], [0, 0]]) {
      outcomes.push((await fetch({ served: offsets }, { maxWaitMs: 500 })).outcomes[1]);
      await clock.advance(60_000);
    }
    expect(outcomes).toEqual(['empty', undefined, 'records']);
  });

  it('from the broker, one whose read failed after the fetch had been answered', async () => {
    const parts = await rig();
    const { objectKey } = parts.append(1, [batchOf(['lost'])]);
    parts.store.onRead = (read) =>
      read.key === objectKey ? parts.clock.after(1000, () => read.fail('denied')) : read.send();
    parts.broker.fetched = withRecords;
    expect(await outcomesOfSecond(parts, { served: [0, 0] }, 2000, 2)).toEqual(['empty', 'records']);
  });

  it('from the broker, one that is damaged', async () => {
    const parts = await rig();
    parts.objects.get(parts.append(1, [batchOf(['damaged'])]).objectKey)[71] ^= 1;
    parts.broker.fetched = withRecords;
    expect(await outcomesOfSecond(parts, { served: [0, 0] }, 60_000, 3)).toEqual([
      'empty',
      'empty',
      'records',
    ]);
  });

  it('each in its turn, when a response has room for one', async () => {
    const { fetch, append, clock } = await rig();
    append(1, [batchOf(['second'])]);
    const outcomes = async () => (await fetch({ served: [0, 0] }, { maxBytes: 10 })).outcomes;
    expect(await outcomes()).toEqual(['records', 'empty']);
    await clock.advance(60_000);
    expect(await outcomes()).toEqual(['empty', 'records']);
  });
});

it('holds healthy partitions for one second at first, on account of a read that hangs', async () => {
  const { fetch, startFetch, ticking, append, store, clock, memory } = await rig();
  const { objectKey } = append(1, [batchOf(['cold'])], { committedAtMs: 0 });
  store.onRead = (read) => read.key === objectKey || read.send();
  await fetch({ served: [0, 0] });
  // Evicts all, the unfinished read too.
  const { limitBytes } = memory;
  for (const bytes of [0, limitBytes]) memory.resize(bytes);
  const pending = startFetch({ served: [0, 0] });
  await eventually(() => store.openReads.length === 1);
  await clock.advance(1000);
  expect((await pending).outcomes).toEqual(['records', 'empty']);
  // The same read is still under way, so nothing is owed again.
  const startedAt = clock.now();
  await ticking(startFetch({ served: [0, 0] }));
  expect(store.reads.filter(({ key }) => key === objectKey)).toHaveLength(2);
  expect(clock.now() - startedAt).toBeLessThan(1000);
});

it('gives a mixed fetch its turn at memory, when the queue for that is longer than its usual wait', async () => {
  const { fetch, memory, clock, broker } = await rig();
  broker.fetched = withRecords;
  const stop = new AbortController();
  const takeTurns = async () => {
    for (;;) {
      await memory.reserve(memory.limitBytes, stop.signal);
      await sleep(clock, 50);
      memory.release(memory.limitBytes);
    }
  };
  for (const _ of [1, 2]) takeTurns().catch(() => {});
  const outcomes = async () => (await fetch({ served: [0], classic: [0] }, { maxWaitMs: 500 })).outcomes;
  expect([await outcomes(), await outcomes()]).toEqual([
    ['empty', 'records'],
    ['records', 'records'],
  ]);
  stop.abort();
});

it('reads again, rather than report a failure that is long past', async () => {
  const { fetch, append, store, clock } = await rig();
  const { objectKey } = append(1, [batchOf(['late'])]);
  store.onRead = (read) =>
    read.key === objectKey ? clock.after(1000, () => read.fail('denied')) : read.send();
  await fetch({ served: [0, 0] });
  await clock.advance(60_000);
  store.onRead = (read) => read.send();
  expect((await fetch({ served: [2, 0] }, { maxWaitMs: 400 })).outcomes).toEqual(['empty', 'records']);
});

it('carries one oversized batch at most in a mixed fetch, and comes to every partition', async () => {
  const { fetch, append, broker } = await rig();
  append(1, [batchOf(['second'])]);
  broker.fetched = withRecords;
  const random = jest.spyOn(Math, 'random');
  const carried = [];
  for (const lot of [0.9, 0.9, 0.1]) {
    random.mockReturnValue(lot);
    carried.push((await fetch({ served: [0, 0], classic: [0] }, { maxBytes: 10 })).outcomes);
  }
  expect(carried).toEqual([
    ['records', 'empty', 'empty'],
    ['empty', 'records', 'empty'],
    ['empty', 'empty', 'records'],
  ]);
});
