import type { TraceSpan } from '@hedgerow/metrics';
import type { ReaderContext } from './context.js';
import type { Cursor } from './cursor.js';
import type { IndexGateway } from './index-gateway.js';

/** How late a fetch may learn that the log start has moved. */
const LOG_MAX_AGE_MS = 100;
/** Partitions that are forwarded lose nothing by an old answer. */
const UNINDEXED_MAX_AGE_MS = 1000;
const ROWS_PER_CURSOR = { fewest: 4, most: 8192 };
/** The first query learns the size of the rows, and the second can then ask for enough. */
const MAX_ROUNDS = 2;

/** Finds the batches for cursors: what a fetch needs now, and what read-ahead will need next. */
export class RowLister {
  constructor(
    private readonly gateway: IndexGateway,
    private readonly context: ReaderContext,
  ) {}

  /** Brings each cursor's log up to date, and its rows up to `bytesFor` it. False if the index failed. */
  async list(
    cursors: readonly Cursor[],
    bytesFor: (cursor: Cursor) => number,
    trace?: TraceSpan,
  ): Promise<boolean> {
    const startedAt = this.context.clock.now();
    for (let round = 0; round < MAX_ROUNDS && this.gateway.up; round++) {
      const maxRows = this.#rowCap(cursors);
      const short: Cursor[] = [];
      const stale: Cursor[] = [];
      for (const cursor of cursors) {
        if (cursor.known.log === undefined || this.#isShort(cursor, bytesFor(cursor), maxRows))
          short.push(cursor);
        else if (round === 0 && this.#isStale(cursor, startedAt)) stale.push(cursor);
      }
      if (short.length === 0 && stale.length === 0) break;

      const lookup = trace?.child('index.lookup', { 'hedgerow.partitions': short.length + stale.length });
      this.#query(short, bytesFor, maxRows);
      const refreshed = stale.length > 0 ? this.gateway.refresh(stale.map(({ known }) => known)) : null;
      const outcomes = await Promise.allSettled(new Set([refreshed, ...short.map(({ listing }) => listing)]));
      lookup?.end();
      if (outcomes.some(({ status }) => status === 'rejected')) return false;
    }
    return this.gateway.up;
  }

  /** Tops up in the background, once a third is gone, so that each query is worth its cost. */
  listAhead(cursors: readonly Cursor[], horizonBytes: number): void {
    const maxRows = this.#rowCap(cursors);
    const low = cursors.filter((cursor) =>
      this.#isShort(cursor, cursor.maxBytes + (horizonBytes * 2) / 3, maxRows),
    );
    this.#query(low, (cursor) => cursor.maxBytes + horizonBytes, maxRows);
  }

  #isShort(cursor: Cursor, bytes: number, maxRows: number): boolean {
    return (
      cursor.hasUnlisted &&
      cursor.track.length <= maxRows / 2 &&
      cursor.remainingBytes < Math.max(1, bytes) &&
      cursor.forwardReason === null
    );
  }

  #isStale({ known, offset }: Cursor, now: number): boolean {
    const { log, askedAt } = known;
    // The client has seen further than we have, from the broker or from another reader.
    if (log && !log.archived && offset > log.highWatermark) return true;
    return now - askedAt > (log ? LOG_MAX_AGE_MS : UNINDEXED_MAX_AGE_MS);
  }

  /** A fetch's cursors share half of the rows that other fetches leave. */
  #rowCap(cursors: readonly Cursor[]): number {
    let available = this.context.spareRows;
    let behind = 0;
    for (const cursor of cursors) {
      available += cursor.track.length;
      if (cursor.hasUnlisted || cursor.known.log === undefined) behind++;
    }
    const share = Math.floor(available / 2 / Math.max(1, behind));
    return Math.max(ROWS_PER_CURSOR.fewest, Math.min(ROWS_PER_CURSOR.most, share));
  }

  #query(cursors: readonly Cursor[], bytesFor: (cursor: Cursor) => number, maxRows: number): void {
    const asks = cursors
      .filter(({ listing }) => !listing)
      .map((cursor) => ({ cursor, query: cursor.queryFor(bytesFor(cursor), maxRows) }));
    if (asks.length === 0) return;
    const listing = this.gateway
      .findRows(asks.map(({ query }) => query))
      .catch(() => []) // The gateway has logged it, and is now down.
      .then((results) => {
        for (const [index, { cursor, query }] of asks.entries()) {
          const found = results[index];
          cursor.listing = null;
          if (found) cursor.accept(query, found);
        }
      });
    for (const { cursor } of asks) cursor.listing = listing;
  }
}
