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

export async function ignoringMissing(call: Promise<unknown>): Promise<void> {
  try {
    await call;
  } catch (error) {
    if (!(error instanceof StoreError && error.kind === 'missing')) throw error;
  }
}

export async function unlessTaken(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (error instanceof StoreError && / answered (412|409 BlobAlreadyExists)/.test(error.message))
      return false;
    throw error;
  }
}
