import type { TraceSpan } from '@hedgerow/metrics';
import type { Admission } from './admission.js';
import type { PlannerContext } from './context.js';
import type { Extent } from './extent.js';
import { FAIR_SHARE } from './extent-pool.js';
import { interleave } from './interleave.js';
import type { Held, Lease } from './lease.js';
import type { Span } from './plan.js';
import type { ReadAheadWindow } from './read-ahead-window.js';
import { Track } from './track.js';

/** One client's reads: its place in the lanes' fair queues, its tracks, and its read-ahead window. */
export class Consumer {
  /** How many reads have been started for it, hedges and retries aside. */
  startedReads = 0;
  readonly #tracks = new Set<Track>();

  constructor(
    private readonly context: PlannerContext,
    private readonly admission: Admission,
    /** The consumers that have more to read than one fetch, among whom read-ahead memory is shared. */
    private readonly lagging: Set<Consumer>,
    private readonly window: ReadAheadWindow,
  ) {}

  get trackCount(): number {
    return this.#tracks.size;
  }

  /** Leases as many of the spans, in order, as there is room for; at least the first. `signal` ends a wait for memory. */
  async read(spans: readonly Span[], signal: AbortSignal, trace?: TraceSpan): Promise<Lease> {
    return this.#noted(await this.admission.lease(spans, this, signal, trace));
  }

  /** As `read`, but `null` where that would wait for memory. */
  tryRead(spans: readonly Span[], trace?: TraceSpan): Lease | null {
    const lease = this.admission.tryLease(spans, this, trace);
    return lease && this.#noted(lease);
  }

  /** Keeps what an earlier lease held in memory, if it still is, until the returned function is called. */
  keep(helds: Iterable<Held>): () => void {
    const { pool } = this.admission;
    const extents = [...new Set(helds)].filter(({ freed }) => !freed) as Extent[];
    for (const extent of extents) pool.pin(extent);
    return () => {
      for (const extent of extents.splice(0)) pool.unpin(extent);
    };
  }

  openTrack<S extends Span>(): Track<S> {
    const track: Track<S> = new Track(this.admission.pool, this.window, () => {
      this.#tracks.delete(track);
      if (this.#tracks.size === 0) this.lagging.delete(this);
    });
    this.#tracks.add(track);
    return track;
  }

  /**
   * Reads ahead on the given tracks, which have more than the consumer's present fetch. Returns how many bytes
   * each should list: more than the window, so that other consumers' reads can take them along. With
   * `fetchBytes`, the size of the consumer's fetches, the window opens before it has taken anything.
   */
  readAhead(tracks: readonly Track[], maxBytes: number, fetchBytes = 0): number {
    if (tracks.length === 0 || maxBytes === 0) {
      this.lagging.delete(this);
      return 0;
    }
    this.lagging.add(this);
    const limitBytes = Math.min(maxBytes, (this.context.memory.limitBytes * FAIR_SHARE) / this.lagging.size);
    const windowBytes = Math.min(limitBytes, this.window.bytesFor(fetchBytes, this.trackCount));
    // A client leaves out the partitions whose records it still holds. They keep their part of the window.
    const sharing = new Set(tracks);
    let roomBytes = limitBytes;
    for (const track of this.#tracks) {
      if (track.claimedBytes > 0) sharing.add(track);
      roomBytes -= track.claimedBytes;
    }
    // Each track gets a span at least, so thousands of them could overrun the limit. Those with least go first.
    const lists: Readonly<{ track: Track; span: Span }>[][] = [];
    for (const track of tracks.toSorted((a, b) => a.claimedBytes - b.claimedBytes)) {
      if (roomBytes <= 0) break;
      const spans = track.unclaimedWithin(windowBytes / sharing.size);
      for (const { byteSize } of spans) roomBytes -= byteSize;
      lists.push(spans.map((span) => ({ track, span })));
    }
    const wanted = interleave(lists);
    this.admission.readAhead(
      wanted.map(({ span }) => span),
      this,
      (index, extent) => wanted[index]?.track.claimNext(extent),
    );
    return (windowBytes + Math.min(2 * limitBytes, 8 * windowBytes)) / sharing.size;
  }

  close(): void {
    for (const track of this.#tracks) track.close();
  }

  #noted(lease: Lease): Lease {
    if (!lease.settled) this.window.noteWait();
    return lease;
  }
}
