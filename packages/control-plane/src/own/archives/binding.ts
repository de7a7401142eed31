import type { Binding } from '../../archive-index.js';
import type { Queryable } from '../../sql/database.js';
import { MARKER_TABLE } from '../migrations.js';

export async function readBinding(database: Queryable): Promise<Binding> {
  const [[archiveId, root, position, entryId, restorationId] = []] = await database.query(
    `SELECT archive_id, journal_root, journal_position, journal_entry_id, restoration_id FROM ${MARKER_TABLE}`,
  );
  if (typeof archiveId !== 'string') return { state: 'unbound' };
  if (restorationId !== null) return { state: 'restoring', archiveId };
  const head = { archiveId, root: String(root), position: Number(position), entryId: String(entryId) };
  return { state: 'bound', head };
}

/** Its parameters are a `JournalHead`'s archive id, root, position and entry id. */
export const SET_HEAD = `UPDATE ${MARKER_TABLE} SET archive_id = $1, journal_root = $2, journal_position = $3,
  journal_entry_id = $4, restoration_id = NULL`;
