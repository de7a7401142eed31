import type { BatchRow, PartitionId } from '@hedgerow/control-plane';
import type { Consumer } from '@hedgerow/fetch-planner';
import { forEachBatch, lastOffset, leaderEpoch, maxTimestamp, recordTimes } from '@hedgerow/protocol';
import type { ReaderContext } from './context.js';
import type { IndexGateway } from './index-gateway.js';
import { positionOf, verifyRow } from './verify-row.js';

export type FoundOffset = Readonly<{ offset: bigint; timestamp: bigint; leaderEpoch: number }>;

/** Finds records by time. The index narrows the search to a row; only its records give the exact offset. */
export class TimeSearch {
  constructor(
    private readonly gateway: IndexGateway,
    private readonly consumer: Consumer,
    private readonly context: ReaderContext,
    private readonly signal: AbortSignal,
  ) {}

  /** The first record at `fromOffset` or later whose time reaches `target`. */
  async firstReaching(id: PartitionId, target: bigint, fromOffset: bigint): Promise<FoundOffset | null> {
    const row = await this.gateway.query('time', () =>
      this.gateway.index.findRowByTime(id, target, fromOffset),
    );
    if (!row) return null;
    // The row's match can lie below the log start.
    return (
      (await this.#scan(id, row, fromOffset, target)) ?? this.firstReaching(id, target, row.lastOffset + 1n)
    );
  }

  /** The first record with the greatest time. */
  async latestInTime(id: PartitionId, fromOffset: bigint): Promise<FoundOffset | null> {
    const row = await this.gateway.query('time', () => this.gateway.index.findRowWithMaxTime(id, fromOffset));
    if (!row) return null;
    const exact = await this.#scan(id, row, fromOffset, row.maxTimestamp);
    if (exact) return exact;
    const here = await this.#scan(id, row, fromOffset, null);
    const later = await this.latestInTime(id, row.lastOffset + 1n);
    return later && (!here || later.timestamp > here.timestamp) ? later : here;
  }

  /** The first record that reaches `target`, or with no target the first with the greatest time. */
  #scan(
    id: PartitionId,
    row: BatchRow,
    fromOffset: bigint,
    target: bigint | null,
  ): Promise<FoundOffset | null> {
    return this.#withBytes(id, row, async (bytes) => {
      const candidates: Buffer[] = [];
      forEachBatch(bytes, (at, size) => {
        if (lastOffset(bytes, at) >= fromOffset && (target === null || maxTimestamp(bytes, at) >= target)) {
          candidates.push(bytes.subarray(at, at + size));
        }
      });
      let best: FoundOffset | null = null;
      for (const batch of candidates) {
        const found = await this.#inTurn(() => this.#scanBatch(batch, fromOffset, target));
        if (found && target !== null) return found;
        if (found && (!best || found.timestamp > best.timestamp)) best = found;
      }
      return best;
    });
  }

  async #scanBatch(batch: Buffer, fromOffset: bigint, target: bigint | null): Promise<FoundOffset | null> {
    this.signal.throwIfAborted();
    let best: FoundOffset | null = null;
    for (const { offset, timestamp } of await recordTimes(
      batch,
      this.context.settings.maxDecompressedBytes,
    )) {
      if (offset < fromOffset || (target !== null && timestamp < target)) continue;
      if (!best || timestamp > best.timestamp)
        best = { offset, timestamp, leaderEpoch: leaderEpoch(batch, 0) };
      if (target !== null) break;
    }
    return best;
  }

  /** One batch is open at a time in the whole process, however many searches there are. */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.context.decompressing.then(work);
    this.context.decompressing = result.catch(() => {});
    return result;
  }

  async #withBytes<T>(
    id: PartitionId,
    row: BatchRow,
    use: (bytes: Buffer) => Promise<T>,
    mayReadAgain = true,
  ): Promise<T> {
    const lease = await this.consumer.read([row], this.signal);
    try {
      await lease.wait(this.signal);
      this.signal.throwIfAborted();
      const held = lease.holding(row);
      if (!held?.has(row)) throw held?.error;
      const damage = verifyRow(row, held, this.gateway.known(id).log);
      const start = positionOf(row, held);
      if (!damage) return await use(held.buffer.subarray(start, start + row.byteSize));
      lease.discard(row);
      this.context.instruments.damagedRows.add(1);
      if (!mayReadAgain) throw new Error(damage);
    } finally {
      lease.release();
    }
    return this.#withBytes(id, row, use, false);
  }
}
