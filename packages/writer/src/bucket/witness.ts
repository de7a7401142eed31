import type { Bucket } from './bucket.js';
import { type Journal, lostEntry } from './journal.js';
import { objectsUnder, uploadedAfter } from './keys.js';

/** The last entry that an object's key shows to have existed. */
export async function lastWitnessed(bucket: Bucket, root: string, signal?: AbortSignal): Promise<number> {
  let last = 0;
  for await (const objects of bucket.pages(objectsUnder(root))) {
    signal?.throwIfAborted();
    last = Math.max(last, ...objects.map(({ key }) => uploadedAfter(key)));
  }
  return last;
}

/** Refuses a journal that ends before `reached`, which must have been found out before this call. */
export async function requireReached(journal: Journal, reached: number): Promise<void> {
  await journal.catchUp();
  const { position } = await journal.head();
  if (position < reached) throw lostEntry(position + 1);
}
