import { comparePartitions, type LastBatch } from '@hedgerow/control-plane';
import { maxTimestamp, type RawReply, totalBytes } from '@hedgerow/protocol';
import { type Cancel, freeBytes, reasonOf } from '@hedgerow/runtime';
import { objectParts } from '../bucket/description.js';
import { ObjectPipeline, type UploadSettings } from '../object-pipeline.js';
import { type Appended, commitObject, type FetchedSection } from './append.js';
import type { ArchiveContext } from './context.js';
import type { Cursor, Position } from './cursor.js';
import { batchAt, identify } from './row-batches.js';
import { type AbortedTransaction, RowBuilder } from './row-builder.js';

type FetchedBatches = Readonly<{
  records: Buffer;
  starts: readonly number[];
  aborted: readonly AbortedTransaction[];
}>;

type Pending = {
  readonly cursor: Cursor;
  readonly position: Position;
  readonly fromOffset: bigint;
  readonly previous: LastBatch | null;
  readonly rows: RowBuilder;
  lastBatch: LastBatch;
  endOffset: bigint;
};

/** Splits them so that no partition appears twice in a group, and each keeps its order. */
function layers(pendings: readonly Pending[]): Pending[][] {
  const groups: Pending[][] = [];
  for (const ofCursor of Map.groupBy(pendings, ({ cursor }) => cursor).values()) {
    for (const [depth, pending] of ofCursor.entries())
      if (!groups[depth]?.push(pending)) groups.push([pending]);
  }
  return groups;
}

/** Gathers what all brokers send into objects, each partition's batches together. */
export class ObjectBuffer {
  readonly #context: ArchiveContext;
  readonly #pipeline: ObjectPipeline;
  readonly #storing = new Set<Promise<unknown>>();
  #pending = new Map<Cursor, Pending>();
  /** Read from positions that have been dropped since. They may still fill a gap, and get objects of their own. */
  #superseded: Pending[] = [];
  #replies: RawReply[] = [];
  #bufferedBytes = 0;
  #heldBytes = 0;
  #cancelTimer: Cancel | null = null;

  constructor(
    private readonly settings: UploadSettings & Readonly<{ flushBytes: number; flushMs: number }>,
    context: ArchiveContext,
  ) {
    this.#context = context;
    this.#pipeline = new ObjectPipeline(settings, context, () => context.journal.claimKey());
  }

