import { setImmediate as nextTurn } from 'node:timers/promises';
import { BulkRead, deferRead, hurryRead, wasPaused } from './bulk-read.js';
import { Turns } from './turns.js';

const KIB = 1024;

it('writes one large step in each turn, in order, and small ones at once', async () => {
  const [turns, written] = [new Turns(), []];
  for (const name of 'abc') void turns.waitFor(1024 * KIB).then(() => written.push(name));
  await turns.waitFor(100 * KIB);
  expect(written).toEqual(['a']);
  await nextTurn();
  expect(written).toEqual(['a', 'b']);
  await nextTurn();
  expect(written).toEqual(['a', 'b', 'c']);
});

it('pauses a large read until a later turn, and says so, but not a small one', async () => {
  const [turns, resume, { signal }] = [new Turns(), jest.fn(), new AbortController()];
  const large = new BulkRead(turns, resume, signal);
  expect([1, 2, 3].map(() => large.mayGoOn(256 * KIB))).toEqual([true, true, false]);
  expect([large.mayGoOn(KIB), wasPaused(signal)]).toEqual([false, true]);
  expect(new BulkRead(turns, resume).mayGoOn(200 * KIB)).toBe(true);
  expect(resume).not.toHaveBeenCalled();
  await nextTurn();
  expect([resume.mock.calls.length, large.mayGoOn(KIB)]).toEqual([1, true]);
  expect([wasPaused(signal), wasPaused(signal)]).toEqual([true, false]);
});

it('resumes the reads that someone waits for first, and deferred ones from the oldest on', async () => {
  const [turns, resumed] = [new Turns(256 * KIB), []];
  const [older, newer, hurried, needed] = [1, 2, 3, 4].map(() => new AbortController().signal);
  for (const [rank, signal] of [older, newer, hurried].entries()) deferRead(signal, rank);
  turns.take(256 * KIB, () => {});
  for (const [name, signal] of Object.entries({ hurried, newer, older, needed }))
    new BulkRead(turns, () => resumed.push(name), signal).mayGoOn(256 * KIB);
  hurryRead(hurried);
  for (let turn = 0; turn < 4; turn++) await nextTurn();
  expect(resumed).toEqual(['needed', 'hurried', 'older', 'newer']);
});
