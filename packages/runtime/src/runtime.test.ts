import { ManualClock, settle } from '@hedgerow/testkit/fakes';
import { freeBytes, MemoryBudget, sleep, throttled, withDeadline } from './index.js';

const never = () => new AbortController().signal;

it('frees a whole buffer with its views, and never one that is only a view', () => {
  const whole = Buffer.alloc(100_000);
  const view = whole.subarray(1);
  freeBytes(view);
  expect(whole).toHaveLength(100_000);
  freeBytes(whole);
  expect([whole.length, view.length]).toEqual([0, 0]);
});

describe('the memory budget', () => {
  it('serves waiters in order, and lets nobody overtake them', async () => {
    const budget = new MemoryBudget(100);
    const granted = [];
    budget.tryReserve(90);
    for (const bytes of [80, 5]) budget.reserve(bytes, never()).then(() => granted.push(bytes));
    await settle();
    expect([granted, budget.tryReserve(1)]).toEqual([[], false]);
    budget.release(90);
    await settle();
    expect([granted, budget.usedBytes]).toEqual([[80, 5], 85]);
  });

  it('moves on when the first waiter gives up, and refuses what can never fit', async () => {
    const budget = new MemoryBudget(100);
    const first = new AbortController();
    budget.tryReserve(90);
    const waits = Promise.allSettled(
      [80, 5, 101].map((bytes) => budget.reserve(bytes, bytes === 80 ? first.signal : never())),
    );
    first.abort();
    expect((await waits).map(({ status }) => status)).toEqual(['rejected', 'fulfilled', 'rejected']);
  });

  it('refuses a waiter that no longer fits once it is made smaller', async () => {
    const budget = new MemoryBudget(100);
    budget.tryReserve(30);
    const waiting = budget.reserve(80, never());
    budget.resize(50);
    await expect(waiting).rejects.toThrow(RangeError);
    expect(budget.tryReserve(1)).toBe(true);
  });

  it('reclaims when it is made smaller', () => {
    const budget = new MemoryBudget(100);
    budget.addReclaimer((bytes) => budget.release(bytes));
    budget.tryReserve(90);
    budget.resize(60);
    expect(budget.usedBytes).toBe(60);
  });
});

it('ends work at its deadline, and leaves no timer', async () => {
  const clock = new ManualClock();
  const late = withDeadline(clock, 50, 'The nap', (signal) => sleep(clock, 500, signal)).catch(
    ({ message }) => message,
  );
  await clock.advance(50);
  expect([await late, clock.pendingTimers]).toEqual(['The nap did not finish within 50 ms', 0]);
});

it('throttles a log, and counts what it left out', async () => {
  const clock = new ManualClock();
  const lines = [];
  const log = throttled(clock, (fields) => lines.push(fields));
  for (const n of [1, 2, 3]) log({ n });
  await clock.advance(5000);
  log({ n: 4 });
  expect(lines).toEqual([{ n: 1 }, { n: 4, suppressed: 2 }]);
});
