import { type Clock, sleep } from './clock.js';
import { type Logger, reasonOf } from './logger.js';

/** Runs `task` now and again `intervalMs` after each run, until the abort. Failures are logged as `failure`. */
export async function repeat(
  { clock, logger }: Readonly<{ clock: Clock; logger: Logger }>,
  { intervalMs, failure, signal }: Readonly<{ intervalMs: number; failure: string; signal: AbortSignal }>,
  task: () => Promise<unknown>,
): Promise<void> {
  while (!signal.aborted) {
    try {
      await task();
    } catch (error) {
      if (!signal.aborted) logger.warn({ reason: reasonOf(error) }, failure);
    }
    await sleep(clock, intervalMs, signal).catch(() => {});
  }
}
