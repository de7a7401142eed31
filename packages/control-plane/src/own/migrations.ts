import { randomUUID } from 'node:crypto';
import { type Database, type Dialect, IndexSetupError, type Queryable } from '../sql/database.js';

export const MARKER_TABLE = 'hedgerow_index';

/** Entry N takes the tables from version N to N + 1. Never edit one that has been released. */
const MIGRATIONS: readonly ((dialect: Dialect) => string[])[] = [
  ({ uuidType, generatedKey }) => [
    `CREATE TABLE topics (
      topic_id ${uuidType} PRIMARY KEY, topic_name text NOT NULL UNIQUE,
      partition_count integer NOT NULL, timestamp_type smallint NOT NULL)`,
    `CREATE TABLE deleted_topics (topic_id ${uuidType} PRIMARY KEY)`,
    `CREATE TABLE logs (
      topic_id ${uuidType} NOT NULL, partition integer NOT NULL, topic_name text NOT NULL,
      log_start_offset bigint NOT NULL, high_watermark bigint NOT NULL, byte_size bigint NOT NULL DEFAULT 0,
      archived smallint NOT NULL, peak_timestamp bigint NOT NULL DEFAULT -1,
      cluster_id text, last_leader_epoch integer, last_batch_crc bigint,
      stopped_reason text, withheld smallint NOT NULL DEFAULT 0, followed_at bigint NOT NULL DEFAULT 0,
      PRIMARY KEY (topic_id, partition))`,
    `CREATE TABLE files (
      file_id ${generatedKey}, object_key text NOT NULL UNIQUE, size bigint NOT NULL,
      state text NOT NULL CHECK (state IN ('uploading', 'uploaded', 'deleting')), state_since bigint NOT NULL)`,
    'CREATE INDEX files_by_state ON files (state, state_since)',
    `CREATE TABLE batches (
      batch_id ${generatedKey}, topic_id ${uuidType} NOT NULL, partition integer NOT NULL,
      base_offset bigint NOT NULL, last_offset bigint NOT NULL,
      file_id bigint NOT NULL, byte_offset bigint NOT NULL, byte_size bigint NOT NULL,
      timestamp_type smallint NOT NULL, log_append_timestamp bigint NOT NULL, batch_max_timestamp bigint NOT NULL,
      peak_timestamp bigint NOT NULL, verbatim_crc bigint, aborted text)`,
    'CREATE UNIQUE INDEX batches_by_offset ON batches (topic_id, partition, last_offset)',
    'CREATE INDEX batches_by_time ON batches (topic_id, partition, peak_timestamp, last_offset)',
    'CREATE INDEX batches_by_file ON batches (file_id)',
    `CREATE TABLE pending_drops (
      topic_id ${uuidType} NOT NULL, partition integer NOT NULL, below_offset bigint NOT NULL,
      PRIMARY KEY (topic_id, partition))`,
    `CREATE TABLE gaps (
      topic_id ${uuidType} NOT NULL, partition integer NOT NULL,
      start_offset bigint NOT NULL, end_offset bigint NOT NULL,
      PRIMARY KEY (topic_id, partition, start_offset))`,
    `CREATE TABLE producers (
      topic_id ${uuidType} NOT NULL, partition integer NOT NULL, producer_id bigint NOT NULL,
      producer_epoch integer NOT NULL, recent_batches text NOT NULL,
      PRIMARY KEY (topic_id, partition, producer_id))`,
    `CREATE TABLE group_offsets (
      group_id text NOT NULL, topic_id ${uuidType} NOT NULL, partition integer NOT NULL,
      committed_offset bigint NOT NULL, leader_epoch integer NOT NULL, metadata text,
      PRIMARY KEY (group_id, topic_id, partition))`,
  ],
  () => [
    "ALTER TABLE topics ADD COLUMN settings text NOT NULL DEFAULT '{}'",
    'ALTER TABLE logs ADD COLUMN open_gaps text',
    'ALTER TABLE logs ADD COLUMN accepted_until bigint NOT NULL DEFAULT 0',
    'ALTER TABLE logs ADD COLUMN revision bigint NOT NULL DEFAULT 0',
    ...[
      'cuts integer NOT NULL DEFAULT 0',
      'set_aside_from text',
      'opened_at bigint NOT NULL DEFAULT 0',
      'problem text',
    ].map((column) => `ALTER TABLE logs ADD COLUMN ${column}`),
    // Consumers were already sent across the gaps that version 1 recorded.
    'ALTER TABLE gaps ADD COLUMN accepted smallint NOT NULL DEFAULT 1',
    `UPDATE logs SET opened_at = followed_at, stopped_reason = NULL, accepted_until = COALESCE(
      (SELECT max(end_offset) FROM gaps WHERE topic_id = logs.topic_id AND partition = logs.partition), 0)`,
    // A version 1 process that is still running would change archives behind the journal's back. Its reads use
    // neither of these columns, and its uploads, trims and deletions each use one.
    'ALTER TABLE files RENAME COLUMN state_since TO changed_at',
    'ALTER TABLE pending_drops RENAME COLUMN below_offset TO end_offset',
    ...[
      "origin text NOT NULL DEFAULT 'produced'",
      'merges integer NOT NULL DEFAULT 0',
      'settled smallint NOT NULL DEFAULT 0',
      'trimmed_at bigint',
      'expired_at bigint',
    ].map((column) => `ALTER TABLE files ADD COLUMN ${column}`),
    `UPDATE files SET origin = 'archived'
     WHERE EXISTS (SELECT 1 FROM batches WHERE file_id = files.file_id AND verbatim_crc IS NOT NULL)`,
    // Version 1 left trimmed records in their objects.
    `UPDATE files SET expired_at = changed_at WHERE origin = 'archived' AND size > (
       SELECT COALESCE(sum(b.byte_size), 0) FROM batches b JOIN logs l ON l.topic_id = b.topic_id AND l.partition = b.partition
       WHERE b.file_id = files.file_id AND b.base_offset >= l.log_start_offset)`,
    `CREATE INDEX files_to_merge ON files (merges, changed_at, file_id)
     WHERE origin = 'archived' AND state = 'uploaded' AND settled = 0`,
    'CREATE INDEX files_to_purge ON files (file_id) WHERE trimmed_at IS NOT NULL OR expired_at IS NOT NULL',
    ...[
      'archive_id text',
      'journal_root text',
      'journal_position bigint',
      'journal_entry_id text',
      'restoration_id text',
      'lease_owner text',
      'lease_until bigint NOT NULL DEFAULT 0',
    ].map((column) => `ALTER TABLE ${MARKER_TABLE} ADD COLUMN ${column}`),
  ],
  () => ['trimmed_at', 'expired_at'].map((name) => `ALTER TABLE pending_drops ADD COLUMN ${name} bigint`),
];

