import { BulkRead } from '@hedgerow/runtime';
import { patternBytes, settle } from '@hedgerow/testkit/fakes';
import { fixed, rig, unhedged } from './testing/rig.js';

const content = (key = 'a') => patternBytes(key, { start: 0, end: 100 });

describe.each(['hot', 'cold'])('on the %s path', (path) => {
  it('delivers with no hedge when both thresholds are off', async () => {
    const { clock, store, span, read, hedges } = rig(unhedged);
    const result = await read(span(path, 'a'));
    await clock.advance(3000);
    store.reads[0].send();
    expect(result.bytes).toEqual(content());
    expect([store.reads.length, hedges()]).toEqual([1, 0]);
  });

  it('does not hedge a fast primary', async () => {
    const { clock, store, span, read, hedges } = rig(fixed(50, 100));
    await read(span(path, 'a'));
    await clock.advance(49);
    store.reads[0].send();
    await clock.advance(1000);
    expect([store.reads.length, hedges()]).toEqual([1, 0]);
  });

  it('hedges a stalled primary at the total threshold, and cancels the loser', async () => {
    const { clock, store, span, read, hedges } = rig(fixed(0, 100));
    const result = await read(span(path, 'a'));
    await clock.advance(99);
    expect(store.reads).toHaveLength(1);
    await clock.advance(1);
    store.reads[1].send();
    expect(result.bytes).toEqual(content());
    expect(store.reads[0].signal.aborted).toBe(true);
    expect(hedges({ path, trigger: 'total_time', outcome: 'won' })).toBe(1);
  });

  it('hedges once when no first byte comes, and does not count the total threshold', async () => {
    const { clock, store, span, read, hedges } = rig(fixed(50, 100));
    await read(span(path, 'a'));
    await clock.advance(500);
    store.reads[1].send();
    expect(store.reads).toHaveLength(2);
    expect([hedges({ trigger: 'first_byte', outcome: 'won' }), hedges()]).toEqual([1, 1]);
  });

  it('does not hedge on first-byte time once a byte has come', async () => {
    const { clock, store, span, read } = rig(fixed(50, 0));
    await read(span(path, 'a'));
    store.reads[0].send(1);
    await clock.advance(1000);
    expect(store.reads).toHaveLength(1);
  });

  it('asks only for the missing bytes, and never overwrites bytes that a caller may have patched', async () => {
    const { clock, store, span, read } = rig(fixed(50, 100));
    const wanted = span(path, 'a');
    const result = await read(wanted);
    store.reads[0].send(40);
    await clock.advance(100);
    expect(store.reads[1].range).toEqual({ start: 40, end: 100 });
    store.reads[1].send(20);
    result.lease.holding(wanted).buffer[45] = 255;
    store.reads[0].send();
    expect(result.bytes).toEqual(content().fill(255, 45, 46));
  });

  it('counts a hedge that finds no slot, and lets the primary answer', async () => {
    const { clock, store, span, read, hedges } = rig({ ...fixed(50, 0), [path]: { concurrency: 2 } });
    await read(span(path, 'a'));
    const second = await read(span(path, 'b'));
    await clock.advance(60);
    expect(store.reads.map(({ key }) => key)).toEqual(['a', 'b', 'a']);
    store.reads[1].send();
    expect(second.bytes).toEqual(content('b'));
    expect([hedges({ outcome: 'no_slot' }), hedges({ outcome: 'won' })]).toEqual([1, 0]);
  });

  it('surfaces the error of a primary that fails at once, and does not cache it', async () => {
    const { store, span, read } = rig(fixed(50, 100));
    const result = await read(span(path, 'a'));
    store.reads[0].fail('denied');
    await settle();
    expect(result.error.kind).toBe('denied');
    expect((await read(span(path, 'a'))).error).toBeNull();
    expect(store.reads).toHaveLength(2);
  });

  it('fails with no win when both fail', async () => {
    const { clock, store, span, read, hedges } = rig(fixed(50, 0));
    const result = await read(span(path, 'a'));
    await clock.advance(50);
    store.reads[0].fail('missing');
    store.reads[1].fail();
    await settle();
    expect(result.error.kind).toBe('missing');
    expect([hedges({ outcome: 'failed' }), hedges({ outcome: 'won' })]).toEqual([1, 0]);
  });

  it.each([0, 1])('succeeds when only attempt %d fails', async (failing) => {
    const { clock, store, span, read } = rig(fixed(50, 0));
    const result = await read(span(path, 'a'));
    await clock.advance(50);
    store.reads[failing].fail();
    await settle();
    store.reads[1 - failing].send();
    expect(result.bytes).toEqual(content());
  });

  it('gives many callers one read and one hedge, which outlive the caller who began them', async () => {
    const { clock, store, span, read } = rig(fixed(50, 100));
    const [first, ...others] = await Promise.all(Array.from({ length: 5 }, () => read(span(path, 'a'))));
    first.lease.release();
    await clock.advance(1000);
    store.reads[1].send();
    expect(store.reads).toHaveLength(2);
    for (const other of others) expect(other.bytes).toEqual(content());
  });

  it('starts its timers after the queue, and sends the hedge past the queue', async () => {
    const { clock, store, span, read } = rig({ ...fixed(50, 0), [path]: { concurrency: 1 } });
    for (const key of ['a', 'b', 'c']) await read(span(path, key));
    store.reads[0].send(1);
    await clock.advance(500);
    store.reads[0].send();
    await clock.advance(49);
    expect(store.reads.map(({ key }) => key)).toEqual(['a', 'b']);
    await clock.advance(1);
    expect(store.reads.map(({ key }) => key)).toEqual(['a', 'b', 'b']);
  });

  it('fails at its deadline even while bytes trickle in', async () => {
    const { clock, store, span, read } = rig({ ...unhedged, readTimeoutMs: 1000 });
    const result = await read(span(path, 'a'));
    store.reads[0].send(1);
    await clock.advance(1000);
    expect(result.error.message).toMatch(/within 1000 ms/);
    expect(store.openReads).toEqual([]);
  });
});

