import type { Bucket } from '../bucket/bucket.js';
import type { Evidence } from './evidence.js';
import type { RowHeap } from './row-heap.js';

/** What the steps of one recovery share. */
export type Workshop = Readonly<{
  bucket: Bucket;
  evidence: Evidence;
  /** Every row that may belong to an archive, and those that do. */
  found: RowHeap;
  kept: RowHeap;
  /** Objects with bytes that no row needs. */
  wasteful: Set<string>;
  /** Objects from 0.1.0 were left out. They may hold the start of any log that nothing else shows. */
  hasUndescribed: boolean;
  /** The last entry that is known to be lost, or 0. */
  lastLostEntry: number;
}>;
