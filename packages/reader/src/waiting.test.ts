import { settle } from '@hedgerow/testkit/fakes';
import { batchOf, rig } from './testing/rig.js';

const poll = { minBytes: 1, maxWaitMs: 500 };

function atTail(settings) {
  const parts = rig(settings);
  parts.append(0, [batchOf(['a'])]);
  return parts;
}

describe('a long poll', () => {
  it('ends empty at its time, leaving no timer once its session closes', async () => {
    const { start, pass, session, clock } = atTail();
    const pending = start([1], poll);
    await pass(499);
    expect(pending.result).toBeNull();
    await pass(1);
    expect(pending.result[0].seen).toBe('');
    session.close();
    expect(clock.pendingTimers).toBe(0);
  });

  it('is woken by a commit within one poll interval', async () => {
    const { start, pass, append } = atTail();
    const pending = start([1], poll);
    await pass(50);
    append(0, [batchOf(['b'])]);
    await pass(10);
    expect(pending.result[0].seen).toBe('1:b');
  });

  it('waits for its minimum of bytes', async () => {
    const { start, pass, append } = atTail();
    const pending = start([0], { ...poll, minBytes: 1000 });
    await pass(50);
    expect(pending.result).toBeNull();
    append(0, [batchOf(['b'.repeat(1000)])]);
    await pass(10);
    expect(pending.result[0].seen).toBe('0:a 1:bbb');
  });

  it('ends when it is told to, and when the index fails', async () => {
    const { start, pass, index, reader } = atTail();
    const stop = new AbortController();
    const [stopped, failed] = [
      start([1], { ...poll, stop: stop.signal }),
      start([1], { ...poll, from: reader.openSession() }),
    ];
    await pass(5);
    stop.abort();
    await pass(0);
    expect([stopped.result[0].seen, failed.result]).toEqual(['', null]);
    index.down = true;
    await pass(10);
    expect(failed.result).toEqual([{ reason: 'index' }]);
  });

  it('costs the store no more for a crowd than for one consumer, and the index no more queries', async () => {
    const cost = async (consumers) => {
      const { start, pass, append, index, store, reader } = atTail();
      const fetches = Array.from({ length: consumers }, () =>
        start([1], { ...poll, from: reader.openSession() }),
      );
      await pass(100);
      append(0, [batchOf(['b'])]);
      await pass(20);
      expect(new Set((await Promise.all(fetches.map(({ done }) => done))).map(([{ seen }]) => seen))).toEqual(
        new Set(['1:b']),
      );
      return [index.queries, store.reads.length];
    };
    const [queries, reads] = await cost(1);
    expect(await cost(500)).toEqual([queries, reads]);
  });

  it('answers a crowd a few at a time, so that other work passes in between', async () => {
    const { start, pass, append, clock, reader } = atTail();
    const fetches = Array.from({ length: 500 }, () => start([1], { ...poll, from: reader.openSession() }));
    await pass(100);
    append(0, [batchOf(['b'])]);
    const answered = [0];
    while (answered.at(-1) < 500) {
      await (answered.at(-1) > 0 ? settle() : clock.advance(1));
      answered.push(fetches.filter(({ result }) => result).length);
    }
    expect(new Set(answered).size).toBeGreaterThan(5);
  });
});

it('lets other work pass between two wide fetches', async () => {
  const { start, reader, setLog } = rig();
  const offsets = Array.from({ length: 1000 }, (_, partition) => setLog(partition).highWatermark);
  await start(offsets).done;
  const fetches = [1, 2, 3].map(() => start(offsets, { from: reader.openSession(), withinMs: 0 }));
  const answered = new Set();
  while (!answered.has(3))
    answered.add(await settle().then(() => fetches.filter(({ result }) => result).length));
  expect([...answered]).toContain(2);
});

describe('with one read stalled', () => {
  function straggling(settings) {
    const parts = atTail(settings);
    const { objectKey } = parts.append(1, [batchOf(['x'])]);
    parts.store.onRead = (read) => read.key === objectKey || read.send();
    return parts;
  }

  it('answers with the rest, and serves the straggler from the same read next time', async () => {
    const { start, fetch, pass, store } = straggling();
    const pending = start([0, 0], poll);
    await pass(5);
    expect(pending.result.map(({ seen }) => seen)).toEqual(['0:a', '']);
    store.openReads[0].send();
    expect((await fetch([1, 0]))[1].seen).toBe('0:x');
    expect(store.reads).toHaveLength(2);
  });

  it('lets it go on even when no coordinates are kept', async () => {
    const { start, pass, store, index } = straggling({ coordinateTtlMs: 0 });
    index.rows.get(1)[0].committedAtMs = 0;
    start([0, 0], poll);
    await pass(5);
    expect(store.openReads).toHaveLength(1);
  });

  it('waits for it when set to', async () => {
    const { start, pass, store } = straggling({ stragglerWaitMs: Number.POSITIVE_INFINITY });
    const pending = start([0, 0], poll);
    await pass(600);
    store.openReads[0].send();
    expect((await pending.done).map(({ seen }) => seen)).toEqual(['0:a', '0:x']);
  });
});

