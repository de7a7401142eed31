/** Stops a timer. Calling it twice, or after the timer has fired, does nothing. */
export type Cancel = () => void;

export interface Clock {
  /** Milliseconds on a clock that never jumps. Use it for durations and deadlines. */
  now(): number;
  /** Milliseconds since 1970. Use it only to compare with stored times. */
  epochMs(): number;
  after(delayMs: number, callback: () => void): Cancel;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  epochMs: () => Date.now(),
  after(delayMs: number, callback: () => void): Cancel {
    const timer = setTimeout(callback, Math.max(0, Math.min(delayMs, LONGEST_TIMER_MS)));
    return () => clearTimeout(timer);
  },
};

/** Rejects with `signal.reason`, and frees its timer, on abort. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => {
      cancel();
      reject(signal?.reason);
    };
    const cancel = clock.after(delayMs, () => {
      signal?.removeEventListener('abort', abort);
      resolve();
    });
    signal?.addEventListener('abort', abort, { once: true });
  });
}

export class DeadlineError extends Error {
  constructor(what: string, timeoutMs: number) {
    super(`${what} did not finish within ${timeoutMs} ms`);
    this.name = 'DeadlineError';
  }
}

/** Rejects on time even if `work` ignores its signal. */
export function withDeadline<T>(
  clock: Clock,
  timeoutMs: number,
  what: string,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  return new Promise((resolve, reject) => {
    const result = work(controller.signal);
    const cancel = clock.after(timeoutMs, () => {
      const error = new DeadlineError(what, timeoutMs);
      reject(error);
      controller.abort(error);
    });
    result.then(resolve, reject).finally(cancel);
  });
}
