import { readFile } from 'node:fs/promises';
import type { S3ClientConfig } from '@aws-sdk/client-s3';
import { parseProperties, type S3Credentials } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf } from '@hedgerow/runtime';
import { StoreError } from './object-store.js';
import { codeOf } from './store-call.js';

const RELOAD_INTERVAL_MS = 1000;
const AWS = 'inkless.storage.aws.';

type Keys = Readonly<{ accessKeyId: string; secretAccessKey: string; sessionToken?: string }>;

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
  let current = await readKeys(path);
  let readAtMs = clock.now();
  let reloading: Promise<void> | undefined;
  let broken = false;

  async function reload(): Promise<void> {
    try {
      const fresh = await readKeys(path);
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

async function readKeys(path: string): Promise<Keys> {
  const unusable = (reason: string): never => {
    throw new StoreError('denied', `The file of ${AWS}credentials.file ${reason}`);
  };
  const file = await readFile(path)
    .then(parseProperties)
    .catch((error: unknown) => unusable(`can't be read (${codeOf(error)})`));
  const required = (key: string): string => file.get(AWS + key) || unusable(`does not set ${AWS}${key}`);
  return {
    accessKeyId: required('access.key.id'),
    secretAccessKey: required('secret.access.key'),
    sessionToken: file.get(`${AWS}session.token`) || undefined,
  };
}
