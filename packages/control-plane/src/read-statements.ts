import { MARKER_TABLE } from './own/migrations.js';
import type { Columns, Dialect } from './sql/database.js';

/** Whose tables they are. `logColumns` names the columns that Inkless's `logs` had at start-up. */
export type Layout = Readonly<{ owner: 'hedgerow' } | { owner: 'inkless'; logColumns: readonly string[] }>;

export const OWN_LAYOUT: Layout = { owner: 'hedgerow' };

export const PARTITION_COLUMNS: Columns = { topic_id: 'uuid', partition: 'integer' };

export const QUERY_COLUMNS: Columns = {
  ...PARTITION_COLUMNS,
  from_offset: 'bigint',
  max_bytes: 'bigint',
  max_rows: 'bigint',
};

export type ReadStatements = Readonly<Record<'findBatches' | 'readLogs', string>>;

// In all statements `l` is a row of `logs`, and `b` one of `batches`.
export const ROW_TIME =
  'CASE WHEN b.timestamp_type = 1 THEN b.log_append_timestamp ELSE b.batch_max_timestamp END';

type Field = readonly [name: string, expression: string, type: string];

function batchFields(own: boolean): Field[] {
  const plain = [
    'base_offset',
    'last_offset',
    'byte_offset',
    'byte_size',
    'timestamp_type',
    'log_append_timestamp',
  ];
  return [
    ...plain.map((name): Field => [name, `b.${name}`, 'bigint']),
    ['row_time', ROW_TIME, 'bigint'],
    ['verbatim_crc', own ? 'b.verbatim_crc' : 'NULL', 'bigint'],
    ['aborted', own ? 'b.aborted' : 'NULL', 'text'],
    ['file_id', 'b.file_id', 'bigint'],
  ];
}

/** In the order in which `logAt` reads them. The first is null if there is no log. */
export function logColumns(layout: Layout): string {
  if (layout.owner === 'hedgerow') {
    return 'l.log_start_offset, l.high_watermark, 0, NULL, l.archived, l.open_gaps, l.accepted_until, l.withheld, l.revision, l.last_leader_epoch';
  }
  // The slower form finds a column that an upgrade of the broker adds while we run.
  const optional = (name: string): string =>
    layout.logColumns.includes(name) ? `l.${name}` : `(to_jsonb(l) ->> '${name}')`;
  return `CASE WHEN ${optional('deleted_at')} IS NULL THEN l.log_start_offset END, l.high_watermark,
    l.diskless_start_offset, ${optional('remote_log_start_offset')}, 0, NULL, 0, 0, 0, -1`;
}

export function positionColumn({ owner }: Layout): string {
  return owner === 'hedgerow' ? `COALESCE((SELECT journal_position FROM ${MARKER_TABLE}), -1)` : '-1';
}

/** The order of the selected columns is the order in which `rows.ts` reads them. */
export function readStatements(dialect: Dialect, layout: Layout): ReadStatements {
  const own = layout.owner === 'hedgerow';
  const fields = batchFields(own);
  const names = fields.map(([name]) => name);
  // Inkless's columns are domains, and both terms of a recursive query must have the same types.
  const values = fields
    .map(([name, expression, type]) => `CAST(${expression} AS ${type}) AS ${name}`)
    .join(', ');
  const start = fields.map(([name, , type]) =>
    name === 'last_offset' ? 'from_offset - 1' : `CAST(NULL AS ${type})`,
  );
  const rowColumns = `f.object_key, f.size, ${names
    .slice(0, -1)
    .map((name) => `w.${name}`)
    .join(', ')}`;
  const samePartition = 'topic_id = w.topic_id AND partition = w.partition';
  const file = dialect.firstRow('files', 'f', 'file_id = w.file_id');

  return {
    // Each step probes the index for one more row and the walk ends at a limit, so the lag costs nothing.
    // Step 0 of each query carries the log, and every later step a row.
    findBatches: `
      WITH RECURSIVE walk(n, topic_id, partition, bytes_left, max_rows, step, ${names.join(', ')}) AS (
        SELECT n, topic_id, partition, max_bytes, max_rows, 0, ${start.join(', ')}
        FROM (${dialect.selectRows(QUERY_COLUMNS)}) asked
        UNION ALL
        SELECT w.n, w.topic_id, w.partition, w.bytes_left - b.byte_size, w.max_rows, w.step + 1, ${values}
        FROM walk w
        JOIN ${dialect.firstRow(
          'batches',
          'b',
          `w.bytes_left > 0 AND w.step < w.max_rows AND ${samePartition} AND last_offset > w.last_offset
           ORDER BY last_offset`,
        )}
      )
      SELECT w.n, w.step, ${logColumns(layout)}, ${rowColumns}, ${positionColumn(layout)}
      FROM walk w
      LEFT JOIN ${dialect.firstRow('logs', 'l', `w.step = 0 AND ${samePartition}`)}
      LEFT JOIN ${file}`,
    readLogs: `
      SELECT w.n, ${logColumns(layout)}, ${positionColumn(layout)}
      FROM (${dialect.selectRows(PARTITION_COLUMNS)}) w LEFT JOIN ${dialect.firstRow('logs', 'l', samePartition)}`,
  };
}
