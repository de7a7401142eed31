import type { Clock } from '@hedgerow/runtime';

/** Wakes waiting fetches when some partition has grown. */
export class LogChanges {
  readonly #waiters = new Set<() => void>();

  notify(): void {
    for (const wake of this.#waiters) wake();
  }

  /** Resolves at the next change, after `timeoutMs`, or on abort. */
  next(clock: Clock, timeoutMs: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        this.#waiters.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = clock.after(timeoutMs, wake);
      this.#waiters.add(wake);
      signal.addEventListener('abort', wake);
    });
  }
}
