import type { Extent } from './extent.js';
import type { ExtentPool } from './extent-pool.js';
import type { Held } from './lease.js';
import type { Span } from './plan.js';
import type { ReadAheadWindow } from './read-ahead-window.js';

type Entry<S> = { readonly span: S; claim: Extent | null };

/**
 * The spans that one sequential stream will want, in order. Listing them lets another consumer's cold read take
 * them along; the first few are claimed, which means read ahead.
 */
export class Track<S extends Span = Span> {
  #entries: Entry<S>[] = [];
  #claimedCount = 0;
  #claimedBytes = 0;
  bytes = 0;

  constructor(
    private readonly pool: ExtentPool,
    private readonly window: ReadAheadWindow,
    private readonly onClose: () => void,
  ) {}

  /** The bytes from its start that have been read ahead, or are being. */
  get claimedBytes(): number {
    return this.#claimedBytes;
  }

  get length(): number {
    return this.#entries.length;
  }

  at(index: number): S | undefined {
    return this.#entries.at(index)?.span;
  }

  /** What holds that span, if it was read ahead and has arrived. Use it at once: nothing keeps it in memory. */
  arrivedAt(index: number): Held | undefined {
    const { span, claim } = this.#entries[index] ?? {};
    return span && claim && !claim.freed && claim.has(span) ? claim : undefined;
  }

  append(spans: readonly S[]): void {
    for (const span of spans) {
      const entry: Entry<S> = { span, claim: null };
      this.#entries.push(entry);
      this.pool.expect(entry);
      this.bytes += span.byteSize;
    }
  }

  /** The consumer has had the first `count` spans. */
  advance(count: number): void {
    if (count === 0) return;
    const before = this.bytes;
    const wasted = this.#remove(count);
    this.window.noteAdvance(before - this.bytes, wasted);
  }

  /** The consumer went elsewhere. Reads that only it wanted are cancelled. */
  clear(): void {
    if (this.length > 1) this.window.noteJump();
    this.#remove(this.length);
  }

  /** Keeps the first `count` spans listed, with none read ahead. Gives how many it has dropped. */
  truncate(count: number): number {
    const kept = this.#entries.slice(0, count).map(({ span }) => span);
    const before = this.length;
    this.append(kept); // First, so that their bytes are expected all along.
    this.#remove(before);
    return before - kept.length;
  }

  close(): void {
    this.clear();
    this.onClose();
  }

  /** @internal The spans that would have to be claimed for the claims to reach `windowBytes`. */
  unclaimedWithin(windowBytes: number): S[] {
    const spans: S[] = [];
    for (let bytes = this.#claimedBytes; bytes < windowBytes;) {
      const span = this.#entries[this.#claimedCount + spans.length]?.span;
      if (!span) break;
      spans.push(span);
      bytes += span.byteSize;
    }
    return spans;
  }

  /** @internal */
  claimNext(extent: Extent): void {
    const entry = this.#entries[this.#claimedCount];
    if (!entry) return;
    entry.claim = extent;
    this.#claimedCount++;
    this.#claimedBytes += entry.span.byteSize;
    if (++extent.claims === 1) this.pool.place(extent);
  }

  #remove(count: number): boolean {
    let wasted = false;
    for (const entry of this.#entries.splice(0, count)) {
      const { span, claim } = entry;
      this.bytes -= span.byteSize;
      this.pool.unexpect(entry);
      if (!claim) continue;
      this.#claimedCount--;
      this.#claimedBytes -= span.byteSize;
      wasted ||= claim.evicted && !claim.demanded;
      if (--claim.claims === 0) this.pool.place(claim);
    }
    return wasted;
  }
}
