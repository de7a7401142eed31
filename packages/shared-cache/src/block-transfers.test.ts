import { MemoryBudget } from '@hedgerow/runtime';
import { CHUNK_BYTES, layoutOf } from './block-layout.js';
import { BlockTransfers } from './block-transfers.js';

const block = Buffer.alloc(2 * CHUNK_BYTES, 7);
const layout = layoutOf('prefix', 'store', { objectKey: 'a', range: { start: 0, end: block.length } });
const write = (set) => new BlockTransfers(2 ** 24, new MemoryBudget(2 ** 24)).write({ set }, layout, block);

it('frees each chunk once Redis has it, and leaves the block alone', async () => {
  const sent = [];
  const outcome = await write(async (_chunk, value) => {
    await null;
    sent.push({ value, length: value.length });
  });
  expect(outcome).toBe('stored');
  expect(sent.map(({ value, length }) => [length > CHUNK_BYTES, value.length])).toEqual([
    [true, 0],
    [true, 0],
  ]);
  expect(block).toHaveLength(2 * CHUNK_BYTES);
});

it('does not free a chunk whose write failed, since a socket may still hold it', async () => {
  const set = jest.fn().mockRejectedValue(new Error('Timed out'));
  await expect(write(set)).rejects.toThrow('Timed out');
  expect(set.mock.calls[0][1].length).toBeGreaterThan(CHUNK_BYTES);
});
