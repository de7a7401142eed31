import {
  type Archive,
  type ArchivedRow,
  type ArchiveObject,
  type LocatedRow,
  partitionKey,
} from '@hedgerow/control-plane';
import { crc32c } from '@hedgerow/protocol';
import { freeBytes } from '@hedgerow/runtime';
import type { ArchiveContext } from '../archive/context.js';
import { idOf } from '../archive/edits.js';
import { batchesIn, partOfRow } from '../archive/row-batches.js';
import { byPartition } from '../archive/selection.js';
import { isMissing } from '../bucket/bucket.js';
import { DamageError, rereading } from '../bucket/damage.js';
import { type FilledSection, objectParts } from '../bucket/description.js';
import { inParallel } from '../in-parallel.js';
import { nextStep } from '../next-step.js';
import { ObjectPipeline, type UploadSettings } from '../object-pipeline.js';
import { dueMerges } from './due-merges.js';
import { isFineAsItIs, joinRows, type Move, packRows, planReads, type SourceRead } from './merge-plan.js';

const MAX_SOURCE_ROWS = 50_000;
const MAX_SOURCE_BYTES = 2 * 1024 ** 3;
const MAX_OBJECTS_PER_QUERY = 500;
const MAX_OBJECT_BYTES = 32 * 1024 * 1024;
/** One object's upload then overlaps the reads for the next. */
const OBJECTS_AT_ONCE = 4;
/** Fetches from the broker take up to a half. */
const BUDGET_SHARE = 0.25;
const READS_AT_ONCE = 48;

export type MergerContext = Pick<
  ArchiveContext,
  'journal' | 'store' | 'budget' | 'clock' | 'logger' | 'instruments'
>;

type Round = Readonly<{
  merges: number;
  sources: ReadonlyMap<string, ArchiveObject>;
  /** As they were when the rows were listed, with the revisions that this round has given them since. */
  archives: Map<string, Archive>;
  readsAtOnce: number;
  signal: AbortSignal;
}>;

/** Rewrites aged objects so that each partition's batches lie together, and so that deleted records leave the store. */
export class Merger {
  readonly #pipeline: ObjectPipeline;
  /** Left alone until a restart, so that one damaged object does not stop all merging. */
  readonly #damaged = new Set<string>();

  constructor(
    private readonly settings: UploadSettings & Readonly<{ mergeAfterMs: number }>,
    private readonly context: MergerContext,
  ) {
    this.#pipeline = new ObjectPipeline(settings, context, () => context.journal.claimKey());
  }

