import { setImmediate as nextTurn } from 'node:timers/promises';
import { BulkRead, turnToWrite } from './turns.js';

const KIB = 1024;

afterEach(async () => {
  for (let turn = 0; turn < 5; turn++) await nextTurn();
});

it('writes one large step in each turn, in order, and small ones at once', async () => {
  const written = [];
  for (const name of 'abc') void turnToWrite(1024 * KIB).then(() => written.push(name));
  await turnToWrite(100 * KIB);
  expect(written).toEqual(['a']);
  await nextTurn();
  expect(written).toEqual(['a', 'b']);
  await nextTurn();
  expect(written).toEqual(['a', 'b', 'c']);
});

it('pauses a large read until a later turn, and neither a small read nor a write', async () => {
  const resume = jest.fn();
  const large = new BulkRead(resume);
  expect([1, 2, 3].map(() => large.mayGoOn(256 * KIB))).toEqual([true, true, false]);
  expect(large.mayGoOn(KIB)).toBe(false);
  expect(new BulkRead(resume).mayGoOn(200 * KIB)).toBe(true);
  await turnToWrite(1024 * KIB);
  expect(resume).not.toHaveBeenCalled();
  await nextTurn();
  expect([resume.mock.calls.length, large.mayGoOn(KIB)]).toEqual([1, true]);
});
