import { readFile } from 'node:fs/promises';
import { reasonOf } from '@hedgerow/runtime';
import { StoreError } from '../object-store.js';
import { codeOf } from '../store-call.js';
import type { StoreOptions } from '../store-options.js';

const RELOAD_INTERVAL_MS = 1000;

type CredentialsFile<Value> = Readonly<{
  path: string;
  /** The configuration key that names it. */
  key: string;
  cloud: string;
  /** Throws a `StoreError` that says what is wrong, and quotes nothing. */
  parse: (bytes: Buffer) => Value;
}>;

/**
 * Reads a file of credentials now, and again on use. It is not watched: watchers miss the symlink swaps of mounted
 * secrets. While the file is broken its last good content stays in use.
 */
export async function reloadingFile<Value>(
  { path, key, cloud, parse }: CredentialsFile<Value>,
  { clock, logger }: StoreOptions,
): Promise<() => Promise<Value>> {
  async function load(): Promise<Readonly<{ bytes: Buffer; value: Value }>> {
    try {
      const bytes = await readFile(path);
      return { bytes, value: parse(bytes) };
    } catch (error) {
      if (error instanceof StoreError) throw error;
      throw new StoreError('denied', `The file of ${key} can't be read (${codeOf(error)})`);
    }
  }

  let current = await load();
  let readAtMs = clock.now();
  let reloading: Promise<void> | undefined;
  let broken = false;

  async function reload(): Promise<void> {
    try {
      const fresh = await load();
      const changed = !fresh.bytes.equals(current.bytes);
      if (broken || changed) logger.info({ path }, `Reloaded ${cloud} credentials`);
      if (changed) current = fresh;
      broken = false;
    } catch (error) {
      if (!broken)
        logger.warn({ path, reason: reasonOf(error) }, `Keeping the last good ${cloud} credentials`);
      broken = true;
    }
  }

  return async () => {
    if (clock.now() - readAtMs >= RELOAD_INTERVAL_MS) {
      readAtMs = clock.now();
      reloading = reload();
    }
    await reloading;
    return current.value;
  };
}
