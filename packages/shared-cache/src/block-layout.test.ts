import { randomBytes } from 'node:crypto';
import { freeUnsealed, layoutOf, seal, unseal } from './block-layout.js';

const block = randomBytes(40_000);
const [chunk] = layoutOf('prefix', 'store', {
  objectKey: 'a',
  range: { start: 0, end: block.length },
}).chunks;

it('frees a value that has its memory to itself', () => {
  const value = seal(chunk, block);
  freeUnsealed(unseal(chunk, value));
  expect(value.buffer.byteLength).toBe(0);
});

it('keeps the next reply, when two came in one read of the socket', () => {
  const read = Buffer.concat([seal(chunk, block), seal(chunk, block)]);
  const [first, second] = [read.subarray(0, read.length / 2), read.subarray(read.length / 2)];
  freeUnsealed(unseal(chunk, first));
  expect(block.equals(unseal(chunk, second))).toBe(true);
});
