import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Clock, reasonOf, sleep } from '@hedgerow/runtime';
import type Libsql from 'libsql';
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
  readonly #statements = new Map<string, (values: unknown[]) => Row[]>();

  constructor(readonly handle: Libsql.Database) {}

  async query(sql: string, parameters: readonly Parameter[] = []): Promise<Row[]> {
    // libsql aborts the process when a closed handle is used.
    if (!this.handle.open) throw new Error('The index is closed');
    const run = this.#statements.get(sql) ?? this.#prepare(sql);
    // libsql binds every number as a float.
    return run(parameters.map((value) => (typeof value === 'number' ? BigInt(value) : value)));
  }

  #prepare(sql: string): (values: unknown[]) => Row[] {
    const statement = this.handle.prepare(sql.replaceAll('$', '?'));
    const returnsRows = statement.columns().length > 0;
    if (returnsRows) statement.raw(true).safeIntegers(true);
    const run = (values: unknown[]): Row[] => {
      if (returnsRows) return statement.all(values) as Row[];
      statement.run(values);
      return [];
    };
    this.#statements.set(sql, run);
    return run;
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
  const { default: Handle } = await import('libsql');
  const handle = new Handle(path);
  const giveUpAt = clock.now() + BUSY_TIMEOUT_MS;
  for (;;) {
    try {
      handle.exec(
        `PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY`,
      );
      handle.exec('PRAGMA journal_mode = WAL');
      return new Connection(handle);
    } catch (error) {
      // The switch to WAL ignores the busy timeout when two processes create the file at once.
      const busy = (error as NodeJS.ErrnoException).code?.startsWith('SQLITE_BUSY');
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
        if (!writing.handle.open) throw new Error('The index is closed');
        writing.handle.exec('BEGIN IMMEDIATE');
        try {
          const result = await work(writing);
          writing.handle.exec('COMMIT');
          return result;
        } finally {
          if (writing.handle.inTransaction) writing.handle.exec('ROLLBACK');
        }
      }),
    changeMark: async (): Promise<Scalar> => (await reading.query('PRAGMA data_version'))[0]?.[0] ?? null,
    close: (): Promise<void> =>
      inTurn(async () => {
        for (const { handle } of [reading, writing]) if (handle.open) handle.close();
      }),
  };
}
