import { KIB, MIB, times } from '../stats.js';

/** One object: adjacent runs of batches, each of one partition and each a row of the index. */
export type ObjectShape = readonly Readonly<{ partition: number; bytes: number }>[];

/** A topic repeats its cycle of objects, in a seeded order. */
export type Layout = Readonly<{ partitions: number; batchBytes: number; cycle: readonly ObjectShape[] }>;

/** A producer's default `batch.size`. */
const BATCH_BYTES = 16 * KIB;

/** As many objects as it takes to give every partition one run. */
function sweepOf(partitions: number, perObject: number, objectBytes: number): ObjectShape[] {
  return times(Math.ceil(partitions / perObject), (object) =>
    times(Math.min(perObject, partitions - object * perObject), (place) => ({
      partition: object * perObject + place,
      bytes: objectBytes / perObject,
    })),
  );
}

export function uniform(
  partitions: number,
  objectBytes: number,
  { perObject = partitions, batchBytes = BATCH_BYTES } = {},
): Layout {
  return { partitions, batchBytes, cycle: sweepOf(partitions, perObject, objectBytes) };
}

/** As Inkless writes a busy topic: full objects, with a row of 256 KiB for each of 32 partitions. */
export const BUSY_TOPIC: Layout = uniform(32, 8 * MIB);

/** 64 equally busy partitions, in objects of 1 to 8 MiB that each mix 16 to 64 of them. */
export const MIXED: Layout = {
  partitions: 64,
  batchBytes: BATCH_BYTES,
  cycle: [
    ...sweepOf(64, 16, MIB),
    ...sweepOf(64, 32, 2 * MIB),
    ...sweepOf(64, 16, 4 * MIB),
    ...sweepOf(64, 64, 4 * MIB),
    ...sweepOf(64, 64, 8 * MIB),
  ],
};

/** Partition 0 fills a default fetch from each object, so one fetch is one GET. Fifteen others have a batch. */
export const ONE_BUSY: Layout = {
  partitions: 16,
  batchBytes: BATCH_BYTES,
  cycle: [times(16, (partition) => ({ partition, bytes: partition === 0 ? MIB : BATCH_BYTES }))],
};
