import { setImmediate } from 'node:timers';
import type { Cancel, Clock } from '@hedgerow/runtime';

type Timer = Readonly<{ dueAt: number; callback: () => void }>;

/** Lets promise callbacks that are ready run. */
export function settle(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Time moves only when a test says so. */
export class ManualClock implements Clock {
  #now = 0;
  readonly #timers = new Set<Timer>();

  constructor(private readonly startEpochMs: number = 1_800_000_000_000) {}

  get pendingTimers(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#now;
  }

  epochMs(): number {
    return this.startEpochMs + Math.floor(this.#now);
  }

  after(delayMs: number, callback: () => void): Cancel {
    const timer: Timer = { dueAt: this.#now + Math.max(0, delayMs), callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Fires due timers in order, letting promises settle after each. */
  async advance(ms: number): Promise<void> {
    const until = this.#now + ms;
    await settle();
    for (let next = this.#earliest(); next && next.dueAt <= until; next = this.#earliest()) {
      this.#timers.delete(next);
      this.#now = next.dueAt;
      next.callback();
      await settle();
    }
    this.#now = until;
  }

  #earliest(): Timer | undefined {
    let earliest: Timer | undefined;
    for (const timer of this.#timers) if (!earliest || timer.dueAt < earliest.dueAt) earliest = timer;
    return earliest;
  }
}
