import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Clock } from '@hedgerow/runtime';
import type { PartitionId } from '../batch-index.js';
import type { Archive, Gap, Retention } from '../own-index.js';
import { bigintOf, type Columns, type Database, type Queryable } from '../sql/database.js';

/** Keeps each transaction far inside its deadline, however much is trimmed. */
const ROWS_PER_STEP = 2000;
const FILE_COLUMNS: Columns = { file_id: 'bigint', now_ms: 'bigint' };
const IN_PARTITION = 'topic_id = $1 AND partition = $2';
const REPLACE_PENDING_DROP =
  'ON CONFLICT (topic_id, partition) DO UPDATE SET below_offset = excluded.below_offset';

/** Resolves with false once nothing is left to drop. */
async function dropSomeRows(database: Database, transaction: Queryable, nowMs: number): Promise<boolean> {
  const [pending] = await transaction.query(
    'SELECT topic_id, partition, below_offset FROM pending_drops LIMIT 1',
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
  const files = [...new Set(dropped.map(([fileId]) => bigintOf(fileId)))].map((fileId) => [fileId, nowMs]);
  await transaction.query(
    `UPDATE files SET state = 'deleting', state_since = w.now_ms FROM (${database.dialect.selectRows(FILE_COLUMNS)}) w
     WHERE files.file_id = w.file_id AND (SELECT 1 FROM batches WHERE file_id = w.file_id LIMIT 1) IS NULL`,
    database.dialect.bindRows(FILE_COLUMNS, files),
  );
  if (dropped.length < ROWS_PER_STEP) {
    await transaction.query(`DELETE FROM pending_drops WHERE ${IN_PARTITION}`, partition);
  }
  return true;
}

/** Trims and deletions take effect at once and leave a note. This does the slow part, and survives a crash. */
export async function dropPendingRows(database: Database, clock: Clock): Promise<void> {
  while (await database.transaction((transaction) => dropSomeRows(database, transaction, clock.epochMs()))) {
    await yieldToEventLoop();
  }
}

export function raiseLogStart(database: Database, id: PartitionId, offset: bigint): Promise<bigint | null> {
  const partition = [id.topicId, id.partition];
  const parameters = [...partition, offset];
  return database.transaction(async (transaction) => {
    const [log] = await transaction.query(
      `SELECT log_start_offset FROM logs WHERE ${IN_PARTITION}`,
      partition,
    );
    if (!log) return null;
    await transaction.query(
      `UPDATE logs SET stopped_reason = NULL, withheld = 0, last_leader_epoch = NULL, last_batch_crc = NULL
       WHERE ${IN_PARTITION} AND high_watermark <= $3 AND stopped_reason IS NOT NULL`,
      parameters,
    );
    if (bigintOf(log[0]) >= offset) return bigintOf(log[0]);
    for (const sql of [
      `UPDATE logs SET log_start_offset = $3 WHERE ${IN_PARTITION}`,
      `UPDATE logs SET high_watermark = $3, last_leader_epoch = NULL, last_batch_crc = NULL
       WHERE ${IN_PARTITION} AND high_watermark < $3`,
      `DELETE FROM gaps WHERE ${IN_PARTITION} AND end_offset <= $3`,
      `INSERT INTO pending_drops VALUES ($1, $2, $3) ${REPLACE_PENDING_DROP}`,
    ]) {
      await transaction.query(sql, parameters);
    }
    return offset;
  });
}

export function recordGap(database: Database, gap: Gap): Promise<bigint> {
  const partition = [gap.topicId, gap.partition];
  return database.transaction(async (transaction) => {
    const [log] = await transaction.query(`SELECT high_watermark FROM logs WHERE ${IN_PARTITION}`, partition);
    if (!log) return 0n;
    // Another archiver, or a trim, may have got further than the caller knows.
    let start = bigintOf(log[0]);
    if (gap.startOffset > start) start = gap.startOffset;
    if (start >= gap.endOffset) return 0n;
    const parameters = [...partition, start, gap.endOffset];
    const known = await transaction.query(
      `DELETE FROM gaps WHERE ${IN_PARTITION} AND start_offset >= $3 AND start_offset < $4
       RETURNING end_offset - start_offset`,
      parameters,
    );
    await transaction.query('INSERT INTO gaps VALUES ($1, $2, $3, $4)', parameters);
    return known.reduce<bigint>((news, [count]) => news - bigintOf(count), gap.endOffset - start);
  });
}

export function removeTopic(database: Database, topicId: string): Promise<boolean> {
  return database.transaction(async (transaction) => {
    const logs = await transaction.query(
      `INSERT INTO pending_drops SELECT topic_id, partition, high_watermark FROM logs WHERE topic_id = $1
       ${REPLACE_PENDING_DROP} RETURNING partition`,
      [topicId],
    );
    // An archiver whose view of the cluster is stale must not bring it back.
    await transaction.query('INSERT INTO deleted_topics VALUES ($1) ON CONFLICT DO NOTHING', [topicId]);
    // Its producers stay on record: they carry their sequence numbers on into a successor.
    for (const table of ['topics', 'logs', 'gaps', 'group_offsets']) {
      await transaction.query(`DELETE FROM ${table} WHERE topic_id = $1`, [topicId]);
    }
    return logs.length > 0;
  });
}

/** Where the archive should start. As in Kafka, a row goes for size only if the rest still fills the limit. */
export async function retainedFrom(
  database: Database,
  archive: Archive,
  { maxAgeMs, maxBytes }: Retention,
  nowMs: number,
): Promise<bigint> {
  let { logStartOffset: offset, byteSize } = archive;
  // Most passes stop at the first row.
  for (let limit = 1; ; limit = ROWS_PER_STEP) {
    const rows = await database.query(
      `SELECT last_offset, byte_size, log_append_timestamp FROM batches
       WHERE ${IN_PARTITION} AND last_offset >= $3 AND last_offset < $4 ORDER BY last_offset LIMIT $5`,
      [archive.topicId, archive.partition, offset, archive.nextOffset, limit],
    );
    for (const [lastOffset, rowBytes, committedAtMs] of rows) {
      byteSize -= Number(rowBytes);
      if (byteSize < maxBytes && nowMs - Number(committedAtMs) <= maxAgeMs) return offset;
      offset = bigintOf(lastOffset) + 1n;
    }
    if (rows.length < limit) return offset;
  }
}
