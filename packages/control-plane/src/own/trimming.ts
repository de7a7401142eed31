import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Clock } from '@hedgerow/runtime';
import type { PartitionId } from '../batch-index.js';
import {
  bigintOf,
  bigintOrNull,
  type Columns,
  type Database,
  type Dialect,
  type Queryable,
  type Scalar,
} from '../sql/database.js';

/** Keeps each transaction far inside its deadline, however much is trimmed. */
export const ROWS_PER_STEP = 2000;
const FILE_COLUMNS: Columns = { file_id: 'bigint', now_ms: 'bigint' };
export const IN_PARTITION = 'topic_id = $1 AND partition = $2';
const MARK_COLUMNS: Columns = { file_id: 'bigint', trimmed: 'bigint', expired: 'bigint' };
const REPLACE_PENDING_DROP = `ON CONFLICT (topic_id, partition) DO UPDATE SET end_offset = excluded.end_offset,
  trimmed_at = COALESCE(pending_drops.trimmed_at, excluded.trimmed_at),
  expired_at = COALESCE(pending_drops.expired_at, excluded.expired_at)`;

/** Since when an archive's objects hold deleted records, and why. A merge goes by that. */
export type DeletionTimes = readonly [trimmedAtMs: Scalar, expiredAtMs: Scalar];
const UNMARKED: DeletionTimes = [null, null];

export async function markFiles(
  transaction: Queryable,
  dialect: Dialect,
  fileIds: readonly bigint[],
  times: DeletionTimes,
): Promise<void> {
  await transaction.query(
    `UPDATE files SET trimmed_at = COALESCE(trimmed_at, w.trimmed), expired_at = COALESCE(expired_at, w.expired)
     FROM (${dialect.selectRows(MARK_COLUMNS)}) w WHERE files.file_id = w.file_id`,
    dialect.bindRows(
      MARK_COLUMNS,
      [...new Set(fileIds)].map((fileId) => [fileId, ...times]),
    ),
  );
}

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
    'SELECT topic_id, partition, end_offset, trimmed_at, expired_at FROM pending_drops LIMIT 1',
  );
  if (!pending) return false;
  const partition = pending.slice(0, 2);
  const dropped = await transaction.query(
    `DELETE FROM batches WHERE ${IN_PARTITION} AND last_offset <= (
       SELECT max(last_offset) FROM (
         SELECT last_offset FROM batches WHERE ${IN_PARTITION} AND last_offset < $3
         ORDER BY last_offset LIMIT ${ROWS_PER_STEP}) oldest)
     RETURNING file_id, byte_size`,
    pending.slice(0, 3),
  );
  const bytes = dropped.reduce((sum, [, byteSize]) => sum + Number(byteSize), 0);
  await transaction.query(`UPDATE logs SET byte_size = byte_size - $3 WHERE ${IN_PARTITION}`, [
    ...partition,
    bytes,
  ]);
  const fileIds = dropped.map(([fileId]) => bigintOf(fileId));
  await markFiles(transaction, dialect, fileIds, [bigintOrNull(pending[3]), bigintOrNull(pending[4])]);
  await retireEmptyFiles(transaction, dialect, fileIds, nowMs);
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
export async function raiseLogStart(
  transaction: Queryable,
  id: PartitionId,
  offset: bigint,
  times: DeletionTimes = UNMARKED,
): Promise<void> {
  for (const sql of [
    `UPDATE logs SET log_start_offset = $3 WHERE ${IN_PARTITION}`,
    `UPDATE logs SET high_watermark = $3, last_leader_epoch = NULL, last_batch_crc = NULL
     WHERE ${IN_PARTITION} AND high_watermark < $3`,
  ]) {
    await transaction.query(sql, [id.topicId, id.partition, offset]);
  }
  const sql = `INSERT INTO pending_drops VALUES ($1, $2, $3, $4, $5) ${REPLACE_PENDING_DROP}`;
  await transaction.query(sql, [id.topicId, id.partition, offset, ...times]);
}

export async function removeTopic(
  transaction: Queryable,
  topicId: string,
  times: DeletionTimes = UNMARKED,
): Promise<void> {
  await transaction.query(
    `INSERT INTO pending_drops SELECT topic_id, partition, high_watermark, CAST($2 AS bigint), CAST($3 AS bigint)
     FROM logs WHERE topic_id = $1 ${REPLACE_PENDING_DROP}`,
    [topicId, ...times],
  );
  // An archiver whose view of the cluster is stale must not bring it back.
  await transaction.query('INSERT INTO deleted_topics VALUES ($1) ON CONFLICT DO NOTHING', [topicId]);
  // Its producers stay on record: they carry their sequence numbers on into a successor.
  for (const table of ['topics', 'logs', 'gaps', 'group_offsets']) {
    await transaction.query(`DELETE FROM ${table} WHERE topic_id = $1`, [topicId]);
  }
}
