import type { ArchiveAppend, LastBatch } from '@hedgerow/control-plane';
import type { archiveInstruments, Instruments } from '@hedgerow/metrics';
import { lastOffset, type RawReply, totalBytes } from '@hedgerow/protocol';
import { type Cancel, reasonOf } from '@hedgerow/runtime';
import type { WriterDependencies } from '../dependencies.js';
import { ObjectPipeline, type UploadSettings } from '../object-pipeline.js';
import type { Cursor, Position } from './cursor.js';
import { type AbortedTransaction, identify, RowBuilder } from './row-builder.js';

export type ArchiveContext = WriterDependencies &
  Readonly<{
    instruments: Instruments<typeof archiveInstruments>;
    /** Asks for the cluster and the index to be read again soon. */
    requestRefresh: () => void;
  }>;

type FetchedBatches = Readonly<{
  records: Buffer;
  starts: readonly number[];
  aborted: readonly AbortedTransaction[];
}>;

type Pending = {
  readonly cursor: Cursor;
  readonly position: Position;
  readonly expectedNextOffset: bigint;
  readonly rows: RowBuilder;
  lastBatch: LastBatch;
};

/** Gathers what all brokers send into objects, each partition's batches together. */
export class ObjectBuffer {
  readonly #context: ArchiveContext;
  readonly #pipeline: ObjectPipeline;
  readonly #storing = new Set<Promise<void>>();
  #pending = new Map<Position, Pending>();
  #replies: RawReply[] = [];
  #bufferedBytes = 0;
  #heldBytes = 0;
  #cancelTimer: Cancel | null = null;

  constructor(
    private readonly settings: UploadSettings & Readonly<{ flushBytes: number; flushMs: number }>,
    context: ArchiveContext,
  ) {
    this.#context = context;
    this.#pipeline = new ObjectPipeline(settings, context);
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
    const last = starts.at(-1);
    if (last === undefined) return;
    const lastBatch = identify(records, last);
    const expectedNextOffset = position.endOffset;
    const pending = this.#pending.get(position) ?? {
      cursor,
      position,
      expectedNextOffset,
      rows: new RowBuilder(),
      lastBatch,
    };
    this.#pending.set(position, pending);
    pending.rows.add(records, starts, aborted);
    pending.lastBatch = position.lastBatch = lastBatch;
    position.endOffset = position.fetchOffset = lastOffset(records, last) + 1n;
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
    const current = [...this.#pending.values()].filter(
      ({ cursor, position }) => cursor.position === position,
    );
    const replies = this.#replies;
    const bytes = this.#bufferedBytes;
    this.#pending = new Map();
    this.#replies = [];
    this.#bufferedBytes = 0;
    const storing = this.#store(current).finally(() => {
      for (const reply of replies) reply.release();
      this.#heldBytes -= bytes;
      this.#storing.delete(storing);
    });
    this.#storing.add(storing);
  }

  async #store(pendings: readonly Pending[]): Promise<void> {
    if (pendings.length === 0) return;
    const { index, clock, logger, instruments } = this.#context;
    const startedAt = clock.now();
    let size = 0;
    const sealed = pendings.map((pending) => {
      const { cursor, position, expectedNextOffset, lastBatch } = pending;
      const { runs, slices } = pending.rows.seal(cursor.id, size);
      const bytes = totalBytes(slices);
      size += bytes;
      const append: ArchiveAppend = { ...cursor.id, expectedNextOffset, runs, lastBatch };
      return { pending, append, slices, bytes, readTo: position.fetchOffset };
    });
    try {
      const appends = sealed.map(({ append }) => append);
      const parts = sealed.flatMap(({ slices }) => slices);
      const accepted = await this.#pipeline.submit(parts, (object) => index.commitArchive(object, appends));
      for (const [place, { pending, bytes, readTo }] of sealed.entries()) {
        if (!accepted[place]) {
          this.#startOver(pending, 'Another archiver or a trim moved the archive on');
          continue;
        }
        if (readTo > pending.position.settledOffset) pending.position.settledOffset = readTo;
        pending.cursor.succeed();
        instruments.storedBytes.add(bytes, { topic: pending.cursor.id.topicName });
      }
      instruments.objects.add(1, { outcome: accepted.every(Boolean) ? 'committed' : 'conflict' });
      instruments.storeTime.record((clock.now() - startedAt) / 1000);
    } catch (error) {
      const reason = reasonOf(error);
      logger.warn({ reason, bytes: size }, 'Could not store an object; its batches will be fetched again');
      instruments.objects.add(1, { outcome: 'failed' });
      for (const pending of pendings) this.#startOver(pending, `Could not store an object: ${reason}`);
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
