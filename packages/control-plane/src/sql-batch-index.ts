import type {
  BatchIndex,
  BatchQuery,
  BatchRow,
  FoundBatches,
  PartitionId,
  PartitionLog,
} from './batch-index.js';
import { LogMemo } from './log-memo.js';
import { LogMirror } from './log-mirror.js';
import {
  type Layout,
  PARTITION_COLUMNS,
  positionColumn,
  QUERY_COLUMNS,
  type ReadStatements,
  readStatements,
} from './read-statements.js';
import type { RewindGuard, Sighting } from './rewind-guard.js';
import { batchRowAt, LOG_COLUMN_COUNT, logAt } from './rows.js';
import type { Database, Row } from './sql/database.js';
import { PostgresDatabase } from './sql/postgres.js';
import { TimeLookups } from './time-lookups.js';

/** `reading` may be a replica, or the same as `primary`. */
export type Databases = Readonly<{ reading: Database; primary: Database }>;

/** Callers may say `Infinity`. */
const limitOf = (limit: number): number => Math.min(Math.ceil(limit), Number.MAX_SAFE_INTEGER);

type Logs = (PartitionLog | null)[];

function logsOf(rows: readonly Row[]): Sighting<Logs> {
  const logs = new Array<PartitionLog | null>(rows.length).fill(null);
  for (const row of rows) logs[Number(row[0])] = logAt(row, 1);
  return { position: Number(rows[0]?.[1 + LOG_COLUMN_COUNT]), value: logs };
}

export class SqlBatchIndex implements BatchIndex {
  readonly mayHoldArchives: boolean;
  readonly #reading: Database;
  readonly #primary: Database;
  readonly #statements: ReadStatements;
  readonly #byTime: TimeLookups;
  readonly #mirror: LogMirror;
  readonly #guard: RewindGuard | undefined;
  readonly #positionSql: string;
  #memo: LogMemo | undefined;

  constructor({ reading, primary }: Databases, layout: Layout, guard?: RewindGuard) {
    this.mayHoldArchives = layout.owner === 'hedgerow';
    this.#reading = reading;
    this.#primary = primary;
    this.#statements = readStatements(reading.dialect, layout);
    this.#byTime = new TimeLookups({ database: reading, owner: layout.owner, index: this });
    this.#mirror = new LogMirror(reading, layout);
    this.#guard = guard;
    this.#positionSql = `SELECT ${positionColumn(layout)}`;
  }

  async findBatches(queries: readonly BatchQuery[]): Promise<FoundBatches[]> {
    return queries.length === 0 ? [] : this.#guarded(this.#reading, () => this.#findBatches(queries));
  }

  async readLogs(partitions: readonly PartitionId[]): Promise<Logs> {
    return partitions.length === 0 ? [] : this.#guarded(this.#reading, () => this.#readLogs(partitions));
  }

  async confirmLogs(partitions: readonly PartitionId[]): Promise<Logs> {
    return partitions.length === 0 ? [] : this.#guarded(this.#primary, () => this.#confirmLogs(partitions));
  }

  findRowByTime(partition: PartitionId, timestamp: bigint, fromOffset: bigint): Promise<BatchRow | null> {
    return this.#byTime.firstReaching(partition, timestamp, fromOffset);
  }

  findRowWithMaxTime(partition: PartitionId, fromOffset: bigint): Promise<BatchRow | null> {
    return this.#byTime.latestInTime(partition, fromOffset);
  }

  async archivedTopics(): Promise<string[]> {
    if (!this.mayHoldArchives) return [];
    return this.#guarded(this.#primary, async () => {
      const rows = await this.#primary.query('SELECT DISTINCT topic_name FROM logs WHERE archived = 1');
      return { position: await this.#primaryPosition(), value: rows.map(([name]) => String(name)) };
    });
  }

  async close(): Promise<void> {
    await Promise.all([this.#reading.close(), this.#primary.close()]);
  }

  async #guarded<Value>(database: Database, lookup: () => Promise<Sighting<Value>>): Promise<Value> {
    if (!this.#guard) return (await lookup()).value;
    return this.#guard.admit(lookup, database === this.#primary ? undefined : () => this.#primaryPosition());
  }

  async #primaryPosition(): Promise<number> {
    return Number((await this.#primary.query(this.#positionSql))[0]?.[0]);
  }

  async #findBatches(queries: readonly BatchQuery[]): Promise<Sighting<FoundBatches[]>> {
    const asked = queries.map((query) => [
      query.topicId,
      query.partition,
      query.offset < 0n ? 0n : query.offset,
      limitOf(query.maxBytes),
      limitOf(query.maxRows),
    ]);
    const parameters = this.#reading.dialect.bindRows(QUERY_COLUMNS, asked);
    const found = queries.map((): { log: PartitionLog | null; rows: BatchRow[] } => ({
      log: null,
      rows: [],
    }));
    const rows = await this.#reading.query(this.#statements.findBatches, parameters);
    for (const row of rows) {
      const result = found[Number(row[0])];
      const step = Number(row[1]);
      if (!result) continue;
      if (step === 0) result.log = logAt(row, 2);
      else result.rows[step - 1] = batchRowAt(row, 2 + LOG_COLUMN_COUNT);
    }
    // A deleted topic's rows outlive its logs for a moment.
    for (const result of found) if (!result.log || result.log.withheld) result.rows = [];
    return { position: Number(rows[0]?.at(-1)), value: found };
  }

  async #readLogs(partitions: readonly PartitionId[]): Promise<Sighting<Logs>> {
    const read = async (asked: readonly PartitionId[]): Promise<Sighting<Logs>> =>
      logsOf(await this.#queryLogs(this.#reading, this.#statements.readLogs, asked));
    if (!this.#reading.changeMark) return (await this.#mirror.read(partitions)) ?? read(partitions);
    const mark = await this.#reading.changeMark();
    if (mark !== this.#memo?.mark || this.#memo.isFull) this.#memo = new LogMemo(mark);
    return this.#memo.read(partitions, read);
  }

  async #confirmLogs(partitions: readonly PartitionId[]): Promise<Sighting<Logs>> {
    const primary = this.#primary;
    if (!(primary instanceof PostgresDatabase)) return this.#readLogs(partitions);
    const sql = `SELECT *, pg_is_in_recovery()::integer FROM (${this.#statements.readLogs}) found`;
    const rows = await this.#queryLogs(primary, sql, partitions);
    if (rows[0]?.at(-1) === 1) {
      primary.dropIdleConnections();
      throw new Error('The PostgreSQL server is a standby, so it cannot confirm where a log ends');
    }
    return logsOf(rows);
  }

  #queryLogs(database: Database, sql: string, partitions: readonly PartitionId[]): Promise<Row[]> {
    const asked = partitions.map(({ topicId, partition }) => [topicId, partition]);
    return database.query(sql, database.dialect.bindRows(PARTITION_COLUMNS, asked));
  }
}