type IndexState = Readonly<{ id: string; current: boolean; version: number }>;

/** Refuses tables that a later release has migrated. */
export async function readIndexState(database: Queryable): Promise<IndexState | null> {
  const [row] = await database.query(`SELECT index_id, schema_version FROM ${MARKER_TABLE}`);
  if (!row) return null;
  const version = Number(row[1]);
  if (version > MIGRATIONS.length) {
    throw new IndexSetupError(
      `The index has schema version ${version}, but this release knows only up to ${MIGRATIONS.length}. Upgrade Hedgerow.`,
    );
  }
  return { id: String(row[0]), version, current: version === MIGRATIONS.length };
}

/** Safe to run from several processes at once. Resolves with the index's id. */
export function migrate(database: Database): Promise<string> {
  return database.transaction(async (transaction) => {
    await transaction.query(
      `CREATE TABLE IF NOT EXISTS ${MARKER_TABLE} (
        index_id text PRIMARY KEY, schema_version integer NOT NULL, next_producer_id bigint NOT NULL)`,
    );
    const state = await readIndexState(transaction);
    const id = state?.id ?? randomUUID();
    if (!state) await transaction.query(`INSERT INTO ${MARKER_TABLE} VALUES ($1, 0, 0)`, [id]);
    for (const migration of MIGRATIONS.slice(state?.version ?? 0)) {
      for (const statement of migration(database.dialect)) await transaction.query(statement);
      await transaction.query(`UPDATE ${MARKER_TABLE} SET schema_version = schema_version + 1`);
    }
    return id;
  });
}
