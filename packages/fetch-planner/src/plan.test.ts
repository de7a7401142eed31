import fc from 'fast-check';
import { planReads } from './plan.js';

const MIB = 1024 * 1024;
const policy = { coldBeforeMs: 1000, blockBytes: 1000, maxColdReadBytes: 16 * MIB };
const span = (committedAtMs, byteOffset, byteSize, objectSize = 2500, objectKey = 'a') => ({
  objectKey,
  objectSize,
  byteOffset,
  byteSize,
  committedAtMs,
});
const shape = (reads) => reads.map(({ path, range }) => [path, range.start, range.end]);

it('reads recent spans as aligned blocks that stop at the object’s end', () => {
  const reads = planReads([span(2000, 10, 5), span(2000, 900, 100), span(2000, 2100, 5)], policy);
  expect(shape(reads)).toEqual([
    ['hot', 0, 1000],
    ['hot', 2000, 2500],
  ]);
});

it('reads a span that crosses a block boundary in one piece', () => {
  expect(shape(planReads([span(2000, 990, 20)], policy))).toEqual([['hot', 990, 1010]]);
});

it('calls an object cold only when it is strictly older than the threshold', () => {
  expect(planReads([span(1000, 0, 1)], policy)[0].path).toBe('hot');
  expect(planReads([span(999, 0, 1)], policy)[0].path).toBe('cold');
});

it('reads an old object from its lowest to its highest needed byte', () => {
  expect(shape(planReads([span(0, 2000, 10), span(0, 50, 10)], policy))).toEqual([['cold', 50, 2010]]);
});

it('takes along expected ranges that are near, and leaves those that are far', () => {
  const expected = [
    { start: 0, end: 100 },
    { start: 300, end: 400 },
    { start: 3 * MIB, end: 4 * MIB },
  ];
  expect(shape(planReads([span(0, 100, 100)], policy, () => ({ expected, held: [] })))).toEqual([
    ['cold', 0, 400],
  ]);
});

it('never reads across bytes that are already in memory', () => {
  const surroundings = () => ({ expected: [], held: [{ start: 100, end: 900 }] });
  expect(shape(planReads([span(0, 0, 100), span(0, 900, 100)], policy, surroundings))).toEqual([
    ['cold', 0, 100],
    ['cold', 900, 1000],
  ]);
});

it('puts every span, whole, in exactly one read of bounded size', () => {
  const anySpan = fc
    .tuple(
      fc.constantFrom('a', 'b'),
      fc.constantFrom(0, 2000),
      fc.nat(40 * MIB),
      fc.integer({ min: 1, max: 2 * MIB }),
    )
    .map(([key, time, offset, size]) => span(time, offset, size, 42 * MIB, key));
  fc.assert(
    fc.property(fc.array(anySpan), fc.array(anySpan), (spans, others) => {
      const expected = others.map((other) => ({
        start: other.byteOffset,
        end: other.byteOffset + other.byteSize,
      }));
      const reads = planReads(spans, { ...policy, blockBytes: 4 * MIB }, () => ({ expected, held: [] }));
      expect(reads.flatMap((read) => read.spans)).toHaveLength(spans.length);
      for (const { objectKey, range, spans: covered } of reads) {
        expect(range.end - range.start).toBeLessThanOrEqual(16 * MIB);
        for (const one of covered) {
          expect(one.objectKey).toBe(objectKey);
          expect(one.byteOffset >= range.start && one.byteOffset + one.byteSize <= range.end).toBe(true);
        }
      }
    }),
    { seed: 1 },
  );
});
