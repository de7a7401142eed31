import type { Consumer } from '@hedgerow/fetch-planner';
import type { Cancel } from '@hedgerow/runtime';
import type { Answer } from './answer.js';
import { boundsOf } from './bounds.js';
import { BrokerSource } from './broker-source.js';
import { Collection } from './collect.js';
import { Locator } from './locator.js';
import type { Bounds, PartitionStream } from './partition-stream.js';
import { SessionGrants } from './session-grants.js';
import type { BrokerSide, FetchTerms, SessionParts, SharedParts } from './session-parts.js';
import type { Sources } from './sources.js';
import { StoreSource } from './store-source.js';
import { Streams } from './streams.js';

/** How long reads are kept for a consumer that is away. Some clients hang up at their deadline, and come back. */
const KEEP_MS = 2000;
const SWEEP_INTERVAL_MS = 1000;

/** One consumer's partition streams, and the work that goes on for them between its fetches. One fetch at a time. */
export class FetchSession {
  readonly streams: Streams;
  readonly #parts: SessionParts;
  readonly #sources: Sources;
  #collection: Collection | null = null;
  #fetches = 0;
  #failure: Readonly<{ error: unknown }> | null = null;
  #awaySince = 0;
  #cancelSweep: Cancel | null = null;

  constructor(
    shared: SharedParts,
    readonly consumer: Consumer,
    broker: BrokerSide | null,
  ) {
    const wake = (): void => this.#collection?.wake();
    const fail = (error: unknown): void => {
      this.#failure ??= { error };
      this.#collection?.fail(error);
    };
    this.streams = new Streams(shared.watcher, shared.context.clock, wake);
    const inBackground = (work: Promise<unknown>): void => void work.then(wake, fail);
    const parts = { ...shared, streams: this.streams, consumer, broker, wake, inBackground };
    const grants = broker && new SessionGrants(parts, broker);
    this.#parts = parts;
    this.#sources = {
      grants,
      locator: new Locator(parts, grants),
      store: new StoreSource(parts),
      broker: broker && new BrokerSource(parts, broker),
    };
  }

  /** Waits for records at the streams' positions. It rejects only when the broker's connection has failed. */
  collect(terms: FetchTerms): Promise<Answer> {
    const { clock } = this.#parts.context;
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure.error;
      const ending =
        <T>(settle: (result: T) => void) =>
        (result: T): void => {
          this.#collection = null;
          this.#awaySince = clock.now();
          this.#scheduleSweep();
          settle(result);
        };
      // What was true when their rows were listed must be checked again before any is sent.
      this.streams.relocate([...this.streams.in.reading]);
      const fetch = Object.assign(terms, { number: ++this.#fetches, startedAt: clock.now() });
      const outcome = { resolve: ending(resolve), reject: ending(reject) };
      this.#collection = new Collection(this.#parts, this.#sources, fetch, outcome);
      this.#collection.start();
    });
  }

  boundsOf(stream: PartitionStream): Bounds {
    return boundsOf(stream, this.#parts.ranges);
  }

  /** The fetch in progress waits no longer than this, from its start, for new records. */
  shorten(waitMs: number): void {
    this.#collection?.shorten(waitMs);
  }

  /** The fetch in progress answers now. */
  stop(): void {
    this.#collection?.stop();
  }

  /** Drops all streams. With `keepsReads`, reads under way go on for a while, for the consumer's next connection. */
  close(keepsReads: boolean): void {
    const { store, broker } = this.#sources;
    this.stop();
    for (const stream of this.streams.all()) this.streams.pause(stream);
    this.streams.prune();
    broker?.close();
    this.consumer.close();
    this.#cancelSweep?.();
    if (keepsReads && store.holdsReads) this.#parts.context.lingering.add(store, KEEP_MS);
    else store.letGo();
  }

  #scheduleSweep(): void {
    this.#cancelSweep ??= this.#parts.context.clock.after(SWEEP_INTERVAL_MS, () => {
      this.#cancelSweep = null;
      if (this.#sweep()) this.#scheduleSweep();
    });
  }

  /** Frees what is held for partitions that are left out, and for a consumer that is away. Says whether any is left. */
  #sweep(): boolean {
    const { clock, settings } = this.#parts.context;
    const { store, broker } = this.#sources;
    const { streams } = this;
    const now = clock.now();
    const restMs = Math.max(KEEP_MS, settings.coordinateTtlMs);
    streams.restPaused(now - restMs);
    if (this.#collection) return false;
    if (now - this.#awaySince < KEEP_MS) return true;
    store.letGo();
    broker?.letGo();
    const outdated = [...streams.in.locating, ...streams.in.doubted, ...streams.in.refused];
    for (const stream of outdated) stream.passedOver ||= stream.state.is !== 'locating';
    streams.relocate(outdated);
    if (now - this.#awaySince < restMs || broker?.ask) return true;
    streams.relocate([...streams.in.idle, ...streams.in.reading]);
    for (const stream of streams.all()) stream.rest();
    return false;
  }
}
