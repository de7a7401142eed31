import { sleep } from '@hedgerow/runtime';
import { batchOf } from '../../../reader/src/testing/rig.js';
import { rig } from '../testing/fetch-rig.js';

const withRecords = () => ({ highWatermark: 99n, records: [batchOf(['a'.repeat(700)])] });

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
    const parts = rig();
    const { objectKey } = parts.append(1, [batchOf(['cold'])], { committedAtMs: 0 });
    parts.store.onRead = (read) =>
      read.key === objectKey ? parts.clock.after(60, () => read.send()) : read.send();
    parts.broker.fetched = withRecords;
    expect(await outcomesOfSecond(parts, wants, 60_000, 2)).toEqual(['empty', 'records']);
  });

  it('one that it leaves out of every other fetch', async () => {
    const { fetch, append, store, clock } = rig();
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
    const parts = rig();
    const { objectKey } = parts.append(1, [batchOf(['lost'])]);
    parts.store.onRead = (read) =>
      read.key === objectKey ? parts.clock.after(1000, () => read.fail('denied')) : read.send();
    parts.broker.fetched = withRecords;
    expect(await outcomesOfSecond(parts, { served: [0, 0] }, 2000, 2)).toEqual(['empty', 'records']);
  });

  it('from the broker, one that is damaged', async () => {
    const parts = rig();
    parts.objects.get(parts.append(1, [batchOf(['damaged'])]).objectKey)[71] ^= 1;
    parts.broker.fetched = withRecords;
    expect(await outcomesOfSecond(parts, { served: [0, 0] }, 60_000, 2)).toEqual(['records', 'records']);
  });

  it('each in its turn, when a response has room for one', async () => {
    const { fetch, append, clock } = rig();
    append(1, [batchOf(['second'])]);
    const outcomes = async () => (await fetch({ served: [0, 0] }, { maxBytes: 10 })).outcomes;
    expect(await outcomes()).toEqual(['records', 'empty']);
    await clock.advance(60_000);
    expect(await outcomes()).toEqual(['empty', 'records']);
  });
});

it('holds healthy partitions no longer than the fetch’s wait, and once, on account of a read that hangs', async () => {
  const { fetch, append, store, memory, clock } = rig();
  const { objectKey } = append(1, [batchOf(['cold'])], { committedAtMs: 0 });
  store.onRead = (read) => read.key === objectKey || read.send();
  const took = async () => (await fetch({ served: [0, 0] }, { maxWaitMs: 400 })).tookMs;
  expect(await took()).toBe(5);
  await clock.advance(3000);
  // Evicts all, the unfinished read too.
  for (const bytes of [0, memory.limitBytes]) memory.resize(bytes);
  expect([await took(), await took()]).toEqual([400, 5]);
});

it('gives a mixed fetch its turn at memory, when the queue for that is longer than its usual wait', async () => {
  const { fetch, memory, clock, broker } = rig();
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
  const outcomes = [];
  while (outcomes.length < 100 && outcomes.at(-1)?.[0] !== 'records')
    outcomes.push((await fetch({ served: [0], classic: [0] }, { maxWaitMs: 500 })).outcomes);
  expect([outcomes[0], outcomes.at(-1)]).toEqual([
    ['empty', 'records'],
    ['records', 'records'],
  ]);
  stop.abort();
});

it('carries one oversized batch at most in a mixed fetch, and comes to every partition', async () => {
  const { fetch, append, broker } = rig();
  append(1, [batchOf(['second'])]);
  broker.fetched = withRecords;
  const carried = [];
  for (const _ of [1, 2, 3])
    carried.push((await fetch({ served: [0, 0], classic: [0] }, { maxBytes: 10 })).outcomes);
  expect(carried.toSorted()).toEqual([
    ['empty', 'empty', 'records'],
    ['empty', 'records', 'empty'],
    ['records', 'empty', 'empty'],
  ]);
});
