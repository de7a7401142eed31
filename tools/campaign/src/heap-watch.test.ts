import { trendOf } from './heap-watch.js';

const MIB = 2 ** 20;
const sampled = (mebibytesAt) => Array.from({ length: 120 }, (_, index) => mebibytesAt(index) * MIB);

it('calls a heap flat that grows while it warms up, and jumps now and then', () => {
  const samples = sampled((index) => 20 + Math.min(index, 25) + (index % 7 === 0 ? 15 : 0));
  expect(trendOf(samples)).toMatchObject({ growthBytes: 0, isFlat: true });
});

it('notices a leak of 6 MiB over the run', () => {
  expect(trendOf(sampled((index) => 20 + index / 20))).toMatchObject({ growthBytes: 3 * MIB, isFlat: false });
});

it('does not call a heap flat that it never saw', () => {
  expect(trendOf([]).isFlat).toBe(false);
});
