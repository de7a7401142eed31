import type { PartitionLog } from '@hedgerow/control-plane';
import { type Consumer, interleave } from '@hedgerow/fetch-planner';
import type { Cancel } from '@hedgerow/runtime';
import type { ReaderContext } from './context.js';
import type { IndexGateway } from './index-gateway.js';
import type { KnownLog } from './known-log.js';
import type { NewRows } from './partition-stream.js';

/** Tells a watcher that its log has changed, or that the index has failed. */
export type Watch<Watcher> = (watcher: Watcher, newRows: NewRows | null) => void;

/** However many partitions are watched, polling rests this many times longer than it works. */
const REST_FACTOR = 2;
/** What clients ask of a partition by default. */
const NEW_ROWS = { maxBytes: 1024 * 1024, maxRows: 64 };

/**
 * One poll of the index for all the consumers that are at the end of a log, since it has no way to notify. A commit's
 * rows are found once, and their read is under way before any of those consumers is woken.
 */
export class LogWatcher<Watcher> {
  readonly #watched = new Map<KnownLog, Map<Watcher, Watch<Watcher>>>();
  /** The logs that have changed, each with the end that it had before. */
  readonly #changed = new Map<KnownLog, bigint | undefined>();
  #afterPoll: (() => void)[] = [];
  #cancelPoll: Cancel | null = null;
  #polling = false;
  #nextPollAt = 0;
  /** When the last finished poll began. */
  polledAt = Number.NEGATIVE_INFINITY;
  /** Fetches that wait for new records. Polling goes on while there are any. */
  waiting = 0;

  constructor(
    private readonly gateway: IndexGateway,
    private readonly consumer: Consumer,
    private readonly context: ReaderContext,
  ) {}

  watch(known: KnownLog, watcher: Watcher, watch: Watch<Watcher>): void {
    const watchers = this.#watched.get(known);
    if (watchers) {
      watchers.set(watcher, watch);
      return;
    }
    this.#watched.set(known, new Map([[watcher, watch]]));
    known.onChange = (before) => this.#noteChange(known, before);
  }

  unwatch(known: KnownLog, watcher: Watcher): void {
    const watchers = this.#watched.get(known);
    if (!watchers?.delete(watcher) || watchers.size > 0) return;
    this.#watched.delete(known);
    known.onChange = null;
  }

  /** Makes sure of one more poll, even if no fetch waits for it. */
  poll(onPolled?: () => void): void {
    if (onPolled) this.#afterPoll.push(onPolled);
    if (this.#polling) return;
    const { clock } = this.context;
    this.#cancelPoll ??= clock.after(this.#nextPollAt - clock.now(), () => void this.#poll());
  }

  close(): void {
    this.#cancelPoll?.();
  }

  async #poll(): Promise<void> {
    const { clock, settings } = this.context;
    const startedAt = clock.now();
    const afterPoll = this.#afterPoll;
    this.#afterPoll = [];
    this.#cancelPoll = null;
    this.#polling = true;
    try {
      if (this.#watched.size > 0) await this.gateway.refresh(this.#watched.keys());
    } catch {
      for (const known of this.#watched.keys()) this.#tell(known, null);
    }
    const restMs = Math.min(REST_FACTOR * (clock.now() - startedAt), 10 * settings.pollIntervalMs);
    this.#nextPollAt = Math.max(startedAt + settings.pollIntervalMs, clock.now() + restMs);
    this.#polling = false;
    this.polledAt = startedAt;
    for (const onPolled of afterPoll) onPolled();
    if (this.waiting > 0 || this.#afterPoll.length > 0) this.poll();
  }

  #noteChange(known: KnownLog, before: PartitionLog | null | undefined): void {
    if (this.#changed.size === 0) queueMicrotask(() => void this.#announce());
    if (!this.#changed.has(known)) this.#changed.set(known, before?.highWatermark);
  }

  async #announce(): Promise<void> {
    const queries = [...this.#changed].flatMap(([known, offset]) => {
      if (offset !== undefined && offset < (known.log?.highWatermark ?? 0n))
        return [{ known, offset, ...NEW_ROWS }];
      this.#tell(known, null);
      return [];
    });
    this.#changed.clear();
    if (queries.length === 0) return;
    const results = await this.gateway.findRows(queries).catch(() => []);
    const lease = this.consumer.tryRead(interleave(results.map(({ rows }) => rows)));
    // A turn later, so that the requests have left before a crowd of consumers takes the processor.
    setImmediate(() => {
      for (const [index, { known, offset }] of queries.entries()) {
        const found = results[index];
        this.#tell(known, found ? { offset, found } : null);
      }
      setImmediate(() => lease?.release());
    });
  }

  #tell(known: KnownLog, newRows: NewRows | null): void {
    for (const [watcher, watch] of this.#watched.get(known) ?? []) watch(watcher, newRows);
  }
}
