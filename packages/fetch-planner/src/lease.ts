import type { Extent } from './extent.js';
import type { ExtentPool } from './extent-pool.js';
import type { Span } from './plan.js';

/** A span's bytes start at `byteOffset - range.start` in `buffer`, once `has(span)`. */
export type Held = Pick<
  Extent,
  'objectKey' | 'range' | 'path' | 'buffer' | 'error' | 'freed' | 'complete' | 'verified' | 'has'
>;

/** One caller's hold on the extents of its spans. They stay in memory until `release`. */
export class Lease {
  readonly #bySpan = new Map<Span, Extent>();
  readonly #neededEnds = new Map<Extent, number>();
  #pending = 0;
  /** Called each time that the spans in one range have arrived or failed. */
  onProgress: (() => void) | null = null;

  readonly #onArrival = (): void => {
    this.#pending--;
    this.onProgress?.();
  };

  constructor(
    private readonly pool: ExtentPool,
    private readonly onDiscard: (extent: Extent) => void,
    /**
     * For a consumer of several streams, a cold read arrives all at once. Otherwise the streams that lie first in
     * each object would outrun the rest, and all the objects in between would have to stay in memory.
     */
    private readonly keepsAbreast: boolean,
  ) {}

  /** Whether every span has either arrived or failed. */
  get settled(): boolean {
    return this.#pending === 0;
  }

  /** `undefined` for a span that there was no room to read this time. */
  holding(span: Span): Held | undefined {
    return this.#bySpan.get(span);
  }

  /** Whether the span's read has yet to arrive or fail. */
  awaits(span: Span): boolean {
    const extent = this.#bySpan.get(span);
    return extent !== undefined && !extent.error && extent.filledTo < this.#endFor(span, extent);
  }

  /** Resolves once the lease has settled, or `signal` aborts. */
  wait(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (this.settled || signal.aborted) return resolve();
      const finish = (): void => {
        this.onProgress = null;
        signal.removeEventListener('abort', finish);
        resolve();
      };
      this.onProgress = () => this.settled && finish();
      signal.addEventListener('abort', finish);
    });
  }

  /** The span's bytes are damaged: whoever asks next reads them from the store again. */
  discard(span: Span): void {
    const extent = this.#bySpan.get(span);
    if (extent) this.onDiscard(extent);
  }

  release(): void {
    for (const extent of this.#neededEnds.keys()) {
      extent.unwatch(this.#onArrival);
      this.pool.unpin(extent);
    }
    this.#neededEnds.clear();
    this.#bySpan.clear();
    this.#pending = 0;
  }

  /** @internal */
  add(span: Span, extent: Extent): void {
    const previousEnd = this.#neededEnds.get(extent);
    const end = Math.max(previousEnd ?? 0, this.#endFor(span, extent));
    this.#bySpan.set(span, extent);
    this.#neededEnds.set(extent, end);
    if (previousEnd === undefined) this.pool.pin(extent);
    if (end <= extent.filledTo) return;
    if ((previousEnd ?? 0) <= extent.filledTo) this.#pending++;
    extent.watch(end, this.#onArrival);
  }

  #endFor({ byteOffset, byteSize }: Span, { path, range }: Extent): number {
    return this.keepsAbreast && path === 'cold' ? range.end : byteOffset + byteSize;
  }
}
