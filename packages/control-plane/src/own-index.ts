import type { ArchiveIndex, UploadedObject } from './archive-index.js';
import type { BatchIndex, PartitionId } from './batch-index.js';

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

/** Hedgerow's own tables, for writing. A call that rejects may still have taken effect. */
export interface OwnIndex extends BatchIndex {
  /** Random, and made with the tables. It tells this index's objects from any other's. */
  readonly id: string;
  readonly archives: ArchiveIndex;

  /** `null` when the name is taken. */
  createTopic(
    topic: Omit<Topic, 'topicId' | 'settings'> & Partial<Pick<Topic, 'topicId' | 'settings'>>,
  ): Promise<Topic | null>;
  /** Replaces all of the topic's settings. `null` when it is unknown. */
  setTopicSettings(topicId: string, settings: Topic['settings']): Promise<Topic | null>;
  listTopics(): Promise<Topic[]>;
  /** Grows the topic to `partitionCount`. `null` when it is unknown or already has that many. */
  addPartitions(topicId: string, partitionCount: number): Promise<Topic | null>;
  /** Removes a dev broker's topic for good. False when the index held nothing of it. */
  deleteTopic(topicId: string): Promise<boolean>;
  /** The bytes that each log's rows hold. */
  listLogSizes(): Promise<(PartitionId & Readonly<{ byteSize: number }>)[]>;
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

  /**
   * Raises the start of a dev broker's log to exactly `offset`, and the watermark too if that is lower.
   * Resolves with the log start, or `null` if there is no such log.
   */
  trim(partition: PartitionId, offset: bigint): Promise<bigint | null>;
  /** Finishes trims and deletions that were cut short, and withdraws producers' claims older than `maxUploadAgeMs`. */
  sweep(maxUploadAgeMs: number): Promise<void>;
  /** Keys that nothing has referred to for `graceMs`, and that nothing can refer to again. */
  listDeletableFiles(graceMs: number, limit: number): Promise<string[]>;
  /** Starts their grace again. */
  postponeFiles(keys: readonly string[]): Promise<void>;
  /** Call it once the objects are gone. */
  forgetFiles(keys: readonly string[]): Promise<void>;
}
