import { crc32c, encodeBatch } from '@hedgerow/protocol';
import fc from 'fast-check';
import { checkedBatches, RowBuilder } from './row-builder.js';

/** A log with one batch for each offset, and its aborted transactions as a broker would index them. */
function logOf(steps) {
  const open = new Map<bigint, bigint>();
  const aborted: { producerId: bigint; firstOffset: bigint; lastOffset: bigint }[] = [];
  const batches = steps.map(({ producerId, action, size }, n) => {
    const options = { baseOffset: BigInt(n), producerId, transactional: true, timestamp: 1n };
    const firstOffset = open.get(producerId);
    if (action === 'send' || firstOffset === undefined) {
      open.set(producerId, firstOffset ?? BigInt(n));
      return encodeBatch([{ value: Buffer.alloc(size) }], options);
    }
    open.delete(producerId);
    if (action === 'abort') aborted.push({ producerId, firstOffset, lastOffset: BigInt(n) });
    const key = Buffer.of(0, 0, 0, action === 'abort' ? 0 : 1);
    return encodeBatch([{ key, value: Buffer.alloc(6) }], { ...options, control: true });
  });
  return { batches, aborted };
}

it('keeps every byte, and gives each row the aborted ranges that overlap it, however fetches are cut', () => {
  const step = fc.record({
    producerId: fc.bigInt(1n, 3n),
    action: fc.constantFrom('send', 'abort', 'commit'),
    size: fc.constantFrom(1, 1, 400_000, 1_100_000),
  });
  const property = fc.property(
    fc.array(step, { minLength: 10, maxLength: 25 }),
    fc.integer({ min: 1, max: 9 }),
    (steps, perFetch) => {
      const { batches, aborted } = logOf(steps);
      const overlapping = (from, to) =>
        aborted.filter((each) => each.lastOffset >= from && each.firstOffset <= to);
      const builder = new RowBuilder();
      for (let from = 0; from < batches.length; from += perFetch) {
        const cutShort = batches[from + perFetch]?.subarray(0, 30) ?? Buffer.alloc(0);
        const records = Buffer.concat([...batches.slice(from, from + perFetch), cutShort]);
        builder.add(records, checkedBatches(records), overlapping(from, from + perFetch + 2));
      }
      const { rows: runs, slices } = builder.seal(7, 0);
      const object = Buffer.concat([Buffer.alloc(7), ...slices]);
      expect(object.subarray(7).equals(Buffer.concat(batches))).toBe(true);
      expect(runs.map((run) => run.baseOffset)).toEqual([
        0n,
        ...runs.slice(0, -1).map((run) => run.lastOffset + 1n),
      ]);
      for (const run of runs) {
        const bytes = object.subarray(run.byteOffset, run.byteOffset + run.byteSize);
        expect(
          bytes.equals(Buffer.concat(batches.slice(Number(run.baseOffset), Number(run.lastOffset) + 1))),
        ).toBe(true);
        expect(run.verbatimCrc).toBe(crc32c(bytes));
        expect(run.byteSize <= 2 ** 20 || run.baseOffset === run.lastOffset).toBe(true);
        expect(run.aborted).toEqual(
          overlapping(run.baseOffset, run.lastOffset)
            .map((each) =>
              each.lastOffset > run.lastOffset ? { ...each, lastOffset: run.lastOffset } : each,
            )
            .sort((a, b) => Number(a.firstOffset - b.firstOffset)),
        );
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 60 });
});

it('refuses a damaged batch, and names its offset', () => {
  const batch = encodeBatch([{ value: 'abc' }], { baseOffset: 12n }).fill(9, 68, 69);
  expect(() => checkedBatches(batch)).toThrow('offset 12');
});
