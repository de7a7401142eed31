import type { ByteRange } from '@hedgerow/storage';
import type { Path, Span } from './plan.js';

const NO_BYTES = Buffer.alloc(0);

/** One range of one object, filling from its start. Its filled part is usable while the rest arrives. */
export class Extent {
  /** The object offset of the first missing byte. */
  filledTo: number;
  error: Error | null = null;
  /** The `byteOffset` of each span that a caller has checked, so that it checks each one once. */
  readonly verified = new Set<number>();

  /** Fetches that hold these bytes. A pinned extent keeps its memory. */
  pins = 0;
  /** Spans in consumers' read-ahead windows that lie here. */
  claims = 0;
  /** Whether a fetch has asked for it, rather than read-ahead alone. */
  demanded = false;
  /** When its object was committed, if whoever starts it says so. */
  committedAtMs = 0;
  /** Whether it was dropped for want of memory. */
  evicted = false;
  /** Set by whoever fills it. */
  download: Readonly<{ hurry(): void; cancel(): void }> | null = null;

  readonly #watchers = new Map<() => void, number>();

  constructor(
    readonly objectKey: string,
    readonly range: ByteRange,
    readonly path: Path,
    /** It may be longer than the range. Callers may patch filled bytes in place: they are never written again. */
    public buffer: Buffer,
    /** The only consumer that may use it, or `null` if all may. */
    readonly owner: object | null,
    readonly createdAt: number,
    public usedAt: number = createdAt,
  ) {
    this.filledTo = range.start;
  }

  get complete(): boolean {
    return this.filledTo === this.range.end;
  }

  /** Whether its memory has gone back to the budget. */
  get freed(): boolean {
    return this.buffer === NO_BYTES;
  }

  covers({ byteOffset, byteSize }: Span): boolean {
    return byteOffset >= this.range.start && byteOffset + byteSize <= this.range.end;
  }

  has({ byteOffset, byteSize }: Span): boolean {
    return byteOffset + byteSize <= this.filledTo;
  }

  /** Takes the part of `chunk`, which starts at object offset `position`, that nobody has delivered yet. */
  fill(position: number, chunk: Uint8Array): void {
    const end = position + chunk.length;
    if (end <= this.filledTo) return;
    this.buffer.set(chunk.subarray(this.filledTo - position), this.filledTo - this.range.start);
    this.filledTo = end;
    this.#notify();
  }

  /** Whoever still refers to the extent finds it empty, and never another range's bytes. */
  surrenderBuffer(): Buffer {
    const { buffer } = this;
    this.buffer = NO_BYTES;
    return buffer;
  }

  fail(error: Error): void {
    this.error = error;
    this.#notify();
  }

  /** Calls `watcher` once, when the bytes before `end` have come or never will. */
  watch(end: number, watcher: () => void): void {
    this.#watchers.set(watcher, end);
  }

  unwatch(watcher: () => void): void {
    this.#watchers.delete(watcher);
  }

  #notify(): void {
    for (const [watcher, end] of this.#watchers) {
      if (end > this.filledTo && !this.error) continue;
      this.#watchers.delete(watcher);
      watcher();
    }
  }
}
