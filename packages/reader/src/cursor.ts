import type { BatchRow, FoundBatches } from '@hedgerow/control-plane';
import type { Track } from '@hedgerow/fetch-planner';
import type { ReaderContext } from './context.js';
import type { RowQuery } from './index-gateway.js';
import { type ForwardReason, firstServedOffset, forwardReason, type KnownLog } from './known-log.js';
import type { Obstacle } from './obstacle.js';
import { type FailureCause, Setbacks } from './setbacks.js';

/** How many rows to ask for before their size is known. */
const FIRST_QUERY_ROWS = 32;

/** One consumer's place in one partition, with the rows that lie ahead of it. */
export class Cursor {
  offset = -1n;
  maxBytes = 0;
  confirmedEmpty = false;
  /** Whether the latest fetch went on from the one before. */
  sequential = false;
  usedAt = 0;
  /** The session's count of calls when this partition last got records, or failed and so had its turn. */
  servedTurn = 0;
  /** Whether it has had records at its present offset. */
  servedHere = false;
  /** The session's count of calls when it was last named. */
  namedInCall = 0;
  readonly setbacks: Setbacks;
  /** The query in flight for more rows. It never rejects. */
  listing: Promise<void> | null = null;
  #listedTo = -1n;
  #meanRowBytes = 0;

  constructor(
    readonly known: KnownLog,
    readonly track: Track<BatchRow>,
    private readonly context: ReaderContext,
  ) {
    this.setbacks = new Setbacks(context.clock);
  }

  /** `null` when the reader serves this partition at its present offset. */
  get forwardReason(): ForwardReason | null {
    if (this.known.mayBePlaceholder && !this.confirmedEmpty) return 'not_indexed';
    const reason = forwardReason(this.known.log ?? null, this.offset) ?? this.setbacks.failureAt(this.offset);
    if (reason) return reason;
    // The watermark is further on, yet the index has no rows to show for it.
    return this.track.length === 0 && this.offset < this.#listedTo ? 'beyond_end' : null;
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
    this.sequential = offset <= this.#listedTo && (offset >= floor || offset > this.offset);
    this.offset = offset;
    this.servedHere = false;
    this.setbacks.clear();
    if (!this.sequential) {
      this.forgetRows();
      return;
    }
    let passed = 0;
    while ((this.track.at(passed)?.lastOffset ?? offset) < offset) passed++;
    this.context.spareRows += passed;
    this.track.advance(passed);
  }

  forgetRows(): void {
    this.context.spareRows += this.track.length;
    this.track.clear();
    this.#listedTo = this.offset;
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

  accept(query: RowQuery, { log, rows }: FoundBatches): void {
    // After a seek these rows are the wrong ones, and below the log start they would skip records.
    if (query.offset !== this.#listedTo || !log || query.offset < firstServedOffset(log)) return;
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

  /** Says whether reading again now could get the partition further. */
  meet(obstacle: Obstacle, at: number, workedMs: number): boolean {
    if (obstacle.kind === 'pending') {
      if (obstacle.held) this.setbacks.noteStraggler(obstacle.row, obstacle.held);
      return false;
    }
    const { kind, row, reason } = obstacle;
    if (kind === 'failed' || this.setbacks.struck) {
      this.fail(kind === 'damaged' ? 'corrupt' : 'store', at, workedMs, { reason, objectKey: row.objectKey });
      return false;
    }
    this.setbacks.struck = true;
    if (kind === 'missing') {
      // Retention may have removed the object since its row was listed.
      this.forgetRows();
      this.known.expire();
    }
    return true;
  }

  /** The broker gets this partition for a while. */
  fail(cause: FailureCause, at: number, workedMs: number, detail: Record<string, unknown>): void {
    this.context.reportFailure({ ...this.known.id, offset: String(this.offset), cause, ...detail });
    this.setbacks.noteFailure(cause, this.offset, at, workedMs);
    this.servedTurn = this.namedInCall;
    this.rest();
  }

  /** Lets go of its rows and reads, and keeps its place. */
  rest(): void {
    this.sequential = false;
    this.forgetRows();
  }

  close(): void {
    this.forgetRows();
    this.#listedTo = -1n; // Refuses the rows of a query still in flight.
    this.track.close();
  }
}
