import type { BatchRow, FoundBatches } from '@hedgerow/control-plane';
import type { Track } from '@hedgerow/fetch-planner';
import type { ReaderContext } from './context.js';
import type { RowQuery } from './index-gateway.js';
import type { KnownLog } from './known-log.js';
import { firstServedOffset } from './locate.js';

/** How many rows to ask for before their size is known. */
const FIRST_QUERY_ROWS = 64;

/** The index rows that lie ahead of one consumer in one partition. */
export class ListedRows {
  /** Whether a query for more is in flight. */
  listing = false;
  #listedTo: bigint;
  #revision = -1;
  #meanRowBytes = 0;

  constructor(
    readonly known: KnownLog,
    readonly track: Track<BatchRow>,
    private offset: bigint,
    private readonly context: ReaderContext,
  ) {
    this.#listedTo = offset;
  }

  /** Whether the index has rows that are not on the track. */
  get hasUnlisted(): boolean {
    return this.#listedTo < (this.known.log?.highWatermark ?? 0n);
  }

  /** Roughly the bytes of the first row that lie before the offset. */
  get passedBytes(): number {
    const first = this.track.at(0);
    if (!first || this.offset <= first.baseOffset) return 0;
    const share = Number(this.offset - first.baseOffset) / Number(first.lastOffset - first.baseOffset + 1n);
    return Math.floor(first.byteSize * share);
  }

  get remainingBytes(): number {
    return this.track.bytes - this.passedBytes;
  }

  /** Rows are let go only when the client asks for what follows them, since it may ask for them again. */
  moveTo(offset: bigint): void {
    if (offset === this.offset) return;
    const floor = this.track.at(0)?.baseOffset ?? this.offset;
    const isSequential = offset <= this.#listedTo && (offset >= floor || offset > this.offset);
    this.offset = offset;
    if (!isSequential) {
      this.forget();
      return;
    }
    let passed = 0;
    while ((this.track.at(passed)?.lastOffset ?? offset) < offset) passed++;
    this.skip(passed);
  }

  skip(count: number): void {
    this.context.spareRows += count;
    this.track.advance(count);
  }

  forget(): void {
    this.context.spareRows += this.track.length;
    this.track.clear();
    this.#listedTo = this.offset;
  }

  /** The first row's bytes stay in memory until that is needed for something else. */
  keepFirst(): void {
    const first = this.track.at(0);
    this.context.spareRows += this.track.truncate(1);
    if (first) this.#listedTo = first.lastOffset + 1n;
  }

  /** Forgets rows that have since been cut, filled in or merged. */
  revise(revision: number): void {
    if (revision === this.#revision) return;
    this.#revision = revision;
    this.forget();
  }

  /** The query that would bring the track to `bytes`, within `maxRows` in all. */
  queryFor(bytes: number, maxRows: number): RowQuery {
    const maxBytes = Math.max(1, Math.ceil(bytes - this.remainingBytes));
    const likelyRows = this.#meanRowBytes
      ? Math.ceil((1.25 * maxBytes) / this.#meanRowBytes) + 1
      : FIRST_QUERY_ROWS;
    return {
      known: this.known,
      offset: this.#listedTo,
      maxBytes,
      maxRows: Math.max(1, Math.min(likelyRows, maxRows - this.track.length)),
    };
  }

  /** Takes the rows that were found from `offset` on. */
  accept(offset: bigint, { log, rows }: FoundBatches): void {
    if (!log || log.withheld) return;
    this.revise(log.revision);
    // After a seek these rows are the wrong ones, and below the log start they would skip records.
    if (offset !== this.#listedTo || offset < firstServedOffset(log)) return;
    const last = rows.at(-1);
    if (!last) {
      if (log.highWatermark > this.#listedTo) this.#listedTo = log.highWatermark;
      return;
    }
    const bytesBefore = this.track.bytes;
    this.track.append(rows);
    this.context.spareRows -= rows.length;
    this.#meanRowBytes = (this.track.bytes - bytesBefore) / rows.length;
    this.#listedTo = last.lastOffset + 1n;
  }

  close(): void {
    this.offset = -1n; // Refuses the rows of a query still in flight.
    this.forget();
    this.track.close();
  }
}