describe('a consumer that catches up', () => {
  function backlog() {
    const parts = rig();
    for (let row = 0; row < 300; row++) parts.append(0, [batchOf(['a'.repeat(1000)])], { committedAtMs: 0 });
    return parts;
  }

  it('is read ahead of, with each object read once and few index queries', async () => {
    const { fetch, pass, store, index, telemetry } = backlog();
    for (let offset = 0; offset < 300; offset += 2) {
      expect((await fetch([offset], { partitionMaxBytes: 2200 }))[0].seen).toBe(
        `${offset}:aaa ${offset + 1}:aaa`,
      );
      await pass(0);
    }
    expect(store.reads).toHaveLength(300);
    expect(telemetry.sum('hedgerow.ranges', { source: 'store' })).toBeLessThan(10);
    expect(index.queries).toBeLessThan(20);
  });

  describe('on more partitions than a response has room for', () => {
    const lengths = (partitions) => partitions.map(({ decoded }) => decoded.length);
    function wide(rowsByPartition) {
      const parts = rig();
      for (const [partition, rows] of rowsByPartition.entries()) {
        for (let row = 0; row < rows; row++)
          parts.append(partition, [batchOf(['a'.repeat(1000)])], { committedAtMs: 0 });
      }
      return { ...parts, rowBytes: parts.index.rows.get(0)[0].byteSize };
    }

    it('gets the same depth of each, and of busy ones what quiet ones leave', async () => {
      const { fetch, rowBytes } = wide([20, 1, 20, 1]);
      expect(lengths(await fetch([0, 0, 0, 0], { maxBytes: 10 * rowBytes }))).toEqual([4, 1, 4, 1]);
    });

    it('gets fewer partitions, each deeper, once they have been read ahead', async () => {
      const { fetch, rowBytes } = wide([20, 20, 20, 20]);
      const limits = { maxBytes: 4 * rowBytes, partitionMaxBytes: 4 * rowBytes };
      expect(lengths(await fetch([0, 0, 0, 0], limits))).toEqual([1, 1, 1, 1]);
      expect(lengths(await fetch([1, 1, 1, 1], limits))).toEqual([1, 1, 1, 1]);
      expect(lengths(await fetch([2, 2, 2, 2], limits))).toEqual([4, 0, 0, 0]);
    });

    it('is read ahead of on those that must wait their turn', async () => {
      const { fetch, pass, store, telemetry, rowBytes } = wide(Array(12).fill(3));
      const offsets = Array(12).fill(0);
      for (let round = 0; round < 18; round++) {
        const counts = lengths(await fetch(offsets, { maxBytes: 2 * rowBytes }));
        for (const [partition, count] of counts.entries()) offsets[partition] += count;
        await pass(0);
      }
      expect([offsets, store.reads.length]).toEqual([Array(12).fill(3), 36]);
      // Only the first two fetches, of two rows each, had to ask the store.
      expect(telemetry.sum('hedgerow.ranges', { source: 'store' })).toBe(4);
    });
  });

  it('is read ahead of from its first fetch, and no more once it has turned out to seek at random', async () => {
    const { fetch, store } = backlog();
    const readsFor = async (offset) =>
      -store.reads.length + ((await fetch([offset], { partitionMaxBytes: 1000 })) && store.reads.length);
    const reads = [];
    for (let seek = 0; seek < 5; seek++) reads.push(await readsFor((seek * 97) % 290));
    expect(reads).toEqual([8, 1, 1, 1, 1]);
  });

  it('is not read ahead of at first while most new consumers leave at once, and is again when they stay', async () => {
    const { fetch, store, reader } = backlog();
    const firstReadsOf = async (fetches) => {
      const [from, before] = [reader.openSession(), store.reads.length];
      await fetch([0], { from, partitionMaxBytes: 1000 });
      const reads = store.reads.length - before;
      for (let offset = 1; offset < fetches; offset++)
        await fetch([offset], { from, partitionMaxBytes: 1000 });
      from.close();
      return reads;
    };
    const reads = [];
    for (const fetches of [1, 1, 1, 10, 10]) reads.push(await firstReadsOf(fetches));
    expect(reads).toEqual([8, 8, 1, 1, 8]);
  });

  it('gives its memory back once it has been idle', async () => {
    const { fetch, pass, clock, memory } = backlog();
    for (let offset = 0; offset < 10; offset++) await fetch([offset], { partitionMaxBytes: 1000 });
    await pass(0);
    expect(memory.usedBytes).toBeGreaterThan(0);
    await clock.advance(10_000);
    expect([memory.usedBytes, clock.pendingTimers]).toEqual([0, 0]);
  });
});
