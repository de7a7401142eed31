import { type Clock, reasonOf, repeat } from '@hedgerow/runtime';
import {
  bigintOf,
  type Database,
  type Dialect,
  type IndexDependencies,
  type Parameter,
  type Row,
} from './database.js';
import { isOutage } from './outage.js';

const CHECK_INTERVAL_MS = 2000;

/** Progress in transaction ids, not in WAL positions, whose functions Aurora refuses. */
const PROGRESS = `SELECT txid_snapshot_xmin(now), txid_snapshot_xmax(now), pg_is_in_recovery()::integer
  FROM txid_current_snapshot() now`;

/**
 * Reads from a replica only while it has replayed all that the primary had at the check before. An archive trails
 * its broker anyway, so the broker's watermarks can't expose a frozen replica as they do beside Inkless.
 */
export class WatchedReplica implements Database {
  readonly dialect: Dialect;
  readonly clock: Clock;
  readonly maxConnections: number;
  readonly transaction: Database['transaction'];
  readonly #closing = new AbortController();
  #primaryProgress: Row | undefined;
  #state: 'unproven' | 'current' | 'behind' = 'unproven';

  constructor(
    private readonly replica: Database,
    private readonly primary: Database,
    private readonly dependencies: IndexDependencies,
  ) {
    this.dialect = primary.dialect;
    this.clock = primary.clock;
    this.maxConnections = Math.min(primary.maxConnections, replica.maxConnections);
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
    if (this.#primaryProgress) this.#note(await this.#findFault(this.#primaryProgress).catch(reasonOf));
    try {
      [this.#primaryProgress] = await this.primary.query(PROGRESS);
    } catch (error) {
      // A primary that is down commits nothing, so its last progress still holds.
      if (isOutage(error)) return;
      this.#primaryProgress = undefined;
      this.#note(`The primary does not tell its progress: ${reasonOf(error)}`);
    }
  }

  async #findFault([oldestOpen, next]: Row): Promise<string | null> {
    const [row = []] = await this.replica.query(PROGRESS);
    if (row[2] !== 1) return 'It is not a standby, so its lag is unknown';
    const hasReplayed = bigintOf(row[0]) >= bigintOf(oldestOpen) && bigintOf(row[1]) >= bigintOf(next);
    return hasReplayed ? null : `It is over ${CHECK_INTERVAL_MS} ms behind`;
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
