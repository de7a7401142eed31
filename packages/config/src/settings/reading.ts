import type { ClientTls } from './network.js';

export type HedgeSettings = Readonly<{
  /** `null` adapts. Otherwise Inkless's two triggers, where 0 is off. */
  fixed: Readonly<{ firstByteMs: number; totalMs: number }> | null;
  budgetPercent: number;
  /** How many reads a second of objects just committed are hedged from the start, outside the budget. */
  newObjectsPerSecond?: number;
}>;

export type PlannerSettings = Readonly<{
  hedge: HedgeSettings;
  retryBudgetPercent: number;
  /** Deadline of a read through its last byte, hedge and retries included. */
  readTimeoutMs: number;
  /** Deadline of each request within a read. */
  attemptTimeoutMs: number;
  hot: Readonly<{
    concurrency: number;
    blockBytes: number;
    /** `Infinity` leaves the bound to the memory budget. */
    cacheMaxBytes: number;
    cacheMaxCount: number;
    lifespanMs: number;
    maxIdleMs: number;
  }>;
  cold: Readonly<{
    /** 0 sends everything down the hot path. */
    concurrency: number;
    thresholdMs: number;
    /** 0 is unlimited. */
    requestsPerSecond: number;
    shared: boolean;
  }>;
}>;

export type ReaderSettings = Readonly<{
  /** Per consumer connection. 0 turns read-ahead off. */
  readAheadMaxBytes: number;
  /** How long a fetch that has something to send waits for its other reads. `Infinity` waits for all. */
  stragglerWaitMs: number;
  /** `Infinity` when there is no cap. */
  maxRowsPerPartition: number;
  /** How many lookups may be at the index at once. */
  indexConcurrency: number;
  /** How long coordinates are kept for a consumer's next fetch. 0 keeps none. */
  coordinateTtlMs: number;
  pollIntervalMs: number;
  maxDecompressedBytes: number;
}>;

export type RedisSettings = Readonly<{
  /** `redis://` or `rediss://`, and may hold a password. In a cluster, any one node. */
  url: string;
  cluster: boolean;
  /** Set exactly when the URL is `rediss://`. */
  tls: ClientTls | null;
  keyPrefix: string;
  ttlMs: number;
  timeoutMs: number;
  maxBytesInFlight: number;
}>;
