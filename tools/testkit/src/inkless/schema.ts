const TIME_INDEX = `
  CREATE FUNCTION batch_timestamp(kind small_number, produced large_number, appended large_number)
    RETURNS large_number IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN CASE kind WHEN 1 THEN appended ELSE produced END; END';
  CREATE INDEX batches_by_timestamp_idx ON batches
    (topic_id, partition, batch_timestamp(timestamp_type, batch_max_timestamp, log_append_timestamp))`;

/** What came after the oldest version that a reader supports. */
export function upgradeSql(from: number, to: number): string {
  const changes = [
    [16, 'ALTER TABLE logs ADD remote_log_start_offset optional_number'],
    [20, 'ALTER TABLE logs ADD earliest_batch_timestamp optional_number'],
    [28, 'ALTER TABLE logs ADD deleted_at timestamptz'],
    [30, TIME_INDEX],
  ] as const;
  return `
    ${changes.map(([version, change]) => (from < version && version <= to ? `${change};` : '')).join('')}
    INSERT INTO flyway_schema_history
    SELECT version, version::text, true FROM generate_series(${from + 1}, ${to}) version;`;
}

/** Tables with the column names, base types and indexes that an Inkless control plane shows to a reader. */
export function schemaSql(version: number): string {
  return `
    CREATE DOMAIN topic_uuid AS uuid NOT NULL;
    CREATE DOMAIN short_text AS varchar(1024) NOT NULL;
    CREATE DOMAIN small_number AS smallint NOT NULL CHECK (VALUE >= 0);
    CREATE DOMAIN whole_number AS integer NOT NULL CHECK (VALUE >= 0);
    CREATE DOMAIN large_number AS bigint NOT NULL CHECK (VALUE >= -1);
    CREATE DOMAIN optional_number AS bigint CHECK (VALUE >= -1);
    CREATE TYPE file_reason AS ENUM ('produce', 'merge');
    CREATE TYPE file_state AS ENUM ('uploaded', 'deleting');
    CREATE TABLE flyway_schema_history (installed_rank integer PRIMARY KEY, version varchar(50), success boolean NOT NULL);
    CREATE TABLE logs (
      topic_id topic_uuid, partition whole_number, topic_name short_text,
      log_start_offset large_number, high_watermark large_number, byte_size large_number DEFAULT 0,
      diskless_start_offset large_number DEFAULT 0, PRIMARY KEY (topic_id, partition));
    CREATE TABLE files (
      file_id bigserial PRIMARY KEY, object_key short_text UNIQUE, format small_number DEFAULT 1,
      reason file_reason NOT NULL DEFAULT 'produce', state file_state NOT NULL DEFAULT 'uploaded',
      uploader_broker_id whole_number DEFAULT 1, committed_at timestamptz DEFAULT now(),
      marked_for_deletion_at timestamptz, size large_number);
    CREATE TABLE batches (
      batch_id bigserial PRIMARY KEY, magic small_number DEFAULT 2, topic_id topic_uuid, partition whole_number,
      base_offset large_number, last_offset large_number, file_id bigint NOT NULL,
      byte_offset large_number, byte_size large_number, timestamp_type small_number,
      log_append_timestamp large_number, batch_max_timestamp large_number);
    CREATE INDEX ON batches (file_id);
    CREATE INDEX ON batches (topic_id, partition, last_offset);
    ${upgradeSql(0, version)}`;
}
