import type { S3ClientConfig } from '@aws-sdk/client-s3';
import { readS3CredentialsFile, type S3Credentials } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf } from '@hedgerow/runtime';
import { StoreError } from './object-store.js';

const RELOAD_INTERVAL_MS = 1000;

/** `undefined` leaves it to the SDK's default chain. */
export async function s3Credentials(
  settings: S3Credentials,
  clock: Clock,
  logger: Logger,
): Promise<S3ClientConfig['credentials']> {
  if (settings.kind === 'default') return undefined;
  if (settings.kind === 'file') return reloadingCredentials(settings.path, clock, logger);
  const { accessKeyId, secretAccessKey, sessionToken } = settings;
  return { accessKeyId, secretAccessKey, sessionToken };
}

/** Reads the file again on use rather than watching it: watchers miss the symlink swaps of mounted secrets. */
async function reloadingCredentials(
  path: string,
  clock: Clock,
  logger: Logger,
): Promise<S3ClientConfig['credentials']> {
  const read = async () => readS3CredentialsFile(path);
  let current = await read().catch((error: unknown) => {
    throw new StoreError('denied', reasonOf(error));
  });
  let readAtMs = clock.now();
  let reloading: Promise<void> | undefined;
  let broken = false;

  async function reload(): Promise<void> {
    try {
      const fresh = await read();
      if (broken || fresh.accessKeyId !== current.accessKeyId)
        logger.info({ path }, 'Reloaded S3 credentials');
      current = fresh;
      broken = false;
    } catch (error) {
      if (!broken) logger.warn({ path, reason: reasonOf(error) }, 'Keeping the last good S3 credentials');
      broken = true;
    }
  }

  return async () => {
    if (clock.now() - readAtMs >= RELOAD_INTERVAL_MS) {
      readAtMs = clock.now();
      reloading = reload();
    }
    await reloading;
    // The SDK keeps credentials until they are about to expire, so this makes it ask every time.
    return { ...current, expiration: new Date(0) };
  };
}