it('caches what a hedge brought on the hot path', async () => {
  const { clock, store, span, read } = rig(fixed(50, 0));
  const first = await read(span('hot', 'a'));
  await clock.advance(50);
  store.reads[1].send();
  first.lease.release();
  expect((await read(span('hot', 'a'))).bytes).toEqual(content());
  expect(store.reads).toHaveLength(2);
});

describe('under the cold rate limit', () => {
  const secondReadWaiting = async () => {
    const parts = rig({ ...fixed(0, 100), cold: { requestsPerSecond: 1 } });
    await parts.read(parts.span('cold', 'a'));
    parts.store.reads[0].send();
    await parts.read(parts.span('cold', 'b'));
    await parts.clock.advance(1000);
    return parts;
  };

  it('does not count the wait for a token against the threshold, and records it', async () => {
    const { store, hedges, telemetry } = await secondReadWaiting();
    store.reads[1].send();
    expect([store.reads.length, hedges()]).toEqual([2, 0]);
    expect(telemetry.sum('hedgerow.lane.rate_limit.duration')).toBe(1);
  });

  it('hedges a slow read after its token, without another token', async () => {
    const { clock, store, hedges } = await secondReadWaiting();
    await clock.advance(100);
    store.reads[2].send();
    expect(hedges({ outcome: 'won' })).toBe(1);
  });
});

