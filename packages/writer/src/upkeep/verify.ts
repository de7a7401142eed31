import { type Archive, type ArchiveObject, type LocatedRow, partitionKey } from '@hedgerow/control-plane';
import { reasonOf } from '@hedgerow/runtime';
import { isPlaceholder } from '../archive/edits.js';
import { readRow } from '../archive/row-batches.js';
import { isMissing } from '../bucket/bucket.js';
import { newestCheckpoint, storedPages } from '../bucket/checkpoint.js';
import { rereading } from '../bucket/damage.js';
import { type Description, readDescription } from '../bucket/description.js';
import type { Journal } from '../bucket/journal.js';
import { objectsUnder } from '../bucket/keys.js';
import { inParallel } from '../in-parallel.js';
import { nextStep } from '../next-step.js';

const MAX_OBJECTS_PER_STEP = 256;
const READS_AT_ONCE = 32;

export type Flaw = Readonly<{ problem: string; objectKey?: string; rows: readonly LocatedRow[] }>;
export type Verified = Readonly<{ objects: number; rows: number; bytes: number; flaws: number }>;

export type VerifyOptions = Readonly<{
  /** Also reads every record. */
  checksums: boolean;
  onFlaw: (flaw: Flaw) => void;
  onProgress?: (sofar: Verified) => void;
}>;

/** A cut or a second archiver may have left the index a part of a row, and a cut moves it to another topic id. */
function describes({ sections }: Description, row: LocatedRow): boolean {
  const end = row.byteOffset + row.byteSize;
  return sections.some(
    ({ partition, rows }) =>
      partition === row.partition &&
      rows.some((whole) =>
        whole.byteOffset === row.byteOffset && whole.byteSize === row.byteSize
          ? whole.verbatimCrc === row.verbatimCrc &&
            whole.baseOffset === row.baseOffset &&
            whole.lastOffset === row.lastOffset
          : whole.byteOffset <= row.byteOffset &&
            end <= whole.byteOffset + whole.byteSize &&
            whole.baseOffset <= row.baseOffset &&
            row.lastOffset <= whole.lastOffset,
      ),
  );
}

async function flawsIn(
  journal: Journal,
  object: ArchiveObject,
  rows: readonly LocatedRow[],
  checksums: boolean,
): Promise<Flaw[]> {
  const { key: objectKey, size } = object;
  const flaw = (error: unknown, affected: readonly LocatedRow[]): Flaw => ({
    problem: isMissing(error) ? 'The object is missing' : reasonOf(error),
    objectKey,
    rows: affected,
  });
  try {
    if (objectKey.startsWith(objectsUnder(journal.root))) {
      const description = await rereading(() => readDescription(journal.bucket, object));
      const strangers = rows.filter((row) => !describes(description, row));
      if (strangers.length > 0)
        return [flaw('The object describes other records than the index does', strangers)];
    } else await journal.bucket.read(objectKey, { start: size - 1, end: size }); // 0.1.0 wrote no descriptions.
  } catch (error) {
    return [flaw(error, rows)];
  }
  const flaws: Flaw[] = [];
  for (const row of checksums ? rows : []) {
    await readRow(journal.bucket, row).catch((error: unknown) => flaws.push(flaw(error, [row])));
  }
  return flaws;
}

/** An archive's size is kept apart from its rows, so the two differ if rows have been lost from the index. */
async function lostRows(
  { index }: Journal,
  before: readonly Archive[],
  sizes: ReadonlyMap<string, number>,
): Promise<Flaw[]> {
  const now = new Map((await index.list()).map((archive) => [partitionKey(archive), archive]));
  return before.flatMap((archive) => {
    const { revision, logStartOffset } = now.get(partitionKey(archive)) ?? {};
    const isSteady = revision === archive.revision && logStartOffset === archive.logStartOffset;
    if (!isSteady || isPlaceholder(archive) || (sizes.get(partitionKey(archive)) ?? 0) >= archive.byteSize)
      return [];
    return [
      {
        problem: `The index lacks rows of ${archive.topicName}-${archive.partition}. Run hedgerow reindex`,
        rows: [],
      },
    ];
  });
}

/** Compares every row of the index with the store, and reads what a rebuild would start from. An archiver may be running. */
export async function verifyArchive(
  journal: Journal,
  { checksums, onFlaw, onProgress }: VerifyOptions,
): Promise<Verified> {
  const { index, bucket, root } = journal;
  const total = { objects: 0, rows: 0, bytes: 0, flaws: 0 };
  const report = (flaw: Flaw): void => {
    total.flaws++;
    onFlaw(flaw);
  };
  const { archives } = await index.snapshot();
  const sizes = new Map<string, number>();
  let step = 1;
  for (let after: string | undefined = ''; after !== undefined;) {
    const objects = await index.objectsAfter(after, step);
    const rows = await index.rowsIn(objects.map(({ key }) => key));
    const rowsOf = Map.groupBy(rows, ({ objectKey }) => objectKey);
    const flaws: Flaw[] = [];
    await inParallel(objects, READS_AT_ONCE, async (object) =>
      flaws.push(...(await flawsIn(journal, object, rowsOf.get(object.key) ?? [], checksums))),
    );
    // A merge or a trim may have taken an object since it was listed.
    const needed = new Set(
      (await index.objects(flaws.map(({ objectKey = '' }) => objectKey))).map(({ key }) => key),
    );
    for (const flaw of flaws) if (needed.has(flaw.objectKey ?? '')) report(flaw);
    for (const row of rows) {
      sizes.set(partitionKey(row), (sizes.get(partitionKey(row)) ?? 0) + row.byteSize);
      total.bytes += row.byteSize;
    }
    total.objects += objects.length;
    total.rows += rows.length;
    onProgress?.({ ...total });
    step = nextStep(step, rows.length, MAX_OBJECTS_PER_STEP);
    after = objects.at(-1)?.key;
  }
  for (const flaw of await lostRows(journal, archives, sizes)) report(flaw);
  try {
    const checkpoint = await newestCheckpoint(bucket, root);
    for await (const _page of storedPages(bucket, root, checkpoint));
    await journal.requireEntriesAfter(checkpoint.position);
  } catch (error) {
    report({ problem: `The index could not be rebuilt from the store. ${reasonOf(error)}`, rows: [] });
  }
  return total;
}
