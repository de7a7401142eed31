import { setTimeout as sleep } from 'node:timers/promises';

const MAX_PAUSE_MS = 200;

/**
 * Polls until `check` neither throws nor returns `false`, and gives its result.
 * Once the time is up, it throws what the last attempt threw.
 */
export async function eventually<T>(
  check: () => T | false | Promise<T | false>,
  timeoutMs = 30_000,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, MAX_PAUSE_MS)) {
    let failure: unknown;
    try {
      const result = await check();
      if (result !== false) return result;
      failure = new Error(`Still false after ${timeoutMs} ms: ${check}`);
    } catch (error) {
      failure = error;
    }
    if (performance.now() >= deadline) throw failure;
    await sleep(pauseMs);
  }
}
