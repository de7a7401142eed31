import type { ArchiveObject } from '../../archive-index.js';
import { bigintOf, type Columns, type Dialect, type Queryable, type Row } from '../../sql/database.js';

export const KEY_COLUMNS: Columns = { object_key: 'text' };
const FILE_COLUMNS: Columns = {
  ...KEY_COLUMNS,
  size: 'bigint',
  merges: 'integer',
  changed_at: 'bigint',
  trimmed_at: 'bigint',
  expired_at: 'bigint',
};

/** As `objectOf` reads them, from `files f`. */
export const OBJECT_FIELDS = Object.keys(FILE_COLUMNS)
  .map((name) => `f.${name}`)
  .join(', ');

const timeOrNull = (value: Row[number] | undefined): number | null => (value === null ? null : Number(value));

export function objectOf([key, size, merges, archivedAt, trimmedAt, expiredAt]: Row): ArchiveObject {
  return {
    key: String(key),
    size: Number(size),
    merges: Number(merges),
    archivedAtMs: Number(archivedAt),
    trimmedAtMs: timeOrNull(trimmedAt),
    expiredAtMs: timeOrNull(expiredAt),
  };
}

/** Records objects that are about to get rows, whatever the index thought of them. Resolves with their ids by key. */
export async function storeFiles(
  transaction: Queryable,
  dialect: Dialect,
  objects: readonly ArchiveObject[],
): Promise<(key: string) => bigint> {
  const names = Object.keys(FILE_COLUMNS);
  const rows = await transaction.query(
    `INSERT INTO files (${names}, state, origin)
     SELECT ${names}, 'uploaded', 'archived' FROM (${dialect.selectRows(FILE_COLUMNS)}) w WHERE true
     ON CONFLICT (object_key) DO UPDATE SET ${[...names.slice(1), 'state', 'origin'].map((name) => `${name} = excluded.${name}`)}
     RETURNING object_key, file_id`,
    dialect.bindRows(
      FILE_COLUMNS,
      objects.map((each) => [
        each.key,
        each.size,
        each.merges,
        each.archivedAtMs,
        each.trimmedAtMs,
        each.expiredAtMs,
      ]),
    ),
  );
  const ids = new Map(rows.map(([key, fileId]) => [key, fileId]));
  return (key) => bigintOf(ids.get(key));
}

/** Gives the keys to the janitor, except those of objects that hold rows. */
export async function retireKeys(
  transaction: Queryable,
  dialect: Dialect,
  keys: readonly string[],
  nowMs: number,
): Promise<void> {
  const columns: Columns = { ...KEY_COLUMNS, now_ms: 'bigint' };
  await transaction.query(
    `INSERT INTO files (object_key, size, state, origin, changed_at)
     SELECT object_key, 0, 'deleting', 'archived', now_ms FROM (${dialect.selectRows(columns)}) w WHERE true
     ON CONFLICT (object_key) DO UPDATE SET state = 'deleting', changed_at = excluded.changed_at
     WHERE files.state = 'uploading'`,
    dialect.bindRows(
      columns,
      keys.map((key) => [key, nowMs]),
    ),
  );
}
