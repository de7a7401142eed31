import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { DatabaseSync, type SQLInputValue, type StatementSync } from 'node:sqlite';
import { type Clock, reasonOf, sleep } from '@hedgerow/runtime';
import {
  type Columns,
  type Database,
  type Dialect,
  IndexSetupError,
  type Parameter,
  type Queryable,
  type Row,
  type Scalar,
} from './database.js';

const BUSY_TIMEOUT_MS = 5000;
const OPEN_RETRY_MS = 20;
const SQLITE_BUSY = 5;

const jsonOf = (value: Scalar): string => (typeof value === 'string' ? JSON.stringify(value) : `${value}`);

const dialect: Dialect = {
  uuidType: 'text',
  probeJoin: 'CROSS JOIN',
  generatedKey: 'integer PRIMARY KEY',
  selectRows(columns: Columns): string {
    const fields = Object.keys(columns).map((name, position) => `value ->> ${position} AS ${name}`);
    return `SELECT key AS n, ${fields.join(', ')} FROM json_each($1)`;
  },
  bindRows: (_columns: Columns, rows: readonly Row[]): Parameter[] => [
    `[${rows.map((row) => `[${row.map(jsonOf).join()}]`).join()}]`,
  ],
  firstRow: (table: string, alias: string, condition: string): string =>
    `${table} ${alias} ON ${alias}.rowid = (SELECT rowid FROM ${table} WHERE ${condition} LIMIT 1)`,
};

class Connection implements Queryable {
  readonly #statements = new Map<string, StatementSync>();

  constructor(readonly handle: DatabaseSync) {}

  async query(sql: string, parameters: readonly Parameter[] = []): Promise<Row[]> {
    if (!this.handle.isOpen) throw new Error('The index is closed');
    const statement = this.#statements.getOrInsertComputed(sql, () =>
      this.handle.prepare(sql.replaceAll('$', '?')),
    );
    // A number would be bound as a float.
    const values = parameters.map((value) => (typeof value === 'number' ? BigInt(value) : value));
    return statement.all(...(values as SQLInputValue[])) as unknown as Row[];
  }
}

/** One for the process: SQLite waits for a lock by blocking the thread, which its holder here would need. */
let lastTransaction: Promise<unknown> = Promise.resolve();

function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const result = lastTransaction.then(work);
  lastTransaction = result.catch(() => {});
  return result;
}

async function connect(path: string, clock: Clock): Promise<Connection> {
  const handle = new DatabaseSync(path, { timeout: BUSY_TIMEOUT_MS, readBigInts: true, returnArrays: true });
  const giveUpAt = clock.now() + BUSY_TIMEOUT_MS;
  for (;;) {
    try {
      handle.exec('PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA journal_mode = WAL');
      return new Connection(handle);
    } catch (error) {
      // The switch to WAL ignores the busy timeout when two processes create the file at once.
      const busy = ((error as { errcode: number }).errcode & 0xff) === SQLITE_BUSY;
      if (!busy || clock.now() > giveUpAt) {
        handle.close();
        throw error;
      }
      await sleep(clock, OPEN_RETRY_MS);
    }
  }
}

/** Reads have a connection of their own, so they never see a transaction that is under way. */
export async function openSqlite(path: string, clock: Clock): Promise<Database> {
  let reading: Connection;
  let writing: Connection;
  try {
    mkdirSync(dirname(path), { recursive: true });
    writing = await connect(path, clock);
    reading = await connect(path, clock);
    await reading.query('PRAGMA query_only = ON');
  } catch (error) {
    throw new IndexSetupError(`Cannot open the SQLite index ${path}: ${reasonOf(error)}`);
  }
  return {
    dialect,
    clock,
    maxConnections: 1,
    query: (sql: string, parameters?: readonly Parameter[]): Promise<Row[]> => reading.query(sql, parameters),
    transaction: <T>(work: (transaction: Queryable) => Promise<T>): Promise<T> =>
      inTurn(async () => {
        if (!writing.handle.isOpen) throw new Error('The index is closed');
        writing.handle.exec('BEGIN IMMEDIATE');
        try {
          const result = await work(writing);
          writing.handle.exec('COMMIT');
          return result;
        } finally {
          if (writing.handle.isTransaction) writing.handle.exec('ROLLBACK');
        }
      }),
    changeMark: async (): Promise<Scalar> => (await reading.query('PRAGMA data_version'))[0]?.[0] ?? null,
    close: (): Promise<void> =>
      inTurn(async () => {
        for (const { handle } of [reading, writing]) if (handle.isOpen) handle.close();
      }),
  };
}
