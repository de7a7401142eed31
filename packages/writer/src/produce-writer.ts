import { randomUUID } from 'node:crypto';
import type { ProduceSettings } from '@hedgerow/config';
import {
  type PartitionId,
  type ProducedRun,
  type ProduceOutcome,
  partitionKey,
} from '@hedgerow/control-plane';
import { totalBytes } from '@hedgerow/protocol';
import { type Cancel, reasonOf, withDeadline } from '@hedgerow/runtime';
import type { WriterDependencies } from './dependencies.js';
import { ObjectPipeline } from './object-pipeline.js';
import { type BatchRefusal, type BatchSummary, prepareBatches } from './produced-batches.js';

/**
 * Besides the index's refusals:
 * - `corrupt`: a wrong CRC, length or magic. `invalid`: no records, or counts that disagree.
 * - `transactional`: a transactional or control batch. `too-large`: more than the whole memory budget.
 * - `unavailable`: the store, the index or memory failed us. Send it again; it may have been stored.
 */
export type AppendResult = ProduceOutcome | Readonly<{ refusal: BatchRefusal | 'too-large' | 'unavailable' }>;

type Entry = Readonly<{
  partition: PartitionId;
  bytes: Buffer;
  summary: BatchSummary;
  settle: (result: AppendResult) => void;
}>;

const UNAVAILABLE: AppendResult = { refusal: 'unavailable' };
/** The caller may itself hold memory, so the wait for more must end. */
const MEMORY_WAIT_MS = 5000;

/** Packs produced batches into shared objects, in Inkless's layout. */
export class ProduceWriter {
  readonly #pipeline: ObjectPipeline;
  #buffered = new Map<string, Entry[]>();
  #bufferedBytes = 0;
  #cancelTimer: Cancel | null = null;
  #lastAdmission: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(
    private readonly settings: ProduceSettings,
    private readonly dependencies: WriterDependencies,
  ) {
    const { index, objectKeyPrefix } = dependencies;
    this.#pipeline = new ObjectPipeline(settings, dependencies, async () => {
      const key = [objectKeyPrefix, index.id, randomUUID()].filter(Boolean).join('/');
      await index.beginUpload(key);
      return key;
    });
  }

  /**
   * Resolves once the batches are durable or refused, all or none, and never rejects. Offsets follow the order of
   * the calls. `batches` must stay unchanged until then, and is not modified.
   */
  append(partition: PartitionId, batches: Buffer | readonly Buffer[]): Promise<AppendResult> {
    const { budget, clock } = this.dependencies;
    const parts = Buffer.isBuffer(batches) ? [batches] : batches;
    const size = totalBytes(parts);
    if (this.#closed) return Promise.resolve(UNAVAILABLE);
    if (size > budget.limitBytes) return Promise.resolve({ refusal: 'too-large' });
    const giveUpAt = clock.now() + MEMORY_WAIT_MS;
    return new Promise((settle) => {
      this.#lastAdmission = this.#lastAdmission
        .then(async () => {
          if (!budget.tryReserve(size)) {
            this.#flush();
            await withDeadline(clock, giveUpAt - clock.now(), 'The wait for memory', (signal) =>
              budget.reserve(size, signal),
            );
          }
          this.#admit(partition, Buffer.concat(parts, size), settle);
        })
        .catch(() => settle(UNAVAILABLE));
    });
  }

  /** Stores what has been appended. Later appends are refused. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#lastAdmission;
    this.#flush();
    await this.#pipeline.drained();
  }

  #admit(partition: PartitionId, bytes: Buffer, settle: Entry['settle']): void {
    const summary = prepareBatches(bytes);
    if (typeof summary === 'string') {
      this.dependencies.budget.release(bytes.length);
      settle({ refusal: summary });
      return;
    }
    const key = partitionKey(partition);
    const entries = this.#buffered.get(key) ?? [];
    entries.push({ partition, bytes, summary, settle });
    this.#buffered.set(key, entries);
    this.#bufferedBytes += bytes.length;
    if (this.#bufferedBytes >= this.settings.bufferMaxBytes) this.#flush();
    else
      this.#cancelTimer ??= this.dependencies.clock.after(this.settings.commitIntervalMs, () =>
        this.#flush(),
      );
  }

  #flush(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = null;
    const entries = [...this.#buffered.values()].flat();
    this.#buffered = new Map();
    this.#bufferedBytes = 0;
    if (entries.length > 0) void this.#store(entries);
  }

  async #store(entries: readonly Entry[]): Promise<void> {
    const { index, budget, logger } = this.dependencies;
    let size = 0;
    const runs = entries.map(({ partition: { topicId, partition }, bytes, summary }): ProducedRun => {
      size += bytes.length;
      return { topicId, partition, ...summary, byteOffset: size - bytes.length, byteSize: bytes.length };
    });
    let outcomes: readonly ProduceOutcome[] = [];
    try {
      const parts = entries.map((entry) => entry.bytes);
      outcomes = await this.#pipeline.submit(parts, (object) => index.commitProduce(object, runs));
    } catch (error) {
      logger.error({ reason: reasonOf(error), bytes: size }, 'Could not store produced batches');
    }
    budget.release(size);
    for (const [position, entry] of entries.entries()) entry.settle(outcomes[position] ?? UNAVAILABLE);
  }
}
