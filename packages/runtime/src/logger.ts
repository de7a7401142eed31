type LogMethod = (fields: Record<string, unknown>, message: string) => void;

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
