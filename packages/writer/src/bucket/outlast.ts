import { type Clock, type Logger, reasonOf, sleep } from '@hedgerow/runtime';
import { mayPass } from './bucket.js';

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 5000;

/** Repeats `work` for as long as it fails in a way that may pass. A refusal ends it. */
export async function outlastStore<T>(
  { clock, logger }: Readonly<{ clock: Clock; logger: Logger }>,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  for (let failures = 0, lastReason = ''; ; failures++) {
    try {
      return await work();
    } catch (error) {
      if (!mayPass(error)) throw error;
      const reason = reasonOf(error);
      if (reason !== lastReason) logger.warn({ reason }, 'Could not start; will try again');
      lastReason = reason;
    }
    await sleep(clock, Math.min(FIRST_BACKOFF_MS * 2 ** failures, MAX_BACKOFF_MS), signal);
  }
}
