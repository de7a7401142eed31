import type { Clock } from '@hedgerow/runtime';

const SCOUTS = 64;
const SCOUTS_LEAD_MS = 3;

/**
 * Fetches that wake together advance in step, so a crowd would start no read until all of it had found its rows.
 * A few go first, and the rest find theirs while those reads are under way.
 */
export class WakeOrder {
  #woken = 0;
  readonly #followers: (() => void)[] = [];

  constructor(private readonly clock: Clock) {}

  wake(resume: () => void): void {
    if (this.#woken++ === 0) {
      queueMicrotask(() => {
        this.#woken = 0;
      });
    }
    if (this.#woken <= SCOUTS) resume();
    else if (this.#followers.push(resume) === 1) this.#scheduleFollowers();
  }

  /** The lead counts from when the scouts' query goes out, which is after this turn of the event loop. */
  #scheduleFollowers(): void {
    setImmediate(() =>
      this.clock.after(SCOUTS_LEAD_MS, () => {
        for (const resume of this.#followers.splice(0)) resume();
      }),
    );
  }
}
