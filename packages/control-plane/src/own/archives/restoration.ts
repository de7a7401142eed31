import { randomUUID } from 'node:crypto';
import type { Clock } from '@hedgerow/runtime';
import type { Restoration } from '../../archive-index.js';
import { type Database, IndexSetupError, type Queryable } from '../../sql/database.js';
import { batchValues, insertBatches, partitionKey } from '../log-appender.js';
import { MARKER_TABLE } from '../migrations.js';
import { dropPendingRows, ROWS_PER_STEP } from '../trimming.js';
import { SET_HEAD } from './binding.js';
import { retireKeys, storeFiles } from './files.js';
import { writeLogs } from './logs.js';

/**
 * Logs are withheld first and replaced last, so a reader never sees one with rows missing, nor takes its topic for one
 * with no archive and lets consumers skip it. Objects become strays and not garbage: nothing is deleted on the strength
 * of what the index said before.
 */
export async function beginRestoration(
  database: Database,
  clock: Clock,
  archiveId: string,
): Promise<Restoration> {
  const { dialect } = database;
  const id = randomUUID();
  const step = <T>(work: (transaction: Queryable) => Promise<T>): Promise<T> =>
    database.transaction(async (transaction) => {
      const [[current] = []] = await transaction.query(`SELECT restoration_id FROM ${MARKER_TABLE}`);
      if (current !== id) throw new IndexSetupError('Another reindex has taken over this index');
      return work(transaction);
    });

  await database.transaction(async (transaction) => {
    // A copy from 0.1.0 can't know which of its uploads were committed later, so it may not give them up.
    await transaction.query(
      `DELETE FROM files WHERE state = 'uploading' AND origin = 'produced'
       AND EXISTS (SELECT 1 FROM ${MARKER_TABLE} WHERE archive_id IS NULL)`,
    );
    await transaction.query(`UPDATE ${MARKER_TABLE} SET archive_id = $1, restoration_id = $2`, [
      archiveId,
      id,
    ]);
    // No entry gives that revision, so rows that are listed meanwhile are never taken for current ones.
    await transaction.query(
      'UPDATE logs SET withheld = 1, accepted_until = 0, revision = -1 WHERE archived = 1',
    );
    await transaction.query(
      "UPDATE files SET state = 'uploading', origin = 'stray', changed_at = $1 WHERE origin = 'archived'",
      [clock.epochMs()],
    );
  });
  const dropSome = `DELETE FROM batches WHERE batch_id IN (
    SELECT batch_id FROM batches WHERE verbatim_crc IS NOT NULL LIMIT ${ROWS_PER_STEP}) RETURNING 1`;
  while ((await step((transaction) => transaction.query(dropSome))).length > 0);
  await dropPendingRows(database, clock);

  const totals = new Map<string, { byteSize: number; peakTimestamp: bigint }>();
  const totalOf = (key: string) => totals.get(key) ?? { byteSize: 0, peakTimestamp: -1n };
  return {
    load: ({ objects }) =>
      step(async (transaction) => {
        const idOf = await storeFiles(transaction, dialect, objects);
        const rows = objects
          .flatMap(({ key, archivedAtMs: committedAtMs, sections }) => {
            const file = { fileId: idOf(key), committedAtMs };
            return sections.flatMap((section) => section.rows.map((row) => ({ section, file, row })));
          })
          .sort((a, b) => Number(a.row.lastOffset - b.row.lastOffset));
        const values = rows.map(({ section, file, row }) => {
          const total = totalOf(partitionKey(section));
          total.byteSize += row.byteSize;
          if (row.maxTimestamp > total.peakTimestamp) total.peakTimestamp = row.maxTimestamp;
          totals.set(partitionKey(section), total);
          return batchValues(section, file, row, total.peakTimestamp);
        });
        await insertBatches(transaction, dialect, values);
      }),
    finish: (head, { archives, deletedTopicIds, retiredKeys }) =>
      step(async (transaction) => {
        const logs = archives.map((each) => ({
          ...each,
          ...totalOf(partitionKey(each)),
          revision: head.position,
        }));
        await transaction.query('DELETE FROM logs WHERE archived = 1');
        await transaction.query('DELETE FROM gaps');
        await writeLogs(transaction, dialect, logs);
        for (const topicId of deletedTopicIds) {
          await transaction.query('INSERT INTO deleted_topics VALUES ($1) ON CONFLICT DO NOTHING', [topicId]);
        }
        await retireKeys(transaction, dialect, retiredKeys, clock.epochMs());
        // Objects from 0.1.0 lie outside the root. A recovery may have left them out, so only the store can give them up.
        await transaction.query(
          `DELETE FROM files WHERE state = 'uploading' AND origin = 'stray'
           AND substr(object_key, 1, ${[...head.root].length}) <> $1`,
          [head.root],
        );
        await transaction.query(SET_HEAD, [head.archiveId, head.root, head.position, head.entryId]);
      }),
  };
}
