import { inParallel } from '../in-parallel.js';
import type { Bucket } from './bucket.js';
import { type Journal, lostEntry } from './journal.js';
import { objectsUnder, uploadedAfter } from './keys.js';

/** An object's name is a random UUID, so these split a listing evenly. */
const FIRST_DIGITS = [...'0123456789abcdef'];

/** The last entry that an object's key shows to have existed. */
export async function lastWitnessed(bucket: Bucket, root: string, signal?: AbortSignal): Promise<number> {
  let last = 0;
  /** Resolves with whether it saw every page. */
  const list = async (prefix: string, maxPages: number): Promise<boolean> => {
    let pages = 0;
    for await (const objects of bucket.pages(objectsUnder(root) + prefix)) {
      signal?.throwIfAborted();
      if (++pages > maxPages) return false;
      last = Math.max(last, ...objects.map(({ key }) => uploadedAfter(key)));
    }
    return true;
  };
  // An archiver's start waits for this, and one listing's pages come only one after another.
  if (!(await list('', 1)))
    await inParallel(FIRST_DIGITS, FIRST_DIGITS.length, (digit) => list(digit, Infinity));
  return last;
}

/** Refuses a journal that ends before `reached`, which must have been found out before this call. */
export async function requireReached(journal: Journal, reached: number): Promise<void> {
  await journal.catchUp();
  const { position } = await journal.head();
  if (position < reached) throw lostEntry(position + 1);
}
