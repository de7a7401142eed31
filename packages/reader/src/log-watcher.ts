import type { Cancel } from '@hedgerow/runtime';
import type { ReaderContext } from './context.js';
import type { IndexGateway } from './index-gateway.js';
import type { KnownLog } from './known-log.js';
import { WakeOrder } from './wake-order.js';

/** However many partitions are watched, polling rests this many times longer than it works. */
const REST_FACTOR = 2;

/** One poll of the high watermarks for all waiting fetches. The index has no way to notify. */
export class LogWatcher {
  readonly #watched = new Set<KnownLog>();
  readonly #order: WakeOrder;
  #cancelPoll: Cancel | null = null;
  #polling = false;
  #nextPollAt = 0;
  waiting = 0;

  constructor(
    private readonly gateway: IndexGateway,
    private readonly context: ReaderContext,
  ) {
    this.#order = new WakeOrder(context.clock);
  }

  /** Resolves when one of the logs moves, the index fails, the time is up or `stop` aborts. */
  change(logs: readonly KnownLog[], timeoutMs: number, stop: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        cancelTimeout();
        stop.removeEventListener('abort', finish);
        for (const known of logs) {
          known.waiters.delete(finish);
          if (known.waiters.size === 0) this.#watched.delete(known);
        }
        this.waiting--;
        this.#schedule();
        this.#order.wake(resolve);
      };
      const cancelTimeout = this.context.clock.after(timeoutMs, finish);
      stop.addEventListener('abort', finish);
      for (const known of logs) {
        known.waiters.add(finish);
        this.#watched.add(known);
      }
      this.waiting++;
      this.#schedule();
    });
  }

  #schedule(): void {
    const { clock } = this.context;
    if (this.#watched.size === 0) {
      this.#cancelPoll?.();
      this.#cancelPoll = null;
    } else if (!this.#polling) {
      this.#cancelPoll ??= clock.after(this.#nextPollAt - clock.now(), () => void this.#poll());
    }
  }

  async #poll(): Promise<void> {
    const { clock, settings } = this.context;
    const startedAt = clock.now();
    this.#cancelPoll = null;
    this.#polling = true;
    try {
      await this.gateway.refresh([...this.#watched]);
    } catch {
      for (const known of this.#watched) known.wake();
    }
    const restMs = Math.min(REST_FACTOR * (clock.now() - startedAt), 10 * settings.pollIntervalMs);
    this.#nextPollAt = Math.max(startedAt + settings.pollIntervalMs, clock.now() + restMs);
    this.#polling = false;
    this.#schedule();
  }
}
