/** `topicId` is the id's 16 wire bytes as a lower-case, hyphenated UUID. */
export type PartitionId = Readonly<{ topicId: string; partition: number }>;

/** `endOffset` is excluded. */
export type OffsetRange = Readonly<{ startOffset: bigint; endOffset: bigint }>;

/** One row of `logs`. */
export type PartitionLog = Readonly<{
  logStartOffset: bigint;
  /** The offset after the last one stored. */
  highWatermark: bigint;
  /** Above 0 when the topic was switched from classic: earlier records are the broker's. */
  disklessStartOffset: bigint;
  /** Set when the broker consolidates this partition into tiered storage. */
  remoteLogStartOffset: bigint | null;
  /** A copy of a log that the broker owns: offsets from `highWatermark` on are the broker's. */
  archived: boolean;
  /** Recorded gaps that nobody has accepted, in order. No consumer enters or crosses one. */
  openGaps: readonly OffsetRange[];
  /** Offsets from `highWatermark` up to here are accepted as lost. */
  acceptedUntil: bigint;
  /** The archive may disagree with the broker, so no lookup returns its rows. */
  withheld: boolean;
  /** Raised when rows are cut, filled in or swapped: rows listed at another revision must be listed again. */
  revision: number;
  /** The leader epoch of an archive's last batch, or -1. */
  lastLeaderEpoch: number;
}>;

/** `lastOffset` is the abort marker's offset, or the row's last offset if the marker comes later. */
export type AbortedRange = Readonly<{ producerId: bigint; firstOffset: bigint; lastOffset: bigint }>;

/** One row of `batches` with its file: one or more adjacent record batches of one partition. */
export type BatchRow = Readonly<{
  baseOffset: bigint;
  lastOffset: bigint;
  objectKey: string;
  objectSize: number;
  byteOffset: number;
  byteSize: number;
  logAppendTime: boolean;
  /** `log_append_timestamp`: when the row was committed. */
  committedAtMs: number;
  /** `committedAtMs` under `logAppendTime`, else `batch_max_timestamp`. */
  maxTimestamp: bigint;
  /** Set on archived rows, which are checked and never patched: the CRC-32C of all the row's bytes. */
  verbatimCrc: number | null;
  /** Aborted transactions that overlap the row. */
  aborted: readonly AbortedRange[];
}>;

/** Rows whose last offset is `offset` or later, taken while those so far are under `maxBytes` and `maxRows`. */
export type BatchQuery = PartitionId & Readonly<{ offset: bigint; maxBytes: number; maxRows: number }>;

/** The log and the rows come from one snapshot. */
export type FoundBatches = Readonly<{ log: PartitionLog | null; rows: readonly BatchRow[] }>;

/**
 * The read side of the index. Results are in the order asked; a partition with no `logs` row is `null`.
 * Each call has a deadline, and rejects when the database fails. Lookups by time take turns on a share of the
 * connections, however many are asked for at once.
 */
export interface BatchIndex {
  /** False for Inkless's tables, which never hold an archive. */
  readonly mayHoldArchives: boolean;
  findBatches(queries: readonly BatchQuery[]): Promise<FoundBatches[]>;
  readLogs(partitions: readonly PartitionId[]): Promise<(PartitionLog | null)[]>;
  /** As `readLogs`, but never from a replica: rejects if only a replica can be reached. */
  confirmLogs(partitions: readonly PartitionId[]): Promise<(PartitionLog | null)[]>;
  /** The first row that ends at `fromOffset` or later and whose `maxTimestamp` reaches `timestamp`. */
  findRowByTime(partition: PartitionId, timestamp: bigint, fromOffset: bigint): Promise<BatchRow | null>;
  /** The first row with the greatest `maxTimestamp`, among those that end at `fromOffset` or later. */
  findRowWithMaxTime(partition: PartitionId, fromOffset: bigint): Promise<BatchRow | null>;
  /** The names of the topics that have an archive, never from a replica. */
  archivedTopics(): Promise<string[]>;
  close(): Promise<void>;
}
