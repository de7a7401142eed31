import type { BrokerSettings, HostPort, SaslSettings } from './network.js';

export type ProduceSettings = Readonly<{
  commitIntervalMs: number;
  bufferMaxBytes: number;
  maxUploadAttempts: number;
  uploadBackoffMs: number;
  uploadConcurrency: number;
}>;

export type JanitorSettings = Readonly<{
  intervalMs: number;
  /** How long an object outlives its last row. */
  graceMs: number;
  /** `Infinity` when there is no cap. */
  maxFilesPerCycle: number;
  /** How old an object that was never committed must be before it is removed. */
  orphanAgeMs: number;
  retentionIntervalMs: number;
}>;

export type ArchiveSettings = Readonly<{
  /** The names and patterns as written. Empty when nothing is archived. */
  topics: readonly string[];
  includesTopic: (name: string) => boolean;
  groupId: string;
  gaps: 'wait' | 'skip';
  /** `Infinity` is never. */
  mergeAfterMs: number;
  flushMs: number;
  flushBytes: number;
  /** `Infinity` keeps everything. */
  retentionMs: number;
  /** Per partition. `Infinity` keeps everything. */
  retentionBytes: number;
  /** How often to look for new topics, partitions and leaders. */
  refreshIntervalMs: number;
  /** How long a topic must stay unknown to the broker before its archive is removed. May be `Infinity`. */
  deletedTopicGraceMs: number;
  /**
   * The archiver's own way to the broker. Always present for `archive`, and for `check` when the
   * file is complete enough to archive; absent otherwise, so that a reader never holds the archiver's identity.
   */
  broker?: BrokerSettings & Readonly<{ sasl: SaslSettings | null }>;
  http: HostPort;
}>;
