import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Clock } from '@hedgerow/runtime';
import type { PartitionId } from '../batch-index.js';
import { bigintOf, type Columns, type Database, type Dialect, type Queryable } from '../sql/database.js';

/** Keeps each transaction far inside its deadline, however much is trimmed. */
export const ROWS_PER_STEP = 2000;
const FILE_COLUMNS: Columns = { file_id: 'bigint', now_ms: 'bigint' };
export const IN_PARTITION = 'topic_id = $1 AND partition = $2';
const REPLACE_PENDING_DROP =
  'ON CONFLICT (topic_id, partition) DO UPDATE SET end_offset = excluded.end_offset';

/** Starts the grace period of those of the files that have lost their last row. */
export async function retireEmptyFiles(
  transaction: Queryable,
  dialect: Dialect,
  fileIds: readonly bigint[],
  nowMs: number,
): Promise<void> {
  await transaction.query(
    `UPDATE files SET state = 'deleting', changed_at = w.now_ms FROM (${dialect.selectRows(FILE_COLUMNS)}) w
     WHERE files.file_id = w.file_id AND (SELECT 1 FROM batches WHERE file_id = w.file_id LIMIT 1) IS NULL`,
    dialect.bindRows(
      FILE_COLUMNS,
      [...new Set(fileIds)].map((fileId) => [fileId, nowMs]),
    ),
  );
}

/** Resolves with false once nothing is left to drop. */
export async function dropSomeRows(
  transaction: Queryable,
  dialect: Dialect,
  nowMs: number,
): Promise<boolean> {
  const [pending] = await transaction.query(
    'SELECT topic_id, partition, end_offset FROM pending_drops LIMIT 1',
  );
  if (!pending) return false;
  const partition = pending.slice(0, 2);
  const dropped = await transaction.query(
    `DELETE FROM batches WHERE ${IN_PARTITION} AND last_offset <= (
       SELECT max(last_offset) FROM (
         SELECT last_offset FROM batches WHERE ${IN_PARTITION} AND last_offset < $3
         ORDER BY last_offset LIMIT ${ROWS_PER_STEP}) oldest)
     RETURNING file_id, byte_size`,
    pending,
  );
  const bytes = dropped.reduce((sum, [, byteSize]) => sum + Number(byteSize), 0);
  await transaction.query(`UPDATE logs SET byte_size = byte_size - $3 WHERE ${IN_PARTITION}`, [
    ...partition,
    bytes,
  ]);
  await retireEmptyFiles(
    transaction,
    dialect,
    dropped.map(([fileId]) => bigintOf(fileId)),
    nowMs,
  );
  if (dropped.length < ROWS_PER_STEP) {
    await transaction.query(`DELETE FROM pending_drops WHERE ${IN_PARTITION}`, partition);
  }
  return true;
}

/** Trims and deletions take effect at once and leave a note. This does the slow part, and survives a crash. */
export async function dropPendingRows(database: Database, clock: Clock): Promise<void> {
  while (
    await database.transaction((transaction) => dropSomeRows(transaction, database.dialect, clock.epochMs()))
  ) {
    await yieldToEventLoop();
  }
}

/** `offset` must be above the log's start. */
export async function raiseLogStart(transaction: Queryable, id: PartitionId, offset: bigint): Promise<void> {
  for (const sql of [
    `UPDATE logs SET log_start_offset = $3 WHERE ${IN_PARTITION}`,
    `UPDATE logs SET high_watermark = $3, last_leader_epoch = NULL, last_batch_crc = NULL
     WHERE ${IN_PARTITION} AND high_watermark < $3`,
    `INSERT INTO pending_drops VALUES ($1, $2, $3) ${REPLACE_PENDING_DROP}`,
  ]) {
    await transaction.query(sql, [id.topicId, id.partition, offset]);
  }
}

export async function removeTopic(transaction: Queryable, topicId: string): Promise<void> {
  await transaction.query(
    `INSERT INTO pending_drops SELECT topic_id, partition, high_watermark FROM logs WHERE topic_id = $1
     ${REPLACE_PENDING_DROP}`,
    [topicId],
  );
  // An archiver whose view of the cluster is stale must not bring it back.
  await transaction.query('INSERT INTO deleted_topics VALUES ($1) ON CONFLICT DO NOTHING', [topicId]);
  // Its producers stay on record: they carry their sequence numbers on into a successor.
  for (const table of ['topics', 'logs', 'gaps', 'group_offsets']) {
    await transaction.query(`DELETE FROM ${table} WHERE topic_id = $1`, [topicId]);
  }
}
