import type { AbortedRange, PartitionId } from './batch-index.js';

export type UploadedObject = Readonly<{ key: string; size: number }>;

/** Identifies the batch that ends an archive, to tell later whether the broker's log is still the same one. */
export type LastBatch = Readonly<{ leaderEpoch: number; crc: number }>;

export type ArchivedPartition = PartitionId & Readonly<{ topicName: string; clusterId: string }>;

/** Adjacent record batches of one partition, at their place in an object. */
export type ArchivedRow = Readonly<{
  baseOffset: bigint;
  lastOffset: bigint;
  byteOffset: number;
  byteSize: number;
  maxTimestamp: bigint;
  /** The CRC-32C of all the row's bytes. */
  verbatimCrc: number;
  aborted: readonly AbortedRange[];
  /** When the batches were first archived. A merge keeps it. */
  committedAtMs: number;
}>;

export type LocatedRow = ArchivedRow & PartitionId & Readonly<{ objectKey: string }>;

/** Offsets that the broker deleted before they were archived. `endOffset` is excluded. */
export type Gap = Readonly<{ startOffset: bigint; endOffset: bigint; accepted: boolean }>;

/** As `acceptedUntil`: whatever the broker deletes is accepted as lost. */
export const EVERY_OFFSET = 2n ** 63n - 1n;

/** What the journal says of one partition. */
export type ArchiveState = ArchivedPartition &
  Readonly<{
    logStartOffset: bigint;
    nextOffset: bigint;
    lastBatch: LastBatch | null;
    gaps: readonly Gap[];
    acceptedUntilOffset: bigint;
    /** Kept, but neither served nor extended. */
    withheld: boolean;
    /** How often a divergence has cut it back. Records read before a cut may not be added after it. */
    cuts: number;
    /** Set on records that a cut took out of an archive: the id of the topic that they came from. */
    setAsideFrom: string | null;
    openedAtMs: number;
  }>;

export type Archive = ArchiveState &
  Readonly<{
    byteSize: number;
    /** Differs after any change to rows that existed. */
    revision: number;
    /** When an archiver last reported on it, and what kept that archiver from going on. Not in the journal. */
    followedAtMs: number;
    problem: string | null;
  }>;

export type ArchiveObject = UploadedObject &
  Readonly<{
    /** How often its bytes have been merged. */
    merges: number;
    /** When the oldest of its bytes were first archived. */
    archivedAtMs: number;
    /** When a trim first deleted some of its records. */
    trimmedAtMs: number | null;
    /** Since when it has held other bytes that no row needs: expired records, or copies. */
    expiredAtMs: number | null;
  }>;

export type Section = PartitionId & Readonly<{ rows: readonly ArchivedRow[] }>;

/** `lastBatch` is `null` when the rows only fill gaps. */
export type AppendedSection = Section & Readonly<{ lastBatch: LastBatch | null; fillsGap: boolean }>;

/** A fact, with no conditions: whoever recorded it had checked it against all the entries before. */
export type ArchiveChange = Readonly<
  /** Starts empty archives, in place of any empty ones. A refused topic gets one that holds nobody up. */
  | {
      kind: 'open';
      refused: boolean;
      logs: readonly (ArchivedPartition & Readonly<{ startOffset: bigint }>)[];
    }
  /** `partial` when the object also holds batches that the archive did not take. */
  | { kind: 'append'; object: UploadedObject; partial: boolean; sections: readonly AppendedSection[] }
  /** Each row replaces those that end within its offsets. */
  | { kind: 'merge'; object: ArchiveObject; sections: readonly Section[] }
  | { kind: 'gap'; log: PartitionId; startOffset: bigint; endOffset: bigint }
  | { kind: 'accept'; log: PartitionId; untilOffset: bigint }
  | { kind: 'trim'; log: PartitionId; startOffset: bigint; cause: 'request' | 'retention' }
  /** Moves everything from `endOffset` on to a new log. `rows` are the two halves of a row that lies across it. */
  | {
      kind: 'cut';
      log: PartitionId;
      endOffset: bigint;
      lastBatch: LastBatch | null;
      rows: readonly ArchivedRow[];
      aside: Readonly<{ topicId: string; topicName: string }>;
    }
  | { kind: 'withhold'; topicId: string; withheld: boolean }
  | { kind: 'delete'; topicId: string }
  /** These uploads will never be committed. */
  | { kind: 'abandon'; keys: readonly string[] }
>;

/** Entries are numbered from 1. The ids are random, and show that two copies have the same history. */
export type JournalEntry = Readonly<{
  position: number;
  id: string;
  previousId: string;
  atMs: number;
  changes: readonly ArchiveChange[];
}>;

