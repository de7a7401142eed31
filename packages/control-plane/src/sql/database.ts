import type { Clock, Logger } from '@hedgerow/runtime';

export type IndexDependencies = Readonly<{ clock: Clock; logger: Logger }>;

/** The index is not one that can be used, and trying again won't help. The message says what to change. */
export class IndexSetupError extends Error {
  override readonly name = 'IndexSetupError';
}

export type Scalar = string | number | bigint | null;
export type Parameter = Scalar | readonly Scalar[];

/** An integer arrives as a bigint, a number or its digits, by driver and width: convert it before use. */
export type Row = readonly Scalar[];

export function bigintOf(value: Scalar | undefined): bigint {
  return BigInt(value as string);
}

export function bigintOrNull(value: Scalar | undefined): bigint | null {
  return value === null ? null : bigintOf(value);
}

export interface Queryable {
  /** Parameters are written `$1`. Each distinct text is prepared once per connection, so keep values out of it. */
  query(sql: string, parameters?: readonly Parameter[]): Promise<Row[]>;
}

/** Column names with their PostgreSQL types. */
export type Columns = Readonly<Record<string, 'uuid' | 'integer' | 'bigint' | 'text'>>;

export interface Dialect {
  readonly uuidType: string;
  readonly generatedKey: string;
  /** A SELECT that turns the result of `bindRows` into a table, numbered from 0 in a first column `n`. */
  selectRows(columns: Columns): string;
  /** Must be the statement's only parameters. */
  bindRows(columns: Columns, rows: readonly Row[]): Parameter[];
  /** Joins a `firstRow` to the rows on its left. After a plain JOIN, a WHERE can make SQLite scan the table first. */
  readonly probeJoin: string;
  /** The right side of a join that finds one row of `table` by an index probe, whatever the statistics say. */
  firstRow(table: string, alias: string, condition: string): string;
}

/** Its own `query` can only read. */
export interface Database extends Queryable {
  readonly dialect: Dialect;
  /** The one that its deadlines go by. */
  readonly clock: Clock;
  /** How many queries can run at once. */
  readonly maxConnections: number;
  /**
   * Transactions on one index run one at a time, across processes, so `work` needs no row locks.
   * It must wait for nothing but its own queries.
   */
  transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T>;
  /** A value that differs after any process's commit. Only where that is much cheaper than a query. */
  changeMark?(): Promise<Scalar>;
  close(): Promise<void>;
}
