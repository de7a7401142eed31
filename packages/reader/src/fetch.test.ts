import { batchOf, MIB, rig } from './testing/rig.js';

const seen = (partitions) => partitions.map((partition) => partition.seen ?? partition.reason);
const kib = (letter) => batchOf([letter.repeat(1000)]);

describe('records', () => {
  it('get their offsets from a coalesced row, batch by batch', async () => {
    const { append, fetch } = rig();
    append(0, [batchOf(['a', 'b']), batchOf(['c'])]);
    append(0, [batchOf(['d']), batchOf(['e', 'f'])]);
    expect(seen(await fetch([0]))).toEqual(['0:a 1:b 2:c 3:d 4:e 5:f']);
    expect(seen(await fetch([5]))).toEqual(['4:e 5:f']);
  });

  it('keep exact offsets beyond 2^53', async () => {
    const { setLog, append, fetch } = rig();
    const start = 2n ** 53n + 1n;
    setLog(0, { logStartOffset: start, highWatermark: start });
    append(0, [batchOf(['a']), batchOf(['b'])]);
    expect(seen(await fetch([start + 1n]))).toEqual(['9007199254740994:b']);
  });

  it('of a lone batch are aligned to the end of its row', async () => {
    const { append, fetch } = rig();
    append(0, [batchOf(['a', 'b'])], { lastOffset: 4n });
    expect(seen(await fetch([0]))).toEqual(['3:a 4:b']);
  });

  it('take the commit time under LogAppendTime, with a new CRC, on every read', async () => {
    const { append, fetch, reader } = rig();
    const { committedAtMs } = append(0, [batchOf(['a']), batchOf(['b'])], { logAppendTime: true });
    for (const from of [reader.openSession(), reader.openSession()]) {
      const [{ decoded }] = await fetch([0], { from });
      expect(decoded.map(({ timestamp }) => Number(timestamp))).toEqual([committedAtMs, committedAtMs]);
    }
  });

  it('are views of one cached block, not copies', async () => {
    const { append, fetch, reader, store } = rig();
    append(0, [batchOf(['a'])]);
    const [[first], [second]] = [await fetch([0]), await fetch([0], { from: reader.openSession() })];
    expect(first.records[0].buffer).toBe(second.records[0].buffer);
    expect(store.reads).toHaveLength(1);
  });

  it('are hot or cold by their commit, whatever the producer’s clock says', async () => {
    const { append, fetch, telemetry, clock } = rig();
    append(0, [batchOf(['a'], { timestamp: 0n })]);
    await fetch([0]);
    expect(telemetry.sum('hedgerow.store.requests', { path: 'hot' })).toBe(1);
    append(0, [batchOf(['b'], { timestamp: 2n ** 50n })], { committedAtMs: clock.epochMs() - 61_000 });
    await clock.advance(200);
    await fetch([1]);
    expect(telemetry.sum('hedgerow.store.requests', { path: 'cold' })).toBe(1);
  });
});

describe('byte limits', () => {
  it('cut a row at a batch', async () => {
    const { append, fetch } = rig();
    append(0, [...'abcde'].map(kib));
    expect(seen(await fetch([0], { partitionMaxBytes: 2500 }))).toEqual(['0:aaa 1:bbb']);
    expect(seen(await fetch([2], { maxBytes: 2500 }))).toEqual(['2:ccc 3:ddd']);
  });

  it('let only the response’s first batch exceed them, and take partitions in turn', async () => {
    const { append, fetch } = rig();
    for (const partition of [0, 1])
      for (const letter of 'ab') append(partition, [batchOf([letter.repeat(2 * MIB)])]);
    const limits = { maxBytes: 1024, partitionMaxBytes: 1024 };
    expect(seen(await fetch([0, 0], limits))).toEqual(['0:aaa', '']);
    expect(seen(await fetch([1, 0], limits))).toEqual(['', '0:aaa']);
    expect(seen(await fetch([1, 1], limits))).toEqual(['1:bbb', '']);
  });

  it('are filled even when rows are tiny', async () => {
    const { append, fetch } = rig();
    for (let row = 0; row < 500; row++) append(0, [batchOf(['a'])]);
    expect((await fetch([0]))[0].decoded).toHaveLength(500);
  });

  it('give way to the cap on rows per partition', async () => {
    const { append, fetch } = rig({ maxRowsPerPartition: 2 });
    for (const letter of 'abc') append(0, [batchOf([letter])]);
    expect(seen(await fetch([0]))).toEqual(['0:a 1:b']);
  });

  it('are passed until a batch holds a record, across gaps and objects', async () => {
    const { setLog, append, fetch } = rig();
    setLog(0, { archived: true });
    for (const baseOffset of [10n, 20n, 30n]) append(0, [batchOf([], { baseOffset, lastOffsetDelta: 4 })]);
    append(0, [batchOf(['a'], { baseOffset: 50n })]);
    expect(seen(await fetch([3], { maxBytes: 1, partitionMaxBytes: 1 }))).toEqual(['50:a']);
  });
});

