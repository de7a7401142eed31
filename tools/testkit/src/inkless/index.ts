import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { type InklessRecord, storedBatch } from './batch.js';
import { schemaSql, upgradeSql } from './schema.js';

export type { InklessRecord } from './batch.js';

export type InklessOptions = Readonly<{
  connection: pg.ClientConfig;
  /** Stores an object under its whole key. */
  put: (key: string, bytes: Buffer) => unknown;
  /** Default: 27. */
  version?: number;
  /** Created if missing. Default: `public`. */
  schema?: string;
  keyPrefix?: string;
}>;

type Partition = Readonly<{ topicId: string; partition: number }>;

/** One record batch. A rejected one takes up room in the object, and gets no row. */
export type InklessBatch = Partition &
  Readonly<{ records: readonly InklessRecord[]; gzip?: boolean; rejected?: boolean }>;

export type AppendOptions = Readonly<{
  /** Whether adjacent batches of a partition share a row. Default: from version 14 on. */
  coalesce?: boolean;
  committedAtMs?: number;
}>;

/** `baseOffsets` is in the order given, with -1 for a rejected batch. */
export type Appended = Readonly<{ key: string; bytes: Buffer; baseOffsets: bigint[]; committedAtMs: number }>;

type Row = Partition & {
  base: bigint;
  last: bigint;
  byteOffset: number;
  byteSize: number;
  maxTimestamp: number;
};

const ONE_LOG = 'topic_id = $1 AND partition = $2';
const RETIRE_EMPTY_FILES = `UPDATE files SET state = 'deleting', marked_for_deletion_at = now()
  WHERE state = 'uploaded' AND file_id NOT IN (SELECT file_id FROM batches)`;

/**
 * Stands in for an Inkless broker's write side: it leaves the rows and objects that one would, and shares no code
 * with the product. Create the topic on a real broker, and write here under its id.
 */
export class InklessStandIn {
  readonly #logAppendTimeTopics = new Set<string>();
  readonly #options: InklessOptions;
  readonly #schema: string;
  readonly #pool: pg.Pool;
  #version: number;

  private constructor(options: InklessOptions) {
    this.#options = options;
    this.#version = options.version ?? 27;
    this.#schema = pg.escapeIdentifier(options.schema ?? 'public');
    // One connection, so that appends commit in the order of their uploads.
    this.#pool = new pg.Pool({ ...options.connection, max: 1, allowExitOnIdle: true });
    this.#pool.on('error', () => {}); // Tests restart the server.
  }

  /** Creates the tables. */
  static async create(options: InklessOptions): Promise<InklessStandIn> {
    const inkless = new InklessStandIn(options);
    await inkless.query(`CREATE SCHEMA IF NOT EXISTS ${inkless.#schema}; ${schemaSql(inkless.#version)}`);
    return inkless;
  }

  /** Runs SQL in the tables' schema. */
  query(sql: string, values?: unknown[]): Promise<pg.QueryResult> {
    return this.#transaction((client) => client.query(sql, values));
  }

