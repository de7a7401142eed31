import { type Clock, DeadlineError } from '@hedgerow/runtime';

/** Lets a fixed number of tasks run at once. The others wait in the order in which they came. */
export class Slots {
  readonly #waiters = new Set<() => void>();
  #free: number;

  /** `wait` names the wait in the error of a task that gives up. */
  constructor(
    count: number,
    private readonly wait: string,
    private readonly clock: Clock,
  ) {
    this.#free = count;
  }

  async run<T>(maxWaitMs: number, task: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await this.#queue(maxWaitMs);
    try {
      return await task();
    } finally {
      const [wake] = this.#waiters;
      if (wake) wake();
      else this.#free++;
    }
  }

  #queue(maxWaitMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const cancel = this.clock.after(maxWaitMs, () => {
        this.#waiters.delete(wake);
        reject(new DeadlineError(this.wait, maxWaitMs));
      });
      const wake = (): void => {
        cancel();
        this.#waiters.delete(wake);
        resolve();
      };
      this.#waiters.add(wake);
    });
  }
}