  /** An object closes once it reaches this size. It follows the budget, which can change. */
  get objectBytes(): number {
    return Math.min(this.settings.flushBytes, Math.floor(this.#context.budget.limitBytes / 4));
  }

  get #maxHeldBytes(): number {
    return Math.min(
      this.objectBytes * (this.settings.uploadConcurrency + 1),
      this.#context.budget.limitBytes / 2,
    );
  }

  /** Keeps fetches from running ahead of a slow store. */
  async room(): Promise<void> {
    while (this.#heldBytes >= this.#maxHeldBytes && this.#storing.size > 0) await Promise.race(this.#storing);
  }

  /** Moves `position` past the batches. Follow it with `hold`, in the same turn. */
  add(cursor: Cursor, position: Position, { records, starts, aborted }: FetchedBatches): void {
    const [first, last] = [starts[0], starts.at(-1)];
    if (first === undefined || last === undefined) return;
    const batch = batchAt(records, last);
    const end = { lastBatch: identify(batch), endOffset: batch.lastOffset + 1n };
    let pending = this.#pending.get(cursor);
    if (pending?.position !== position) {
      if (pending) this.#superseded.push(pending);
      const { fetchOffset: fromOffset, lastBatch: previous } = position;
      pending = { cursor, position, fromOffset, previous, rows: new RowBuilder(), ...end };
      this.#pending.set(cursor, pending);
      position.unstoredTimesMs.push(Number(maxTimestamp(records, first)));
    }
    Object.assign(pending, end).rows.add(records, starts, aborted);
    position.lastBatch = end.lastBatch;
    position.fetchOffset = position.floorOffset = end.endOffset;
  }

  /** Takes over the reply that the batches just added are views of. */
  hold(reply: RawReply): void {
    this.#replies.push(reply);
    this.#bufferedBytes += reply.frame.length;
    this.#heldBytes += reply.frame.length;
    if (this.#bufferedBytes >= this.objectBytes) this.#flush();
    else this.#cancelTimer ??= this.#context.clock.after(this.settings.flushMs, () => this.#flush());
  }

  /** Stores what is buffered, and waits for every object under way. */
  async drain(): Promise<void> {
    this.#flush();
    await Promise.all(this.#storing);
  }

  #flush(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = null;
    const groups = [...layers(this.#superseded), [...this.#pending.values()]];
    const replies = this.#replies;
    const bytes = this.#bufferedBytes;
    this.#pending = new Map();
    this.#superseded = [];
    this.#replies = [];
    this.#bufferedBytes = 0;
    const stored = Promise.all(groups.map((group) => this.#store(group))).then((areDone) => {
      if (areDone.every(Boolean)) for (const { frame } of replies) freeBytes(frame);
    });
    const storing = stored.finally(() => {
      for (const reply of replies) reply.release();
      this.#heldBytes -= bytes;
      this.#storing.delete(storing);
    });
    this.#storing.add(storing);
  }

  /** Says whether nothing reads their bytes any more. */
  async #store(unordered: readonly Pending[]): Promise<boolean> {
    if (unordered.length === 0) return true;
    const { journal, clock, logger, instruments } = this.#context;
    const startedAt = clock.now();
    // In the order of a merge, which can then read neighbours together.
    const pendings = unordered.toSorted((a, b) => comparePartitions(a.cursor.id, b.cursor.id));
    let size = 0;
    const sections = pendings.map(
      ({ cursor, position, fromOffset, previous, lastBatch, rows }): FetchedSection => {
        const sealed = rows.seal(size, clock.epochMs());
        size += totalBytes(sealed.slices);
        return { ...cursor.id, ...sealed, fromOffset, previous, lastBatch, cuts: position.cuts };
      },
    );
    try {
      const parts = objectParts(journal.archiveId, sections);
      const results = await this.#pipeline.submit(parts, (object) => commitObject(journal, object, sections));
      for (const [place, result] of results.entries()) this.#settle(pendings[place] as Pending, result);
      const isWhole = results.every(({ outcome }) => outcome === 'extended');
      instruments.objects.add(1, { outcome: isWhole ? 'committed' : 'conflict' });
      instruments.storeTime.record((clock.now() - startedAt) / 1000);
      return this.#pipeline.isDoneWith(parts);
    } catch (error) {
      const reason = reasonOf(error);
      logger.warn({ reason, bytes: size }, 'Could not store an object; its batches will be fetched again');
      instruments.objects.add(1, { outcome: 'failed' });
      for (const pending of pendings) this.#startOver(pending, `Could not store an object: ${reason}`);
      return false;
    }
  }

  #settle(pending: Pending, { outcome, addedBytes, byteSize }: Appended): void {
    const { cursor, position, endOffset } = pending;
    position.unstoredTimesMs.shift();
    this.#context.instruments.storedBytes.add(addedBytes, { topic: cursor.id.topicName });
    if (outcome === 'refused') this.#startOver(pending, 'The archive changed while these records were read');
    else {
      cursor.noteStored({ cuts: position.cuts, offset: endOffset, byteSize });
      if (cursor.position === position) cursor.succeed();
      if (outcome === 'behind') this.#context.requestRefresh();
    }
  }

  /** Objects that were closed since then fail the same guard, so nothing is stored past the hole. */
  #startOver({ cursor, position }: Pending, problem: string): void {
    if (cursor.position !== position) return;
    cursor.position = 'stale';
    cursor.fail(problem);
    this.#context.requestRefresh();
  }
}
