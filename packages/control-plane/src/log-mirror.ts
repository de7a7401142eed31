import type { PartitionId, PartitionLog } from './batch-index.js';
import { type Layout, logColumns, positionColumn } from './read-statements.js';
import type { Sighting } from './rewind-guard.js';
import { logAt } from './rows.js';
import type { Queryable, Row, Scalar } from './sql/database.js';

/** Fewer partitions than this are quicker to look up one by one. */
const MIN_ASKED = 200;
/** So are those of a table that is more than this many times as large. */
const MAX_ROWS_PER_ASKED = 25;
const MAX_ROWS = 100_000;

/**
 * The rows of `logs` that may have been written after the snapshot $1, or all if it is null, each beside a summary:
 * the snapshot, the table's size, and a fingerprint that changes with the server and when logs come or go.
 * While nothing has been committed the table is not read. A standby's snapshots don't show that, so it always reads.
 */
function changesSince(layout: Layout): string {
  const mayDiffer = '($1::text IS DISTINCT FROM txid_current_snapshot()::text OR pg_is_in_recovery())';
  const oldestUnseen = '(txid_snapshot_xmin($1::text::txid_snapshot) % 4294967296)::text::xid';
  return `
    SELECT txid_current_snapshot()::text, summary.*, l.topic_id::text, l.partition::integer, ${logColumns(layout)},
      ${positionColumn(layout)}
    FROM (
      SELECT count(*), concat_ws(' ', pg_postmaster_start_time(), count(*), sum(uuid_hash(topic_id))) FROM logs
    ) summary
    LEFT JOIN (
      SELECT * FROM logs WHERE $1::text IS NULL OR age(xmin) BETWEEN 0 AND (SELECT age(${oldestUnseen}))
    ) l ON true
    WHERE ${mayDiffer}`;
}

type Copy = Readonly<{ fingerprint: Scalar; topics: Map<string, (PartitionLog | null)[]> }> & {
  snapshot: Scalar;
  position: number;
};

/** A copy of PostgreSQL's `logs`, so that a poll of thousands of partitions transfers only those that changed. */
export class LogMirror {
  readonly #changesSince: string;
  #copy: Copy | undefined;
  #tableRows: number | undefined;
  #lastUpdate: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly database: Queryable,
    layout: Layout,
  ) {
    this.#changesSince = changesSince(layout);
  }

  /** The logs as they are now, or `undefined` if it is cheaper to look them up one by one. */
  async read(partitions: readonly PartitionId[]): Promise<Sighting<(PartitionLog | null)[]> | undefined> {
    if (partitions.length < MIN_ASKED) return undefined;
    this.#tableRows ??= Number((await this.database.query('SELECT count(*) FROM logs'))[0]?.[0]);
    if (this.#tableRows > Math.min(MAX_ROWS, partitions.length * MAX_ROWS_PER_ASKED)) return undefined;
    const { topics, position } = await this.#updateInTurn();
    return {
      position,
      value: partitions.map(({ topicId, partition }) => topics.get(topicId)?.[partition] ?? null),
    };
  }

  /** Those that wait behind an update share its failure, so that their deadlines don't add up. */
  #updateInTurn(): Promise<Copy> {
    const update = this.#lastUpdate.then(() => this.#update());
    this.#lastUpdate = update;
    update.catch(() => {
      if (this.#lastUpdate === update) this.#lastUpdate = Promise.resolve();
    });
    return update;
  }

  async #update(): Promise<Copy> {
    const known = this.#copy;
    const rows = await this.database.query(this.#changesSince, [known?.snapshot ?? null]);
    if (known && rows.length === 0) return known;
    const [snapshot = null, tableRows, fingerprint = null] = rows[0] ?? [];
    this.#tableRows = Number(tableRows);
    if (known && known.fingerprint !== fingerprint) {
      this.#copy = undefined;
      return this.#update();
    }
    const copy = known ?? { fingerprint, snapshot, position: -1, topics: new Map() };
    copy.position = Number(rows[0]?.at(-1));
    copy.snapshot = snapshot;
    for (const row of rows) if (row[3] !== null) store(copy, row);
    this.#copy = copy;
    return copy;
  }
}

function store({ topics }: Copy, row: Row): void {
  const topicId = String(row[3]);
  const logs = topics.get(topicId) ?? [];
  logs[Number(row[4])] = logAt(row, 5);
  topics.set(topicId, logs);
}
