import type { TraceSpan } from '@hedgerow/metrics';
import type { Cancel } from '@hedgerow/runtime';
import { Cursor } from './cursor.js';
import { type FetchParts, FetchRun, routeOf } from './fetch-run.js';
import type { FetchRequest, FetchResult, PartitionRequest, Route } from './fetch-types.js';
import type { IndexGateway } from './index-gateway.js';

const SHORTEST_SWEEP_MS = 1000;
/** Clients leave out partitions that they still have buffered. For this many calls those keep their turn and setbacks. */
const REMEMBERED_CALLS = 1000;

/** One consumer's reads, one call at a time. It remembers where each partition is, in order to read ahead. */
export class Session {
  readonly #cursors = new Map<string, Map<number, Cursor>>();
  #calls = 0;
  #busy = false;
  #closed = false;
  #cancelSweep: Cancel | null = null;

  constructor(
    private readonly gateway: IndexGateway,
    private readonly parts: FetchParts,
  ) {}

  /** Whether any partition is new here, has been idle, or has gone backwards, as it does when its topic is re-created. */
  restarts(partitions: readonly PartitionRequest[]): boolean {
    const idleSince = this.parts.context.clock.now() - this.#idleMs;
    return partitions.some(({ topicId, partition, offset }) => {
      const cursor = this.#cursors.get(topicId)?.get(partition);
      if (!cursor || cursor.usedAt <= idleSince) return true;
      // A cursor stays at the offset last asked, so asking again for what was just served goes back too.
      return offset < cursor.offset || (offset === cursor.offset && cursor.servedHere);
    });
  }

  /** Says which partitions a fetch would serve, so that the rest can go to the broker meanwhile. */
  route(partitions: readonly PartitionRequest[], maxBytes: number, trace?: TraceSpan): Promise<Route[]> {
    return this.#withCursors(partitions, async (cursors) => {
      const indexUp = await this.parts.lister.list(
        cursors,
        (cursor) => Math.min(cursor.maxBytes, maxBytes),
        trace,
      );
      return cursors.map((cursor) => {
        cursor.setbacks.noteRouting();
        return routeOf(cursor, indexUp);
      });
    });
  }

  /** Never answers out of range: what the index can't prove, or the store can't give, comes back as forwarded. */
  fetch(request: FetchRequest): Promise<FetchResult> {
    return this.#withCursors(request.partitions, async (cursors) => {
      const result = await new FetchRun(this.parts, request, cursors, this.#calls).run();
      if (this.parts.context.settings.coordinateTtlMs === 0) {
        // Not the rows of reads that are still under way, or a fetch in a hurry would start them over for ever.
        for (const cursor of cursors) if (cursor.servedHere) cursor.forgetRows();
      }
      return result;
    });
  }

  close(): void {
    this.#closed = true;
    this.#cancelSweep?.();
    if (!this.#busy) this.#closeCursors(() => true);
  }

  async #withCursors<T>(
    partitions: readonly PartitionRequest[],
    work: (cursors: Cursor[]) => Promise<T>,
  ): Promise<T> {
    this.#calls++;
    const cursors = partitions.map((request) => this.#cursorFor(request));
    this.#busy = true;
    try {
      return await work(cursors);
    } finally {
      const now = this.parts.context.clock.now();
      for (const cursor of cursors) cursor.usedAt = now;
      this.#busy = false;
      if (this.#closed) this.close();
      else this.#scheduleSweep();
    }
  }

  #cursorFor(request: PartitionRequest): Cursor {
    const { context, consumer } = this.parts;
    let topic = this.#cursors.get(request.topicId);
    if (!topic) {
      topic = new Map();
      this.#cursors.set(request.topicId, topic);
    }
    let cursor = topic.get(request.partition);
    if (!cursor) {
      cursor = new Cursor(this.gateway.known(request), consumer.openTrack(), context);
      topic.set(request.partition, cursor);
    }
    cursor.usedAt = Number.POSITIVE_INFINITY; // Safe from the sweep while in use.
    cursor.maxBytes = request.maxBytes;
    cursor.confirmedEmpty = request.confirmedEmpty ?? false;
    cursor.namedInCall = this.#calls;
    cursor.moveTo(request.offset);
    const failure = cursor.setbacks.recallStraggler();
    if (failure) cursor.meet(failure.obstacle, failure.seenAt, 0);
    return cursor;
  }

  get #idleMs(): number {
    return Math.max(SHORTEST_SWEEP_MS, this.parts.context.settings.coordinateTtlMs);
  }

  #scheduleSweep(): void {
    const { clock } = this.parts.context;
    const idleMs = this.#idleMs;
    this.#cancelSweep ??= clock.after(idleMs, () => {
      this.#cancelSweep = null;
      if (this.#sweep(clock.now() - idleMs)) this.#scheduleSweep();
    });
  }

  /** Frees what idle cursors hold, and says whether any are not yet idle. */
  #sweep(usedBy: number): boolean {
    let anyActive = false;
    this.#closeCursors((cursor) => {
      if (cursor.usedAt > usedBy || cursor.listing) {
        anyActive = true;
        return false;
      }
      cursor.rest();
      return cursor.namedInCall < this.#calls - REMEMBERED_CALLS;
    });
    if (!anyActive) this.parts.consumer.readAhead([], 0);
    return anyActive;
  }

  #closeCursors(isDone: (cursor: Cursor) => boolean): void {
    for (const [topicId, topic] of this.#cursors) {
      for (const [partition, cursor] of topic) {
        if (!isDone(cursor)) continue;
        cursor.close();
        topic.delete(partition);
      }
      if (topic.size === 0) this.#cursors.delete(topicId);
    }
  }
}
