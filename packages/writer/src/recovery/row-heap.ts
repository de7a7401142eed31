import { DatabaseSync, type StatementSync } from 'node:sqlite';
import { deserialize, serialize } from 'node:v8';
import { type LocatedRow, type PartitionId, partitionKey } from '@hedgerow/control-plane';

export type FoundRow = LocatedRow &
  Readonly<{
    /** What its archive had when the row was written. */
    cuts: number;
    /** An index, an entry or a merge had it. Any other may be of an upload that no entry took. */
    wasCommitted: boolean;
  }>;

const ROWS_PER_QUERY = 200;

/** Sorts rows, which may overlap, in a scratch file: an archive can have more than fit in memory. */
export class RowHeap implements Disposable {
  readonly #database: DatabaseSync;
  readonly #insert: StatementSync;
  readonly #select: StatementSync;
  readonly #delete: StatementSync;
  readonly #places = new WeakMap<FoundRow, bigint[]>();
  #count = 0n;

  constructor(path: string) {
    this.#database = new DatabaseSync(path, { readBigInts: true, returnArrays: true });
    this.#database.exec(`PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
      CREATE TABLE heap (log text, base integer, minus_last integer, n integer, row blob,
        PRIMARY KEY (log, base, minus_last, n)) WITHOUT ROWID; BEGIN`);
    this.#insert = this.#database.prepare('INSERT INTO heap VALUES (?, ?, ?, ?, ?)');
    this.#delete = this.#database.prepare('DELETE FROM heap WHERE (log, base, minus_last, n) = (?, ?, ?, ?)');
    this.#select = this.#database.prepare(
      `SELECT row, base, minus_last, n FROM heap WHERE log = ? AND (base, minus_last, n) > (?, ?, ?)
       ORDER BY base, minus_last, n LIMIT ${ROWS_PER_QUERY}`,
    );
  }

  add(row: FoundRow): void {
    this.#insert.run(partitionKey(row), row.baseOffset, -row.lastOffset, this.#count++, serialize(row));
  }

  /** For a row that `rowsOf` has given. */
  remove(row: FoundRow): void {
    this.#delete.run(partitionKey(row), ...(this.#places.get(row) as bigint[]));
  }

  /** By base offset, and then the longest first. */
  *rowsOf(log: PartitionId): Generator<FoundRow, undefined> {
    for (let after = [-1n, 0n, 0n]; ;) {
      const found = this.#select.all(partitionKey(log), ...after) as unknown as [Uint8Array, ...bigint[]][];
      for (const [bytes, ...place] of found) {
        const row: FoundRow = deserialize(bytes);
        this.#places.set(row, place);
        yield row;
        after = place;
      }
      if (found.length < ROWS_PER_QUERY) return;
    }
  }

  [Symbol.dispose](): void {
    this.#database.close();
  }
}
