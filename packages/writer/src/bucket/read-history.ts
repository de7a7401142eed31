import { isBroken, readCheckpoint, storedPages, writeCheckpoint } from './checkpoint.js';
import { holdsHead, type Journal, lostEntry } from './journal.js';
import { checkpointsUnder, positionOf } from './keys.js';
import { restore } from './restore.js';
import { requireReached } from './witness.js';

type Report = (line: string) => void;

/** From the newest of these checkpoints that is whole. If none is, it rejects with what is wrong with the newest. */
async function restoreCheckpoint(journal: Journal, keys: readonly string[], report: Report): Promise<void> {
  const { index, bucket, archiveId, root } = journal;
  try {
    const contents = await readCheckpoint(bucket, keys.at(-1));
    const head = { archiveId, root, position: contents.position, entryId: contents.id };
    await restore(index, { head, contents, pages: storedPages(bucket, root, contents) }, (count) =>
      report(`Read ${count} of the checkpoint's ${contents.rowCount} rows`),
    );
  } catch (error) {
    if (!isBroken(error) || keys.length <= 1) throw error;
    await restoreCheckpoint(journal, keys.slice(0, -1), report).catch((older: unknown) => {
      throw isBroken(older) ? error : older;
    });
  }
}

/**
 * If it rejects, the index is left as far as it got. `reached` gives an entry that must be there. Resolves with the
 * position of the newest checkpoint if that is broken, and otherwise with `null`.
 */
export async function readHistory(
  journal: Journal,
  reached: Promise<number>,
  report: Report,
): Promise<number | null> {
  const { bucket, root } = journal;
  const keys = await bucket.keys(checkpointsUnder(root));
  await restoreCheckpoint(journal, keys, report);
  const start = await journal.head();
  if (!(await holdsHead(bucket, start))) throw lostEntry(start.position);
  await journal.catchUp((position) => report(`Read the journal up to entry ${position}`));
  const newest = positionOf(keys.at(-1) ?? '0');
  await requireReached(journal, Math.max(await reached, newest));
  return start.position < newest ? newest : null;
}

/** Writes a checkpoint after the broken one at that position. */
export async function supersedeCheckpoint(journal: Journal, broken: number, atMs: number): Promise<void> {
  const { index, bucket, root } = journal;
  // Nothing is overwritten, so it may take an entry that changes nothing to reach a free number.
  await journal.commit(async (position) => ({
    changes: position === broken + 1 ? [{ kind: 'abandon', keys: [] }] : [],
    result: undefined,
  }));
  await writeCheckpoint(index, bucket, { root, atMs });
}
