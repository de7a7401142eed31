import type { Journal } from '../bucket/journal.js';
import { objectsUnder } from '../bucket/keys.js';

const KEYS_PER_ENTRY = 1000;

/** Notes objects that the index does not know: uploads whose claims were lost with an index, or that landed late. */
export async function findStrays({ bucket, index, root }: Journal, signal?: AbortSignal): Promise<void> {
  for await (const objects of bucket.pages(objectsUnder(root))) {
    signal?.throwIfAborted();
    await index.addStrays(objects.map(({ key }) => key));
  }
}

/**
 * Gives up uploads that were claimed by `claimedByMs` and never committed. That takes an entry, which is refused unless
 * the index has applied all before it, so a stale index can't give up an object that a later entry names.
 */
export async function abandonOrphans(journal: Journal, claimedByMs: number): Promise<void> {
  const orphans = async (): Promise<string[]> =>
    (await journal.index.claims()).filter(({ sinceMs }) => sinceMs <= claimedByMs).map(({ key }) => key);
  while ((await orphans()).length > 0) {
    await journal.commit(async () => {
      const keys = (await orphans()).slice(0, KEYS_PER_ENTRY);
      return { changes: keys.length > 0 ? [{ kind: 'abandon', keys }] : [], result: undefined };
    });
  }
}
