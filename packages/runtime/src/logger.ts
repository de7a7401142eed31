import type { Clock } from './clock.js';

type LogFields = Record<string, unknown>;
type LogMethod = (fields: LogFields, message: string) => void;

/** The part of pino that the packages use. Fields must never hold a secret. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

const ignore = (): void => {};

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** What to log of an error. SDK errors carry whole requests, credentials included, so never log the object. */
export function reasonOf(error: unknown): string {
  if (typeof error !== 'object' || error === null) return String(error);
  const { message, code, name } = error as NodeJS.ErrnoException;
  return message || code || name;
}

const THROTTLE_MS = 5000;

/** Passes on one call in a while, with a count of those left out, so that an outage can't flood the log. */
export function throttled(clock: Clock, log: (fields: LogFields) => void): (fields: LogFields) => void {
  let quietUntil = Number.NEGATIVE_INFINITY;
  let suppressed = 0;
  return (fields) => {
    if (clock.now() < quietUntil) {
      suppressed++;
      return;
    }
    log(suppressed > 0 ? { ...fields, suppressed } : fields);
    quietUntil = clock.now() + THROTTLE_MS;
    suppressed = 0;
  };
}
