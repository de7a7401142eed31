import type { ArchiveIndex, ArchiveObject } from '@hedgerow/control-plane';

/** As multiples of `mergeAfterMs`: when an object gets its first and its second merge. There is no third. */
const MERGE_AGES = [1, 24];
/** Retention usually takes the rest of an object soon, so a rewrite for its sake waits this many times as long. */
const EXPIRED_AGE = 96;
const MAX_SOURCE_OBJECTS = 20_000;

/** `merges` is what the new objects will count as. */
type DueMerge = Readonly<{ objects: readonly ArchiveObject[]; merges: number }>;

/** What should be rewritten now, the most urgent first. */
export async function* dueMerges(
  index: ArchiveIndex,
  mergeAfterMs: number,
  nowMs: number,
  skipped: ReadonlySet<string> = new Set(),
): AsyncGenerator<DueMerge> {
  if (mergeAfterMs === Infinity) return;
  const usable = async (
    list: (limit: number) => Promise<ArchiveObject[]>,
    limit: number,
  ): Promise<ArchiveObject[]> => (await list(limit + skipped.size)).filter(({ key }) => !skipped.has(key));
  for (const [merges, age] of MERGE_AGES.entries()) {
    const list = (limit: number): Promise<ArchiveObject[]> => index.unsettledObjects(merges, limit);
    const [oldest, second] = await usable(list, 2);
    if (!oldest || !second || nowMs - oldest.archivedAtMs < mergeAfterMs * age) continue;
    // Its younger neighbours go with the oldest, or a quiet topic would be merged a few objects at a time.
    yield { objects: await usable(list, MAX_SOURCE_OBJECTS), merges: merges + 1 };
  }
  const objects = await usable(
    (limit) =>
      index.objectsWithDeletedRecords(nowMs - mergeAfterMs, nowMs - mergeAfterMs * EXPIRED_AGE, limit),
    MAX_SOURCE_OBJECTS,
  );
  if (objects.length > 0)
    yield { objects, merges: objects.reduce((most, { merges }) => Math.max(most, merges), 1) };
}