describe('what the index does not prove goes to the broker', () => {
  it.each([
    ['past the watermark', {}, 4, 'beyond_end'],
    ['below the log start', { logStartOffset: 2n }, 1, 'below_start'],
    ['from before a switch to diskless', { disklessStartOffset: 2n }, 1, 'below_start'],
    ['below the tiered start', { remoteLogStartOffset: 2n }, 1, 'below_start'],
    ['in mid-switch', { highWatermark: 0n }, 0, 'not_indexed'],
    ['at the end of an archive', { archived: true }, 3, 'beyond_end'],
    ['with no row for it', { highWatermark: 9n }, 5, 'store'],
  ])('an offset %s', async (_, log, offset, reason) => {
    const { setLog, append, fetch } = rig();
    append(0, [batchOf(['a', 'b', 'c'])]);
    setLog(0, log);
    expect(seen(await fetch([offset, 0]))).toEqual([reason, 'not_indexed']);
  });

  it('records that were deleted after their rows were listed', async () => {
    const { setLog, append, fetch, clock } = rig();
    append(0, [...'abc'].map(kib));
    await fetch([0], { maxBytes: 1 });
    setLog(0, { logStartOffset: 2n });
    await clock.advance(101);
    expect(seen(await fetch([1]))).toEqual(['below_start']);
  });

  it('everything while the index is down, without asking it each time', async () => {
    const { append, fetch, index, pass } = rig();
    append(0, [batchOf(['a'])]);
    index.down = true;
    for (let round = 0; round < 5; round++) expect(seen(await fetch([0]))).toEqual(['index']);
    expect(index.queries).toBe(1);
    index.down = false;
    await pass(1);
    expect(seen(await fetch([0]))).toEqual(['0:a']);
  });
});

describe('damage', () => {
  it('in any byte never reaches a client', async () => {
    const batches = [batchOf(['a']), batchOf(['b'])];
    const size = Buffer.concat(batches).length;
    for (let position = 0; position < size; position++) {
      const { append, fetch, objects } = rig();
      objects.get(append(0, batches).objectKey)[7 + position] ^= 0x10;
      const isBaseOffset = position % batches[0].length < 8; // Which is overwritten.
      expect([position, seen(await fetch([0]))]).toEqual([position, [isBaseOffset ? '0:a 1:b' : 'corrupt']]);
    }
  });

  it('to an archived batch’s offset is caught too', async () => {
    const { setLog, append, fetch, objects } = rig();
    setLog(0, { archived: true });
    objects.get(append(0, [batchOf(['a'])]).objectKey)[7 + 7] ^= 1;
    expect(seen(await fetch([0]))).toEqual(['corrupt']);
  });

  it('includes batches that do not span their row’s offsets', async () => {
    const { append, fetch } = rig();
    append(0, [batchOf(['a']), batchOf(['b'])], { lastOffset: 2n });
    expect(seen(await fetch([0]))).toEqual(['corrupt']);
  });

  it('in transit is dropped from the cache and read again', async () => {
    const { append, fetch, objects, store } = rig();
    const object = objects.get(append(0, [batchOf(['a'])]).objectKey);
    store.onRead = (read) => {
      object[70] ^= 1; // Flips on the first read, and back on the second.
      read.send();
    };
    expect(seen(await fetch([0]))).toEqual(['0:a']);
    expect(store.reads).toHaveLength(2);
  });

  it('ends its partition’s data and spares the rest', async () => {
    const { append, fetch, objects } = rig();
    const rows = [...'abc'].map((letter) => append(0, [batchOf([letter])]));
    append(1, [batchOf(['x'])]);
    objects.get(rows[1].objectKey)[70] ^= 1;
    expect(seen(await fetch([0, 0]))).toEqual(['0:a', '0:x']);
  });
});

describe('a missing object', () => {
  it('sends the reader back to the index, which may show that it was deleted', async () => {
    const { setLog, append, fetch, store } = rig();
    append(0, [batchOf(['a'])]);
    store.onRead = (read) => {
      setLog(0, { logStartOffset: 1n });
      read.fail('missing');
    };
    expect(seen(await fetch([0]))).toEqual(['below_start']);
  });

  it('is otherwise a store failure, and is left alone for a moment', async () => {
    const { append, fetch, objects, store, clock } = rig();
    const { objectKey } = append(0, [batchOf(['a'])]);
    const object = objects.get(objectKey);
    objects.delete(objectKey);
    for (let round = 0; round < 5; round++) expect(seen(await fetch([0]))).toEqual(['store']);
    expect(store.reads).toHaveLength(2);
    objects.set(objectKey, object);
    await clock.advance(500);
    expect(seen(await fetch([0]))).toEqual(['0:a']);
  });
});

it('lists only the aborted transactions that overlap the batches sent, in order', async () => {
  const { setLog, append, fetch } = rig();
  setLog(0, { archived: true });
  const range = (producerId, firstOffset, lastOffset) => ({ producerId, firstOffset, lastOffset });
  const batches = [0n, 1n, 2n, 3n, 4n, 5n].map((baseOffset) => batchOf(['a'.repeat(1000)], { baseOffset }));
  append(0, batches, {
    aborted: [range(7n, 3n, 4n), range(7n, 0n, 1n), range(8n, 1n, 5n), range(9n, 5n, 5n)],
  });
  const [{ aborted }] = await fetch([2], { maxBytes: 2500 });
  expect(aborted).toEqual([range(8n, 1n, 5n), range(7n, 3n, 4n)]);
});

it('ends a response at a gap that may have swallowed an abort marker', async () => {
  const { setLog, append, fetch } = rig();
  setLog(0, { archived: true });
  append(0, [batchOf(['a'])], { aborted: [{ producerId: 7n, firstOffset: 0n, lastOffset: 0n }] });
  append(0, [batchOf(['b'], { baseOffset: 500n })]);
  expect(await fetch([0])).toMatchObject([{ seen: '0:a' }]);
  expect(await fetch([1])).toMatchObject([{ seen: '500:b', aborted: [] }]);
});