/** The last entry that an index has applied. `root` is where the journal's keys start. */
export type JournalHead = Readonly<{ archiveId: string; root: string; position: number; entryId: string }>;

export type Binding = Readonly<
  { state: 'unbound' } | { state: 'restoring'; archiveId: string } | { state: 'bound'; head: JournalHead }
>;

/** Rows with the objects that hold them, as a checkpoint stores them. */
export type RowPage = Readonly<{
  objects: readonly (ArchiveObject & Readonly<{ sections: readonly Section[] }>)[];
}>;

export type Restoration = Readonly<{
  /** Pages must come in the order of their offsets. */
  load(page: RowPage): Promise<void>;
  finish(head: JournalHead, contents: ArchiveContents): Promise<void>;
}>;

/** All that a checkpoint holds besides rows. */
export type ArchiveContents = Readonly<{
  archives: readonly ArchiveState[];
  deletedTopicIds: readonly string[];
  /** Objects that are waiting for the janitor. */
  retiredKeys: readonly string[];
}>;

export type ArchiveSummary = PartitionId &
  Readonly<{ firstTimestamp: bigint | null; lastTimestamp: bigint | null }>;

/** `Infinity` is unlimited. Age counts from the commit, and size is per partition. */
export type Retention = Readonly<{ maxAgeMs: number; maxBytes: number }>;

/** An upload that no entry has named. A stray one was found in the store, and has no writer that could commit it. */
export type Claim = Readonly<{ key: string; stray: boolean; sinceMs: number }>;

/** The archives' part of Hedgerow's tables. It is a cache of the journal in the store, and changes only by `apply`. */
export interface ArchiveIndex {
  binding(): Promise<Binding>;
  /** The id that the first checkpoint has if it is made from this index. The first call makes it up. */
  firstEntryId(): Promise<string>;
  /** Does nothing unless the index is unbound. */
  bind(head: JournalHead): Promise<void>;
  /** In one transaction. Skips entries that it has, and rejects any that does not follow its head. */
  apply(entries: readonly JournalEntry[]): Promise<void>;
  /** Withholds and empties the archives, to fill them from a checkpoint. A later call makes this one's steps fail. */
  beginRestoration(archiveId: string): Promise<Restoration>;

  /** All archives, or those of the partitions given that have one. */
  list(partitions?: readonly PartitionId[]): Promise<Archive[]>;
  /** The archives and the head, as of one moment. */
  snapshot(): Promise<
    Omit<ArchiveContents, 'archives'> & Readonly<{ binding: Binding; archives: readonly Archive[] }>
  >;
  deletedTopicIds(): Promise<string[]>;
  /** The first rows that end at `fromOffset` or later. */
  rows(partition: PartitionId, fromOffset: bigint, limit: number): Promise<LocatedRow[]>;
  rowsIn(keys: readonly string[]): Promise<LocatedRow[]>;
  /** Of those keys, the objects that hold rows. */
  objects(keys: readonly string[]): Promise<ArchiveObject[]>;
  /** Objects that hold rows, in the order of their keys. */
  objectsAfter(key: string, limit: number): Promise<ArchiveObject[]>;
  summarize(): Promise<Readonly<{ partitions: ArchiveSummary[]; objectsByTopicId: Map<string, number> }>>;
  /** Where the archive should start. As in Kafka, a row goes for size only if the rest still fills the limit. */
  retainedFrom(archive: Archive, retention: Retention): Promise<bigint>;

  /** The oldest objects that have been merged so often, and not found to be fine as they are. */
  unsettledObjects(merges: number, limit: number): Promise<ArchiveObject[]>;
  settle(keys: readonly string[]): Promise<void>;
  /** Objects that have held deleted records since those times or before. */
  objectsWithDeletedRecords(
    trimmedByMs: number,
    expiredByMs: number,
    limit: number,
  ): Promise<ArchiveObject[]>;

  /** Claims a key before its upload. */
  claim(key: string): Promise<void>;
  /** Notes keys that were found in the store, unless the index knows them. */
  addStrays(keys: readonly string[]): Promise<void>;
  claims(keys?: readonly string[]): Promise<Claim[]>;
  report(partitions: readonly (PartitionId & Readonly<{ problem: string | null }>)[]): Promise<void>;
  /** Ends all withholding, and may accept all gaps, with no entry in the journal. Only for a temporary index. */
  openForReplay(options: Readonly<{ acceptGaps: boolean }>): Promise<void>;
  /** Saves archivers from repeating each other's upkeep; nothing depends on it. False while another holds it. */
  lease(owner: string, durationMs: number): Promise<boolean>;
}
