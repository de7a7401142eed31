import { randomUUID } from 'node:crypto';
import type { Clock } from '@hedgerow/runtime';
import type {
  Archive,
  ArchiveIndex,
  ArchiveObject,
  Binding,
  Claim,
  JournalEntry,
  JournalHead,
  LocatedRow,
  Restoration,
  Retention,
} from '../../archive-index.js';
import type { PartitionId } from '../../batch-index.js';
import { PARTITION_COLUMNS } from '../../read-statements.js';
import { abortedFromText } from '../../rows.js';
import {
  bigintOf,
  bigintOrNull,
  type Columns,
  type Database,
  IndexSetupError,
  type Parameter,
  type Queryable,
  type Row,
} from '../../sql/database.js';
import { MARKER_TABLE } from '../migrations.js';
import { dropPendingRows, IN_PARTITION, ROWS_PER_STEP } from '../trimming.js';
import { readBinding, SET_HEAD } from './binding.js';
import { ChangeApplier } from './change-applier.js';
import { KEY_COLUMNS, OBJECT_FIELDS, objectOf } from './files.js';
import { changeGaps } from './gaps.js';
import { readArchives } from './logs.js';
import { beginRestoration } from './restoration.js';

const ROW_FIELDS = `b.topic_id, b.partition, b.base_offset, b.last_offset, b.byte_offset, b.byte_size,
  b.batch_max_timestamp, b.verbatim_crc, b.aborted, b.log_append_timestamp`;
const HOLDS_ROWS = "f.origin = 'archived' AND f.state = 'uploaded'";
/** Nearly every object matches, yet SQLite would use the index by state rather than one that fits the query. */
const HOLDS_ROWS_UNINDEXED = "f.origin = 'archived' AND f.state NOT IN ('uploading', 'deleting')";
const IS_CLAIM = "f.state = 'uploading' AND f.origin <> 'produced'";

function locatedRowOf(row: Row): LocatedRow {
  const [topicId, partition, base, last, byteOffset, byteSize, time, crc, aborted, committedAt, key] = row;
  return {
    topicId: String(topicId),
    partition: Number(partition),
    baseOffset: bigintOf(base),
    lastOffset: bigintOf(last),
    byteOffset: Number(byteOffset),
    byteSize: Number(byteSize),
    maxTimestamp: bigintOf(time),
    verbatimCrc: Number(crc),
    aborted: typeof aborted === 'string' ? abortedFromText(aborted) : [],
    committedAtMs: Number(committedAt),
    objectKey: String(key),
  };
}

async function firstColumn(database: Queryable, sql: string): Promise<string[]> {
  return (await database.query(sql)).map(([value]) => String(value));
}

const deletedTopicIds = (database: Queryable): Promise<string[]> =>
  firstColumn(database, 'SELECT topic_id FROM deleted_topics');

export class SqlArchiveIndex implements ArchiveIndex {
  /** The rows `f` of `files` that have the keys given to `#keys`. */
  readonly #filesByKey: string;

  constructor(
    private readonly database: Database,
    private readonly clock: Clock,
  ) {
    const { dialect } = database;
    this.#filesByKey = `(${dialect.selectRows(KEY_COLUMNS)}) w ${dialect.probeJoin} ${dialect.firstRow('files', 'f', 'object_key = w.object_key')}`;
  }

  binding(): Promise<Binding> {
    return readBinding(this.database);
  }

