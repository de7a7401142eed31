import { reasonOf, repeat } from '@hedgerow/runtime';
import type { Database, Dialect, IndexDependencies, Parameter, Row, Scalar } from './database.js';

const CHECK_INTERVAL_MS = 2000;

/**
 * Reads from a replica only while it has replayed all that the primary had at the check before. An archive trails
 * its broker anyway, so the broker's watermarks can't expose a frozen replica as they do beside Inkless.
 */
export class WatchedReplica implements Database {
  readonly dialect: Dialect;
  readonly transaction: Database['transaction'];
  readonly #closing = new AbortController();
  #primaryPosition: Scalar = null;
  #state: 'unproven' | 'current' | 'behind' = 'unproven';

  constructor(
    private readonly replica: Database,
    private readonly primary: Database,
    private readonly dependencies: IndexDependencies,
  ) {
    this.dialect = primary.dialect;
    this.transaction = (work) => primary.transaction(work);
    const schedule = {
      intervalMs: CHECK_INTERVAL_MS,
      failure: 'Could not compare the read replica with the primary',
      signal: this.#closing.signal,
    };
    void repeat(dependencies, schedule, () => this.#check());
  }

  query(sql: string, parameters?: readonly Parameter[]): Promise<Row[]> {
    return (this.#state === 'current' ? this.replica : this.primary).query(sql, parameters);
  }

  /** Leaves the primary to its owner. */
  close(): Promise<void> {
    this.#closing.abort();
    return this.replica.close();
  }

  async #check(): Promise<void> {
    if (this.#primaryPosition !== null) this.#note(await this.#findFault().catch(reasonOf));
    const [row] = await this.primary.query('SELECT pg_current_wal_flush_lsn()::text');
    this.#primaryPosition = row?.[0] ?? null;
  }

  async #findFault(): Promise<string | null> {
    const sql = 'SELECT (pg_last_wal_replay_lsn() >= $1::pg_lsn)::integer';
    const [row] = await this.replica.query(sql, [this.#primaryPosition]);
    if (row?.[0] === null) return 'It is not a streaming replica, so its lag is unknown';
    return row?.[0] === 1 ? null : `It is over ${CHECK_INTERVAL_MS} ms behind`;
  }

  #note(fault: string | null): void {
    const { logger } = this.dependencies;
    const state = fault === null ? 'current' : 'behind';
    if (state === this.#state || this.#closing.signal.aborted) return;
    this.#state = state;
    if (fault === null) logger.info({}, 'Reading the index from its replica');
    else logger.warn({ reason: fault }, 'Reading the index from its primary, not from its replica');
  }
}