  async upgrade(version: number): Promise<void> {
    await this.query(upgradeSql(this.#version, version));
    this.#version = version;
  }

  /** A login that may do nothing but SELECT. */
  async createReader(user: string, password: string): Promise<void> {
    const role = pg.escapeIdentifier(user);
    await this.query(`
      CREATE ROLE ${role} LOGIN PASSWORD ${pg.escapeLiteral(password)};
      GRANT USAGE ON SCHEMA ${this.#schema} TO ${role};
      GRANT SELECT ON logs, batches, files, flyway_schema_history TO ${role}`);
  }

  /** Adds the logs that are missing. With no records yet, they look as they do in mid-switch. */
  async createTopic(
    topic: Readonly<{
      topicId: string;
      name: string;
      partitions?: number;
      logAppendTime?: boolean;
      startOffset?: bigint;
    }>,
  ): Promise<void> {
    if (topic.logAppendTime) this.#logAppendTimeTopics.add(topic.topicId);
    await this.query(
      `INSERT INTO logs (topic_id, partition, topic_name, log_start_offset, high_watermark)
       SELECT $1::uuid, partition, $2::text, $4::bigint, $4::bigint FROM generate_series(0, $3::integer - 1) partition
       ON CONFLICT DO NOTHING`,
      [topic.topicId, topic.name, topic.partitions ?? 1, topic.startOffset ?? 0n],
    );
  }

  /** Uploads one object, its batches grouped by partition, and then commits it. */
  async append(batches: readonly InklessBatch[], options: AppendOptions = {}): Promise<Appended> {
    const { coalesce = this.#version >= 14, committedAtMs = Date.now() } = options;
    const laidOut = batches
      .map((batch, place) => ({
        ...batch,
        place,
        ...storedBatch(batch.records, committedAtMs, batch.gzip ?? false),
      }))
      .sort((a, b) => a.topicId.localeCompare(b.topicId) || a.partition - b.partition);
    const bytes = Buffer.concat(laidOut.map((batch) => batch.bytes));
    const key = [this.#options.keyPrefix, randomUUID()].filter(Boolean).join('/');
    await this.#options.put(key, bytes);

    const baseOffsets = batches.map(() => -1n);
    await this.#transaction(async (client) => {
      const rows: Row[] = [];
      let end = 0;
      for (const {
        topicId,
        partition,
        records,
        rejected,
        place,
        maxTimestamp,
        bytes: { length },
      } of laidOut) {
        const byteOffset = end;
        end += length;
        if (rejected) continue;
        const {
          rows: [log],
        } = await client.query(
          `UPDATE logs SET high_watermark = high_watermark + $3, byte_size = byte_size + $4 WHERE ${ONE_LOG}
           RETURNING high_watermark`,
          [topicId, partition, records.length, length],
        );
        if (!log) throw new Error(`Topic ${topicId} has no partition ${partition}: call createTopic first.`);
        const last = BigInt(log.high_watermark) - 1n;
        const base = last - BigInt(records.length - 1);
        baseOffsets[place] = base;
        const row = rows.at(-1);
        if (
          coalesce &&
          row?.topicId === topicId &&
          row.partition === partition &&
          row.byteOffset + row.byteSize === byteOffset
        ) {
          Object.assign(row, {
            last,
            byteSize: row.byteSize + length,
            maxTimestamp: Math.max(row.maxTimestamp, maxTimestamp),
          });
        } else rows.push({ topicId, partition, base, last, byteOffset, byteSize: length, maxTimestamp });
      }
      const file = await client.query(
        'INSERT INTO files (object_key, size) VALUES ($1, $2) RETURNING file_id',
        [key, end],
      );
      for (const row of rows) {
        const timestampType = Number(this.#logAppendTimeTopics.has(row.topicId));
        await client.query(
          `INSERT INTO batches (topic_id, partition, base_offset, last_offset, file_id, byte_offset, byte_size,
             timestamp_type, log_append_timestamp, batch_max_timestamp) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
          [
            row.topicId,
            row.partition,
            row.base,
            row.last,
            file.rows[0].file_id,
            row.byteOffset,
            row.byteSize,
          ].concat([timestampType, committedAtMs, row.maxTimestamp]),
        );
      }
    });
    return { key, bytes, baseOffsets, committedAtMs };
  }

  /** Retention or DeleteRecords: raises the log start, and drops the rows that lie wholly below it. */
  deleteRecords({ topicId, partition }: Partition, offset: bigint): Promise<void> {
    return this.#transaction(async (client) => {
      await client.query(
        `WITH dropped AS (DELETE FROM batches WHERE ${ONE_LOG} AND last_offset < $3::bigint RETURNING byte_size)
         UPDATE logs SET log_start_offset = greatest(log_start_offset, $3::bigint),
           byte_size = byte_size - (SELECT coalesce(sum(byte_size), 0) FROM dropped) WHERE ${ONE_LOG}`,
        [topicId, partition, offset],
      );
      await client.query(RETIRE_EMPTY_FILES);
    });
  }

  /** For an empty log: the broker's classic log holds the offsets from `classicStart` up to `disklessStart`. */
  async switchFromClassic(
    { topicId, partition }: Partition,
    disklessStart: bigint,
    classicStart = 0n,
  ): Promise<void> {
    await this.query(
      `UPDATE logs SET diskless_start_offset = $3, high_watermark = $3, log_start_offset = $4 WHERE ${ONE_LOG}`,
      [topicId, partition, disklessStart, classicStart],
    );
  }

  /** Prunes the rows below `tieredUpTo`, which the broker goes on serving from `remoteStart`. Needs version 16. */
  async consolidate(partition: Partition, tieredUpTo: bigint, remoteStart = 0n): Promise<void> {
    const values = [partition.topicId, partition.partition, remoteStart];
    await this.query(`UPDATE logs SET remote_log_start_offset = $3 WHERE ${ONE_LOG}`, values);
    await this.deleteRecords(partition, tieredUpTo);
  }

  /** From version 28 on this only marks the logs, and `purgeTopic` removes them later. */
  async deleteTopic(topicId: string): Promise<void> {
    if (this.#version < 28) return this.purgeTopic(topicId);
    await this.query('UPDATE logs SET deleted_at = now() WHERE topic_id = $1', [topicId]);
  }

  purgeTopic(topicId: string): Promise<void> {
    return this.#transaction(async (client) => {
      for (const table of ['batches', 'logs'])
        await client.query(`DELETE FROM ${table} WHERE topic_id = $1`, [topicId]);
      await client.query(RETIRE_EMPTY_FILES);
    });
  }

  /** The file cleaner, without its delay. */
  async cleanFiles(remove: (key: string) => unknown): Promise<void> {
    const { rows } = await this.query("DELETE FROM files WHERE state = 'deleting' RETURNING object_key");
    for (const row of rows) await remove(row.object_key);
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  async #transaction<T>(work: (client: pg.PoolClient) => Promise<T>): Promise<T> {
    const client = await this.#pool.connect();
    const ignore = (): void => {}; // The query rejects too.
    client.on('error', ignore);
    try {
      await client.query(`BEGIN; SET LOCAL search_path = ${this.#schema}`);
      const result = await work(client);
      await client.query('COMMIT');
      client.off('error', ignore).release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }
}