  async firstEntryId(): Promise<string> {
    const sql = `UPDATE ${MARKER_TABLE} SET journal_entry_id = COALESCE(journal_entry_id, $1) RETURNING journal_entry_id`;
    return String((await this.#write(sql, [randomUUID()]))[0]?.[0]);
  }

  async bind({ archiveId, root, position, entryId }: JournalHead): Promise<void> {
    await this.#write(`${SET_HEAD} WHERE archive_id IS NULL`, [archiveId, root, position, entryId]);
  }

  async apply(entries: readonly JournalEntry[]): Promise<void> {
    await this.database.transaction(async (transaction) => {
      const binding = await readBinding(transaction);
      if (binding.state !== 'bound') throw new IndexSetupError('The index is being rebuilt');
      let { position, entryId } = binding.head;
      const applier = new ChangeApplier(transaction, this.database.dialect, this.clock.epochMs());
      for (const entry of entries.filter((each) => each.position > binding.head.position)) {
        if (entry.position !== position + 1 || entry.previousId !== entryId) {
          throw new IndexSetupError(
            `Entry ${entry.position} of the store's journal does not follow entry ${position} of the index. Run hedgerow reindex.`,
          );
        }
        await applier.apply(entry);
        ({ position, id: entryId } = entry);
      }
      await applier.save();
      await transaction.query(SET_HEAD, [binding.head.archiveId, binding.head.root, position, entryId]);
    });
    const drops = entries.some(({ changes }) =>
      changes.some(({ kind }) => kind === 'trim' || kind === 'delete'),
    );
    if (drops) await dropPendingRows(this.database, this.clock);
  }

  beginRestoration(archiveId: string): Promise<Restoration> {
    return beginRestoration(this.database, this.clock, archiveId);
  }

  list(partitions?: readonly PartitionId[]): Promise<Archive[]> {
    return readArchives(this.database, this.database.dialect, partitions);
  }

  async snapshot(): ReturnType<ArchiveIndex['snapshot']> {
    await dropPendingRows(this.database, this.clock);
    return this.database.transaction(async (transaction) => ({
      binding: await readBinding(transaction),
      archives: await readArchives(transaction, this.database.dialect),
      deletedTopicIds: await deletedTopicIds(transaction),
      retiredKeys: await firstColumn(transaction, "SELECT object_key FROM files WHERE state = 'deleting'"),
    }));
  }

  deletedTopicIds(): Promise<string[]> {
    return deletedTopicIds(this.database);
  }

  async rows({ topicId, partition }: PartitionId, fromOffset: bigint, limit: number): Promise<LocatedRow[]> {
    const rows = await this.database.query(
      `SELECT ${ROW_FIELDS}, (SELECT object_key FROM files f WHERE f.file_id = b.file_id)
       FROM batches b WHERE ${IN_PARTITION} AND last_offset >= $3 ORDER BY last_offset LIMIT $4`,
      [topicId, partition, fromOffset, limit],
    );
    return rows.map(locatedRowOf);
  }

  async rowsIn(keys: readonly string[]): Promise<LocatedRow[]> {
    const sql = `SELECT ${ROW_FIELDS}, f.object_key FROM ${this.#filesByKey} CROSS JOIN batches b WHERE b.file_id = f.file_id`;
    return (await this.database.query(sql, this.#keys(keys))).map(locatedRowOf);
  }

  objects(keys: readonly string[]): Promise<ArchiveObject[]> {
    return this.#objects(`${this.#filesByKey} WHERE ${HOLDS_ROWS}`, this.#keys(keys));
  }

  objectsAfter(key: string, limit: number): Promise<ArchiveObject[]> {
    return this.#objects(
      `files f WHERE ${HOLDS_ROWS_UNINDEXED} AND object_key > $1 ORDER BY object_key LIMIT $2`,
      [key, limit],
    );
  }

  async summarize(): ReturnType<ArchiveIndex['summarize']> {
    const edge = (column: string, order: string): string =>
      `(SELECT ${column} FROM batches WHERE topic_id = l.topic_id AND partition = l.partition
        AND last_offset >= l.log_start_offset ORDER BY last_offset ${order} LIMIT 1)`;
    const edges = await this.database.query(
      `SELECT topic_id, partition, ${edge('batch_max_timestamp', 'ASC')}, ${edge('peak_timestamp', 'DESC')}
       FROM logs l WHERE archived = 1`,
    );
    const objectsByTopicId = new Map<string, number>();
    for (const topicId of new Set(edges.map(([id]) => String(id)))) {
      const sql = 'SELECT count(DISTINCT file_id) FROM batches WHERE topic_id = $1';
      objectsByTopicId.set(topicId, Number((await this.database.query(sql, [topicId]))[0]?.[0]));
    }
    const partitions = edges.map(([topicId, partition, first, last]) => ({
      topicId: String(topicId),
      partition: Number(partition),
      firstTimestamp: bigintOrNull(first),
      lastTimestamp: bigintOrNull(last),
    }));
    return { partitions, objectsByTopicId };
  }

  async retainedFrom(archive: Archive, { maxAgeMs, maxBytes }: Retention): Promise<bigint> {
    const nowMs = this.clock.epochMs();
    let offset = archive.logStartOffset;
    // A log's size counts trimmed rows until they are dropped, which may be under way or have been cut short.
    const [[liveBytes = 0] = []] = await this.database.query(
      `SELECT byte_size - (SELECT COALESCE(sum(byte_size), 0) FROM batches WHERE ${IN_PARTITION} AND last_offset < $3)
       FROM logs WHERE ${IN_PARTITION}`,
      [archive.topicId, archive.partition, offset],
    );
    let byteSize = Number(liveBytes);
    // Most passes stop at the first row.
    for (let limit = 1; ; limit = ROWS_PER_STEP) {
      const rows = await this.rows(archive, offset, limit);
      for (const row of rows) {
        byteSize -= row.byteSize;
        const kept = byteSize < maxBytes && nowMs - row.committedAtMs <= maxAgeMs;
        if (kept || row.lastOffset >= archive.nextOffset) return offset;
        offset = row.lastOffset + 1n;
      }
      if (rows.length < limit) return offset;
    }
  }

  unsettledObjects(merges: number, limit: number): Promise<ArchiveObject[]> {
    const from = `files f WHERE ${HOLDS_ROWS} AND settled = 0 AND merges = $1 ORDER BY changed_at, file_id LIMIT $2`;
    return this.#objects(from, [merges, limit]);
  }

  async settle(keys: readonly string[]): Promise<void> {
    const sql = `UPDATE files SET settled = 1 WHERE file_id IN (SELECT f.file_id FROM ${this.#filesByKey})`;
    await this.#write(sql, this.#keys(keys));
  }

  objectsWithDeletedRecords(
    trimmedByMs: number,
    expiredByMs: number,
    limit: number,
  ): Promise<ArchiveObject[]> {
    const from = `files f WHERE (trimmed_at IS NOT NULL OR expired_at IS NOT NULL) AND ${HOLDS_ROWS_UNINDEXED}
      AND (trimmed_at <= $1 OR expired_at <= $2) ORDER BY file_id LIMIT $3`;
    return this.#objects(from, [trimmedByMs, expiredByMs, limit]);
  }

  claim(key: string): Promise<void> {
    return this.#addClaims([key], 'archived');
  }

  addStrays(keys: readonly string[]): Promise<void> {
    return this.#addClaims(keys, 'stray');
  }

  async claims(keys?: readonly string[]): Promise<Claim[]> {
    const rows = await this.database.query(
      `SELECT f.object_key, f.origin, f.changed_at FROM ${keys ? this.#filesByKey : 'files f'} WHERE ${IS_CLAIM}`,
      keys ? this.#keys(keys) : [],
    );
    return rows.map(([key, origin, since]) => ({
      key: String(key),
      stray: origin === 'stray',
      sinceMs: Number(since),
    }));
  }

  async report(partitions: Parameters<ArchiveIndex['report']>[0]): Promise<void> {
    const { dialect } = this.database;
    const columns: Columns = { ...PARTITION_COLUMNS, problem: 'text', now_ms: 'bigint' };
    const nowMs = this.clock.epochMs();
    await this.#write(
      `UPDATE logs SET problem = w.problem, followed_at = w.now_ms FROM (${dialect.selectRows(columns)}) w
       WHERE logs.topic_id = w.topic_id AND logs.partition = w.partition`,
      dialect.bindRows(
        columns,
        partitions.map((each) => [each.topicId, each.partition, each.problem, nowMs]),
      ),
    );
  }

  openForReplay({ acceptGaps }: Readonly<{ acceptGaps: boolean }>): Promise<void> {
    return this.database.transaction(async (transaction) => {
      await transaction.query('UPDATE logs SET withheld = 0 WHERE withheld = 1');
      if (!acceptGaps) return;
      const sql = 'SELECT topic_id, partition FROM logs WHERE open_gaps IS NOT NULL';
      for (const [topicId, partition] of await transaction.query(sql)) {
        const log = { topicId: String(topicId), partition: Number(partition) };
        await changeGaps(transaction, log, (gaps) => gaps.map((gap) => ({ ...gap, accepted: true })));
      }
    });
  }

  async lease(owner: string, durationMs: number): Promise<boolean> {
    const nowMs = this.clock.epochMs();
    const sql = `UPDATE ${MARKER_TABLE} SET lease_owner = $1, lease_until = $3
      WHERE lease_owner = $1 OR lease_until <= $2 RETURNING 1`;
    return (await this.#write(sql, [owner, nowMs, nowMs + durationMs])).length > 0;
  }

  async #addClaims(keys: readonly string[], origin: 'archived' | 'stray'): Promise<void> {
    const { dialect } = this.database;
    const columns: Columns = { ...KEY_COLUMNS, origin: 'text', now_ms: 'bigint' };
    const nowMs = this.clock.epochMs();
    await this.#write(
      `INSERT INTO files (object_key, size, state, origin, changed_at)
       SELECT object_key, 0, 'uploading', origin, now_ms FROM (${dialect.selectRows(columns)}) w WHERE true
       ON CONFLICT DO NOTHING`,
      dialect.bindRows(
        columns,
        keys.map((key) => [key, origin, nowMs]),
      ),
    );
  }

  async #objects(from: string, parameters: readonly Parameter[]): Promise<ArchiveObject[]> {
    return (await this.database.query(`SELECT ${OBJECT_FIELDS} FROM ${from}`, parameters)).map(objectOf);
  }

  #keys(keys: readonly string[]): Parameter[] {
    return this.database.dialect.bindRows(
      KEY_COLUMNS,
      keys.map((key) => [key]),
    );
  }

  #write(sql: string, parameters: readonly Parameter[]): Promise<Row[]> {
    return this.database.transaction((transaction) => transaction.query(sql, parameters));
  }
}