describe('retries', () => {
  it('resume from the first missing byte', async () => {
    const { clock, store, span, read } = rig({ ...unhedged, retryBudgetPercent: 10 });
    const result = await read(span('hot', 'a'));
    store.reads[0].send(30);
    store.reads[0].fail();
    await clock.advance(10);
    expect(store.reads[1].range.start).toBe(30);
    store.reads[1].send();
    expect(result.bytes).toEqual(content());
  });

  it('stay within their budget when the store only says 503', async () => {
    const { clock, store, span, read } = rig({ retryBudgetPercent: 10 });
    store.onRead = (attempt) => attempt.fail('throttled');
    for (let key = 0; key < 200; key++) {
      await read(span('hot', `${key}`));
      await clock.advance(700);
    }
    expect(store.reads.length).toBeGreaterThan(220);
    expect(store.reads.length).toBeLessThanOrEqual(200 + 20 + 20);
  });

  it('are not made for a missing object', async () => {
    const { clock, store, span, read } = rig({ retryBudgetPercent: 10 });
    store.onRead = (attempt) => attempt.fail('missing');
    await read(span('hot', 'a'));
    await clock.advance(1000);
    expect(store.reads).toHaveLength(1);
  });
});

describe('an object that was just committed', () => {
  const adaptive = { fixed: null, budgetPercent: 5, newObjectsPerSecond: 10 };
  function startingNew(hedge = adaptive) {
    const parts = rig({ hedge });
    const readNew = (key, ageMs = 0) =>
      parts.read({ ...parts.span('hot', key), committedAtMs: parts.clock.epochMs() - ageMs });
    return { ...parts, readNew };
  }

  it('is hedged at once, and only once', async () => {
    const { clock, store, readNew, hedges } = startingNew();
    const result = await readNew('a');
    expect(store.reads).toHaveLength(2);
    await clock.advance(1000);
    store.reads[1].send();
    expect(result.bytes).toEqual(content());
    expect(store.reads.map(({ signal }) => signal.aborted)).toEqual([true, false]);
    expect([hedges({ trigger: 'new_object', outcome: 'won' }), hedges()]).toEqual([1, 1]);
  });

  it('costs at most ten more GETs in any second, and leaves the budget to slow reads', async () => {
    const { clock, store, readNew, hedges } = startingNew();
    store.onRead = (attempt) => attempt.send();
    for (let key = 0; key < 150; key++) {
      (await readNew(`${key}`)).lease.release();
      await clock.advance(20);
    }
    expect([hedges({ trigger: 'new_object' }), store.reads.length]).toEqual([30, 180]);
    store.onRead = () => {};
    await readNew('slow', 10_000);
    await clock.advance(200);
    expect(store.openReads).toHaveLength(2);
  });

  it('does not teach the model that the store is as quick as the better of two requests', async () => {
    const { clock, store, readNew, telemetry } = startingNew();
    for (let key = 0; key < 40; key++) {
      await readNew(`${key}`);
      await clock.advance(8);
      store.openReads[key % 2].send();
      await clock.advance(200);
    }
    expect(telemetry.sum('hedgerow.hedge.threshold')).toBe(0.12);
  });

  it.each([
    ['a budget is set', { fixed: null, budgetPercent: 5 }, 0],
    ['the budget is 0', { ...adaptive, budgetPercent: 0 }, 0],
    ['a threshold is set', { ...adaptive, ...fixed(50, 0).hedge }, 0],
    ['it is a few seconds old', adaptive, 3000],
  ])('is not hedged at once when %s', async (_name, hedge, ageMs) => {
    const { store, readNew } = startingNew(hedge);
    await readNew('a', ageMs);
    expect(store.reads).toHaveLength(1);
  });

  it('is not hedged at once just after a 503', async () => {
    const { store, readNew } = startingNew();
    await readNew('a');
    store.reads[0].fail('throttled');
    await settle();
    await readNew('b');
    expect(store.reads).toHaveLength(3);
  });
});

