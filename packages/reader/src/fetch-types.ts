import type { AbortedRange, PartitionId, PartitionLog } from '@hedgerow/control-plane';
import type { TraceSpan } from '@hedgerow/metrics';
import type { ForwardReason } from './locate.js';

/** A partition may appear once in a request. */
export type PartitionRequest = PartitionId & Readonly<{ offset: bigint; maxBytes: number }>;

export type FetchRequest = Readonly<{
  partitions: readonly PartitionRequest[];
  maxBytes: number;
  /** 0 never waits for new records. */
  minBytes: number;
  maxWaitMs: number;
  /** Answers by then. Unfinished reads go on, and serve a later call. */
  withinMs?: number;
  /** Aborting it makes the fetch answer now, with what it has. */
  stop?: AbortSignal;
  trace?: TraceSpan;
}>;

export type Forwarded = Readonly<{ served: false; reason: ForwardReason; log: PartitionLog | null }>;

export type Served = Readonly<{
  served: true;
  log: PartitionLog;
  /** Whole, verified record batches: views of the cache, to be read before `release`. */
  records: readonly Buffer[];
  aborted: readonly AbortedRange[];
}>;

export type FetchResult = Readonly<{
  /** In the order asked. */
  partitions: readonly (Served | Forwarded)[];
  bytes: number;
  /** Gives the records' memory back to the budget. */
  release: () => void;
}>;
