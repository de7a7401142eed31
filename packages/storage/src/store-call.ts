import { StoreError } from './object-store.js';

/**
 * Gives a call the port's way of failing. An abort rejects at once with `signal.reason`, even while `work`
 * waits for something that can't be cancelled, such as a token or a disk.
 */
export function storeCall<T>(
  signal: AbortSignal,
  explain: (error: unknown) => StoreError,
  work: () => Promise<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    work().then(
      (result) => {
        signal.removeEventListener('abort', abort);
        resolve(result);
      },
      (error: unknown) => {
        signal.removeEventListener('abort', abort);
        if (!signal.aborted) reject(error instanceof StoreError ? error : explain(error));
      },
    );
  });
}

/** The system's code for an error, such as `ENOENT`, or else its name. Messages can hold keys and secrets. */
export function codeOf(error: unknown): string {
  const { code, name } = Object(error) as { code?: unknown; name?: unknown };
  return typeof code === 'string' ? code : String(name);
}

export function tooLarge(maxBytes: number): StoreError {
  return new StoreError(
    'denied',
    `The object is larger than the ${maxBytes} bytes that were expected at most`,
  );
}