describe('with no thresholds set', () => {
  /** Makes reads one after another, each answering after `latencyMs(index)`; hedges answer after 10 ms. */
  const drive = async ({ clock, store, span, read }, count, latencyMs) => {
    for (let index = 0; index < count; index++) {
      const delays = [latencyMs(index), 10];
      store.onRead = (attempt) =>
        attempt.signal.addEventListener('abort', clock.after(delays.shift(), attempt.send));
      const { lease } = await read(span('cold', `${store.reads.length}`));
      while (!lease.settled) await clock.advance(10);
      lease.release();
    }
  };
  const thresholdMs = ({ telemetry }) => telemetry.sum('hedgerow.hedge.threshold') * 1000;

  it('hedges sensibly before it has any samples', async () => {
    const { clock, store, span, read } = rig();
    await read(span('hot', 'a'));
    await clock.advance(60);
    expect(store.reads).toHaveLength(1);
    await clock.advance(100);
    expect(store.reads).toHaveLength(2);
  });

  it('settles on the store’s own tail, which the reads that it cancels do not drag down', async () => {
    const parts = rig();
    await drive(parts, 1000, (index) => (index % 50 === 7 ? 2000 : 10 + ((index * 37) % 40)));
    expect(thresholdMs(parts)).toBeGreaterThanOrEqual(48);
    expect(thresholdMs(parts)).toBeLessThanOrEqual(52);
    expect(parts.store.reads.length).toBeLessThanOrEqual(1050);
  });

  it('keeps to its budget in a brownout, and returns to normal after it', async () => {
    const parts = rig();
    await drive(parts, 100, () => 20);
    await drive(parts, 200, (index) => 100 + (index % 20));
    expect(parts.store.reads.length).toBeLessThanOrEqual(300 + 20 + 15);
    await parts.clock.advance(20_000);
    await drive(parts, 80, () => 20);
    expect(thresholdMs(parts)).toBe(20);
  });

  it('neither hedges nor times out a body for as long as it waits for its turn', async () => {
    const { clock, store, span, read } = rig({ attemptTimeoutMs: 1000 });
    await read(span('hot', 'a'));
    store.reads[0].send(60);
    const bulk = new BulkRead({ take: () => false }, () => {}, store.reads[0].signal);
    bulk.mayGoOn(2 ** 20);
    await clock.advance(2500);
    bulk.isWaiting = false;
    store.reads[0].send(10);
    await clock.advance(44);
    expect(store.reads.map(({ open }) => open)).toEqual([true]);
    await clock.advance(2);
    expect(store.reads).toHaveLength(2);
  });

  it('hedges a body that stays silent once its turn has come', async () => {
    const { clock, store, span, read } = rig();
    await read(span('hot', 'a'));
    store.reads[0].send(60);
    const bulk = new BulkRead({ take: () => false }, () => {}, store.reads[0].signal);
    bulk.mayGoOn(2 ** 20);
    await clock.advance(200);
    expect(store.reads).toHaveLength(1);
    bulk.isWaiting = false;
    await clock.advance(70); // The pause's end is seen at the next check, 25 ms on, and the stall counts from there.
    expect(store.reads).toHaveLength(2);
  });

  it('hedges a body once it has been silent for 45 ms, from its first missing byte', async () => {
    const { clock, store, span, read, hedges } = rig();
    await read(span('hot', 'a'));
    await clock.advance(5);
    store.reads[0].send(60);
    await clock.advance(44);
    expect(store.reads).toHaveLength(1);
    await clock.advance(1);
    expect(store.reads[1].range.start).toBe(60);
    store.reads[1].send();
    expect(hedges({ trigger: 'stalled_body', outcome: 'won' })).toBe(1);
  });

  it('holds hedges back for a while after a 503', async () => {
    const { clock, store, span, read } = rig();
    await read(span('hot', 'a'));
    await read(span('hot', 'b'));
    store.reads[0].fail('throttled');
    await clock.advance(900);
    expect(store.reads).toHaveLength(2);
    await clock.advance(200);
    expect(store.reads).toHaveLength(3);
  });
});