  /** One bounded round. Resolves with false when nothing was due, or nothing could be done. */
  async mergeSome(signal: AbortSignal = new AbortController().signal): Promise<boolean> {
    const { journal, clock } = this.context;
    const due = dueMerges(journal.index, this.settings.mergeAfterMs, clock.epochMs(), this.#damaged);
    for await (const { objects, merges } of due)
      if (await this.#rewrite(objects, merges, signal)) return true;
    return false;
  }

  async #rewrite(
    candidates: readonly ArchiveObject[],
    merges: number,
    signal: AbortSignal,
  ): Promise<boolean> {
    const { journal, budget } = this.context;
    const archives = byPartition(await journal.index.list());
    const isLive = (row: LocatedRow): boolean =>
      row.lastOffset >= (archives.get(partitionKey(row))?.logStartOffset ?? row.lastOffset + 1n);
    const sources = new Map<string, ArchiveObject>();
    const [fine, rows]: [string[], LocatedRow[]] = [[], []];
    let bytes = 0;
    const isFull = (): boolean =>
      sources.size > 1 && (rows.length >= MAX_SOURCE_ROWS || bytes >= MAX_SOURCE_BYTES);
    for (let from = 0, step = 1; from < candidates.length && !isFull();) {
      const objects = candidates.slice(from, from + step);
      const found = await journal.index.rowsIn(objects.map(({ key }) => key));
      const rowsOf = Map.groupBy(found, ({ objectKey }) => objectKey);
      from += step;
      step = nextStep(step, found.length, MAX_OBJECTS_PER_QUERY);
      for (const object of objects) {
        const own = (rowsOf.get(object.key) ?? []).filter(isLive);
        if (isFineAsItIs(object, own)) fine.push(object.key);
        else if (!isFull()) {
          sources.set(object.key, object);
          for (const row of own) rows.push(row);
          bytes += object.size;
        }
      }
    }
    if (fine.length > 0) await journal.index.settle(fine);
    const damagedBefore = this.#damaged.size;
    let written = 0;
    const objectBytes = Math.min(MAX_OBJECT_BYTES, budget.limitBytes * (BUDGET_SHARE / 2));
    const packs = packRows(rows, objectBytes);
    const width = Math.min(
      packs.length,
      OBJECTS_AT_ONCE,
      Math.floor((budget.limitBytes * BUDGET_SHARE) / objectBytes),
    );
    const round = { merges, sources, archives, signal, readsAtOnce: Math.ceil(READS_AT_ONCE / width) };
    await inParallel(packs, width, async (packed) => {
      if (await this.#writeObject(packed, round)) written++;
    });
    return written > 0 || fine.length > 0 || this.#damaged.size > damagedBefore;
  }

  async #writeObject(rows: readonly LocatedRow[], round: Round): Promise<boolean> {
    const { journal, budget, instruments } = this.context;
    let size = 0;
    const moves = rows.map((row): Move => {
      size += row.byteSize;
      return { row, to: size - row.byteSize };
    });
    await budget.reserve(size, round.signal);
    const bytes = Buffer.allocUnsafeSlow(size);
    try {
      await inParallel(planReads(moves), round.readsAtOnce, (read) => this.#copy(read, bytes, round.signal));
      const sound = moves.filter(({ row }) => !this.#damaged.has(row.objectKey));
      const sections = layOut(sound, bytes, round.archives);
      if (sections.length === 0) return false;
      const parts = objectParts(journal.archiveId, sections);
      const archivedAtMs = rows.reduce(
        (oldest, { objectKey }) => Math.min(oldest, round.sources.get(objectKey)?.archivedAtMs ?? oldest),
        Infinity,
      );
      const traits = { merges: round.merges, archivedAtMs, trimmedAtMs: null, expiredAtMs: null };
      const swapped = await this.#pipeline.submit(parts, (object) =>
        this.#swap({ ...object, ...traits }, sections, round),
      );
      if (this.#pipeline.isDoneWith(parts)) freeBytes(bytes);
      if (swapped) instruments.mergedBytes.add(size);
      return swapped;
    } finally {
      budget.release(size);
    }
  }

  async #copy({ key, range, moves }: SourceRead, bytes: Buffer, signal: AbortSignal): Promise<void> {
    const { journal, logger } = this.context;
    signal.throwIfAborted();
    const read = async (): Promise<void> => {
      await journal.bucket.scan(key, range, (chunk, at) => {
        for (const { row, to } of moves) {
          const start = Math.max(at, row.byteOffset);
          const end = Math.min(at + chunk.length, row.byteOffset + row.byteSize);
          if (start < end) bytes.set(chunk.subarray(start - at, end - at), to + start - row.byteOffset);
        }
      });
      const isSound = ({ row, to }: Move): boolean =>
        crc32c(bytes.subarray(to, to + row.byteSize)) === row.verbatimCrc;
      if (!moves.every(isSound)) throw new DamageError('A row fails its checksum');
    };
    try {
      return await rereading(read);
    } catch (error) {
      if (!isMissing(error) && !(error instanceof DamageError)) throw error;
    }
    this.#damaged.add(key);
    await journal.catchUp();
    if ((await journal.index.objects([key])).length === 0) return; // A trim or another archiver has taken it.
    logger.error(
      { objectKey: key },
      'This object is missing or damaged, and is not merged. Run hedgerow verify',
    );
  }

  /** Replaces the old rows in one entry, unless any of them has changed or been trimmed since they were listed. */
  async #swap(
    object: ArchiveObject,
    sections: readonly FilledSection[],
    { archives }: Round,
  ): Promise<boolean> {
    const { journal } = this.context;
    const revision = await journal.commit<number | null>(async (position) => {
      await journal.requireClaim(object.key);
      const now = byPartition(await journal.index.list(sections));
      const isUnchanged = sections.every((section) => {
        const [before, after] = [archives, now].map((each) => each.get(partitionKey(section)));
        if (!before || after?.revision !== before.revision) return false;
        return (
          after.logStartOffset === before.logStartOffset ||
          after.logStartOffset <= (section.rows[0]?.baseOffset ?? 0n)
        );
      });
      if (!isUnchanged) return { changes: [{ kind: 'abandon', keys: [object.key] }], result: null };
      const swapped = sections.map((section) => ({ ...idOf(section), rows: section.rows }));
      return { changes: [{ kind: 'merge', object, sections: swapped }], result: position };
    });
    if (revision === null) return false;
    for (const key of sections.map(partitionKey))
      archives.set(key, { ...(archives.get(key) as Archive), revision });
    return true;
  }
}

/** Closes up the rows in `bytes`, without the batches that lie below their archive's start. */
function layOut(
  moves: readonly Move[],
  bytes: Buffer,
  archives: ReadonlyMap<string, Archive>,
): FilledSection[] {
  let end = 0;
  return [...Map.groupBy(moves, ({ row }) => partitionKey(row))].map(([key, ofPartition]) => {
    const archive = archives.get(key) as Archive;
    const start = end;
    const rows = ofPartition.flatMap(
      ({ row: { topicId, partition, objectKey, ...source }, to }): ArchivedRow[] => {
        let row: ArchivedRow | null = { ...source, byteOffset: to };
        if (row.baseOffset < archive.logStartOffset) {
          const whole = bytes.subarray(to, to + row.byteSize);
          row = partOfRow(
            row,
            whole,
            batchesIn(whole).filter(({ lastOffset }) => lastOffset >= archive.logStartOffset),
          );
        }
        if (!row) return [];
        if (row.byteOffset !== end) bytes.copyWithin(end, row.byteOffset, row.byteOffset + row.byteSize);
        end += row.byteSize;
        return [{ ...row, byteOffset: end - row.byteSize }];
      },
    );
    return { ...archive, rows: joinRows(rows, bytes), slices: [bytes.subarray(start, end)] };
  });
}
