import { randomUUID } from 'node:crypto';
import type { JournalEntry, JournalHead } from '@hedgerow/control-plane';
import { type Journal, rowsIn } from '../bucket/journal.js';
import { checkpointsUnder, entriesUnder, entryKey, positionOf } from '../bucket/keys.js';
import { nextStep } from '../next-step.js';

const MAX_READS_AT_ONCE = 32;

/**
 * Ends the damaged history with an entry that follows no other, so that no index can apply it and no writer can pass
 * it. `reached` is an entry that is known to have existed.
 */
export async function fence(
  { bucket, archiveId, root }: Journal,
  reached: number,
  atMs: number,
): Promise<JournalHead> {
  for (;;) {
    const lastOf = async (prefix: string): Promise<number> =>
      positionOf((await bucket.keys(prefix)).at(-1) ?? '0');
    const lastEntry = await lastOf(entriesUnder(root));
    const last = Math.max(reached, lastEntry, await lastOf(checkpointsUnder(root)));
    // If the journal's end is gone, so may be entries that nothing shows. An unused number stands for them.
    const position = last + (lastEntry === last && last > 0 ? 1 : 2);
    const entry: JournalEntry = { position, id: randomUUID(), previousId: randomUUID(), atMs, changes: [] };
    if (await bucket.create(entryKey(root, position), entry))
      return { archiveId, root, position, entryId: entry.id };
  }
}

/** The entries between two positions that are still there, in order. */
export async function* survivingEntries(
  { bucket, root }: Journal,
  after: number,
  before: number,
): AsyncGenerator<JournalEntry> {
  const keys = (await bucket.keys(entriesUnder(root), entryKey(root, after))).filter(
    (key) => positionOf(key) < before,
  );
  for (let at = 0, step = 1; at < keys.length;) {
    const read = await Promise.all(keys.slice(at, at + step).map((key) => bucket.get<JournalEntry>(key)));
    const entries = read.filter((entry) => entry !== null);
    yield* entries;
    at += step;
    step = nextStep(step, rowsIn(entries), MAX_READS_AT_ONCE);
  }
}
