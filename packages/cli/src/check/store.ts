import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import type { StoredRange } from '@hedgerow/control-plane';
import { reasonOf, withDeadline } from '@hedgerow/runtime';
import { type ObjectStore, openStore, StoreError } from '@hedgerow/storage';
import { type CheckContext, type Finding, failure } from './finding.js';

const MAX_CONNECTIONS = 16;
/** Retention may remove an object at any moment, but hardly the newest few at once. */
const OBJECTS_TO_TRY = 3;

const PLACE_KEYS = {
  directory: 'reader.data.dir',
  s3: 'inkless.storage.s3.bucket.name and inkless.storage.s3.endpoint.url',
  gcs: 'inkless.storage.gcs.bucket.name and inkless.storage.gcs.endpoint.url',
  azure: 'inkless.storage.azure.container.name and the account that holds it',
};

export function openStoreToRead({ config, clock, logger }: CheckContext): Promise<ObjectStore> {
  return openStore(config.storage, { clock, logger, maxConnections: MAX_CONNECTIONS, readOnly: true });
}

/** Reads an object that the index names or, when there are no `ranges`, looks for one that can't exist. */
export async function checkStore(context: CheckContext, ranges: readonly StoredRange[]): Promise<Finding> {
  const subject = 'store';
  const { storage, planner } = context.config;
  if (storage.kind === 'directory' && ranges.length === 0 && !existsSync(storage.path)) {
    return { subject, status: 'ok', detail: `The directory ${storage.path} will be created at start-up` };
  }
  const remedy = `Check ${PLACE_KEYS[storage.kind]}`;
  let store: ObjectStore | undefined;
  try {
    const opened = await openStoreToRead(context);
    store = opened;
    const place = storage.kind === 'directory' ? `The directory ${storage.path}` : opened.identity;
    const inTime = <T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
      withDeadline(context.clock, planner.readTimeoutMs, `A request to ${place}`, work);
    if (ranges.length === 0) {
      await inTime((signal) => lookForNothing(opened, signal));
      return { subject, status: 'ok', detail: `${place} answers; no object was read` };
    }
    for (const key of [...new Set(ranges.map(({ objectKey }) => objectKey))].slice(0, OBJECTS_TO_TRY)) {
      if (await inTime((signal) => holds(opened, key, signal))) {
        return { subject, status: 'ok', detail: `${place} holds the objects that the index names` };
      }
    }
    const detail = `${place} lacks the newest objects that the index names, so the two do not belong together`;
    return { subject, status: 'failed', detail, remedy };
  } catch (error) {
    // A refusal names the key to change.
    const refused = error instanceof StoreError && error.kind === 'denied';
    return refused
      ? failure(subject, error, [])
      : { subject, status: 'failed', detail: reasonOf(error), remedy };
  } finally {
    store?.close();
  }
}

async function holds(store: ObjectStore, key: string, signal: AbortSignal): Promise<boolean> {
  try {
    await store.read(key, { start: 0, end: 1 }, signal, () => {});
    return true;
  } catch (error) {
    if (error instanceof StoreError && error.kind === 'missing') return false;
    throw error;
  }
}

/** A listing proves the bucket on every store. Where the role may only read, a read has to do. */
async function lookForNothing(store: ObjectStore, signal: AbortSignal): Promise<void> {
  try {
    await store.probe(signal);
  } catch (error) {
    if (!(error instanceof StoreError && /answered 40[13]/.test(error.message))) throw error;
    await holds(store, `absent-${randomUUID()}`, signal);
  }
}
