import type { AbortedRange, BatchIndex, PartitionId } from './batch-index.js';

/** A topic of the dev broker. Archived topics have logs only. */
export type Topic = Readonly<{
  topicId: string;
  name: string;
  partitionCount: number;
  logAppendTime: boolean;
  /** The topic's settings as clients gave them. */
  settings: Readonly<Record<string, string>>;
}>;

export type GroupOffset = PartitionId &
  Readonly<{ offset: bigint; leaderEpoch: number; metadata: string | null }>;

export type UploadedObject = Readonly<{ key: string; size: number }>;

/** Adjacent record batches of one partition, at their place in an object. */
export type Run = PartitionId & Readonly<{ byteOffset: number; byteSize: number; maxTimestamp: bigint }>;

export type ProducerSequence = Readonly<{ id: bigint; epoch: number; baseSequence: number }>;

/** Accepted or refused as a whole. `producer` is `null` unless it is idempotent. */
export type ProducedRun = Run & Readonly<{ offsetCount: number; producer: ProducerSequence | null }>;

export type ProduceRefusal = 'unknown-partition' | 'out-of-order-sequence' | 'stale-producer-epoch';

export type ProduceOutcome =
  | Readonly<{
      refusal: null;
      /** A batch that is sent again gets the offset that it got the first time. */
      baseOffset: bigint;
      logStartOffset: bigint;
      /** `null` unless the topic uses LogAppendTime. */
      logAppendTimeMs: number | null;
    }>
  | Readonly<{ refusal: ProduceRefusal }>;

export type LoadedObject = UploadedObject &
  Readonly<{ committedAtMs: number; runs: readonly (Run & Readonly<{ offsetCount: number }>)[] }>;

export type ArchivedRun = Run &
  Readonly<{ baseOffset: bigint; lastOffset: bigint; verbatimCrc: number; aborted: readonly AbortedRange[] }>;

/** Identifies the batch that ends an archive, to tell later whether the broker's log is still the same one. */
export type LastBatch = Readonly<{ leaderEpoch: number; crc: number }>;

export type ArchiveAppend = PartitionId &
  Readonly<{ expectedNextOffset: bigint; runs: readonly ArchivedRun[]; lastBatch: LastBatch }>;

export type Archive = PartitionId &
  Readonly<{
    topicName: string;
    clusterId: string;
    logStartOffset: bigint;
    nextOffset: bigint;
    byteSize: number;
    lastBatch: LastBatch | null;
    /** Why the partition is no longer archived. */
    stoppedReason: string | null;
    /** Kept, but invisible to readers. */
    withheld: boolean;
  }>;

export type NewArchive = PartitionId &
  Readonly<{ topicName: string; clusterId: string; startOffset: bigint }>;

/** Offsets that the broker deleted before they were archived. `endOffset` is excluded. */
export type Gap = PartitionId & Readonly<{ startOffset: bigint; endOffset: bigint }>;

/** `Infinity` is unlimited. Age counts from the commit, and size is per partition. */
export type Retention = Readonly<{
  maxAgeMs: number;
  maxBytes: number;
  /** Another cluster that shares the index may have topics of the same names. */
  clusterId: string;
  /** Archivers that share an index may keep their topics for different times. */
  includesTopic: (name: string) => boolean;
}>;

/** Hedgerow's own tables, for writing. A call that rejects may still have taken effect. */
export interface OwnIndex extends BatchIndex {
  /** Random, and made with the tables. It tells this index's objects from any other's. */
  readonly id: string;

  /** `null` when the name is taken. */
  createTopic(
    topic: Omit<Topic, 'topicId' | 'settings'> & Partial<Pick<Topic, 'topicId' | 'settings'>>,
  ): Promise<Topic | null>;
  /** Replaces all of the topic's settings. `null` when it is unknown. */
  setTopicSettings(topicId: string, settings: Topic['settings']): Promise<Topic | null>;
  listTopics(): Promise<Topic[]>;
  /** Grows the topic to `partitionCount`. `null` when it is unknown or already has that many. */
  addPartitions(topicId: string, partitionCount: number): Promise<Topic | null>;
  /** Removes a dev broker's topic or an archive for good. False when the index held nothing of it. */
  deleteTopic(topicId: string): Promise<boolean>;
  nextProducerId(): Promise<bigint>;
  /** Offsets of partitions that don't exist are left out. */
  commitGroupOffsets(groupId: string, offsets: readonly GroupOffset[]): Promise<void>;
  readGroupOffsets(groupId: string): Promise<GroupOffset[]>;
  /** The groups that have stored offsets. */
  listGroups(): Promise<string[]>;
  deleteGroup(groupId: string): Promise<void>;

  /** Claims a key before its upload. A commit rejects unless the claim still stands. */
  beginUpload(key: string): Promise<void>;
  /** Assigns offsets in the order given. Outcomes are in that order too. */
  commitProduce(object: UploadedObject, runs: readonly ProducedRun[]): Promise<ProduceOutcome[]>;
  /** Appends stored objects to existing topics in one transaction: a row for each run, at chosen commit times. */
  loadObjects(objects: readonly LoadedObject[]): Promise<void>;
  /** For each append: false, and nothing stored, unless the archive runs and ends at `expectedNextOffset`. */
  commitArchive(object: UploadedObject, appends: readonly ArchiveAppend[]): Promise<boolean[]>;

  /** Starts empty archives. Partitions that have a log, and deleted topics, are left as they are. */
  createArchives(archives: readonly NewArchive[]): Promise<void>;
  listArchives(): Promise<Archive[]>;
  /** Says that an archiver may have records of these topics in hand. Only a mark some minutes old is renewed. */
  markFollowed(topicIds: readonly string[]): Promise<void>;
  /** It runs again, and is no longer withheld, once it has been trimmed to its end. */
  stopArchive(partition: PartitionId, stop: Readonly<{ reason: string; withhold: boolean }>): Promise<void>;
  /**
   * Resolves with how many of the offsets are news: not stored, trimmed or in an earlier gap.
   * Leaves the watermark alone, so that every offset below it has a row at or after it.
   */
  recordGap(gap: Gap): Promise<bigint>;
  listGaps(): Promise<Gap[]>;

  /**
   * Raises the log start to exactly `offset`, and the watermark too if that is lower.
   * Resolves with the log start, or `null` for a partition with no log.
   */
  trim(partition: PartitionId, offset: bigint): Promise<bigint | null>;
  /** Trims whole rows from the start of each archive. A stopped one is kept as it is, for the operator to judge. */
  enforceRetention(retention: Retention): Promise<void>;
  /** Finishes trims and deletions that were cut short, and withdraws claims older than `maxUploadAgeMs`. */
  sweep(maxUploadAgeMs: number): Promise<void>;
  /** Keys that nothing has referred to for `graceMs`, and that nothing can refer to again. */
  listDeletableFiles(graceMs: number, limit: number): Promise<string[]>;
  /** Starts their grace again. */
  postponeFiles(keys: readonly string[]): Promise<void>;
  /** Call it once the objects are gone. */
  forgetFiles(keys: readonly string[]): Promise<void>;
}
