import type { AbortedRange, BatchRow } from '@hedgerow/control-plane';
import type { Held, Lease } from '@hedgerow/fetch-planner';
import { baseOffset, batchSize, lastOffset, recordCount } from '@hedgerow/protocol';
import type { Share } from './choose-rows.js';
import { positionOf } from './verify-row.js';

export type Assembled = Readonly<{
  /** Views of the leased bytes. */
  records: readonly Buffer[];
  bytes: number;
  /** False if every batch is empty. kafkajs never moves past those, so alone they are no progress. */
  hasRecords: boolean;
  /** Sorted by first offset, which kafkajs relies on. */
  aborted: readonly AbortedRange[];
}>;

/** Collects views, joining those that touch so that a run of small rows is one slice. */
class Slices {
  readonly #closed: Buffer[] = [];
  #open: { buffer: Buffer; start: number; end: number } | null = null;
  bytes = 0;

  add(buffer: Buffer, start: number, end: number): void {
    if (start === end) return;
    this.bytes += end - start;
    if (this.#open?.buffer === buffer && this.#open.end === start) {
      this.#open.end = end;
    } else {
      this.finish();
      this.#open = { buffer, start, end };
    }
  }

  finish(): Buffer[] {
    if (this.#open) this.#closed.push(this.#open.buffer.subarray(this.#open.start, this.#open.end));
    this.#open = null;
    return this.#closed;
  }
}

/** Whether a verified row holds a record at or after the offset. */
export function hasRecordFrom(row: BatchRow, held: Held, offset: bigint): boolean {
  const { buffer } = held;
  const start = positionOf(row, held);
  for (let at = start; at < start + row.byteSize; at += batchSize(buffer, at)) {
    if (recordCount(buffer, at) > 0 && (row.baseOffset >= offset || lastOffset(buffer, at) >= offset))
      return true;
  }
  return false;
}

/**
 * The share's verified rows, as whole batches within `maxBytes`. As in Kafka, only the first batch of a response may
 * exceed the limits, so that a consumer always moves on (KIP-74).
 */
export function assemble(
  { stream, rows, ready, until }: Share,
  lease: Lease,
  maxBytes: number,
  mayExceed: boolean,
): Assembled {
  const { offset } = stream;
  const slices = new Slices();
  let aborted: Map<string, AbortedRange> | null = null;
  let hasRecords = false;

  for (let index = 0; index < ready; index++) {
    const row = rows[index] as BatchRow;
    // An abort marker may be lost in a gap, and without it the client would drop that producer's later records.
    if (hasRecords && aborted && row.baseOffset - 1n !== rows[index - 1]?.lastOffset) break;
    const held = lease.holding(row) as Held;
    const { buffer } = held;
    let start = positionOf(row, held);
    const rowEnd = start + row.byteSize;
    while (start < rowEnd && row.baseOffset < offset && lastOffset(buffer, start) < offset) {
      start += batchSize(buffer, start);
    }
    const isWhole = row.lastOffset < until;
    let end = start;
    while (end < rowEnd && (isWhole || baseOffset(buffer, end) < until)) {
      const room = maxBytes - slices.bytes;
      const next = hasRecords && isWhole && rowEnd - start <= room ? rowEnd : end + batchSize(buffer, end);
      if (next - start > room && (hasRecords || !mayExceed)) break;
      hasRecords ||= recordCount(buffer, end) > 0;
      end = next;
    }
    slices.add(buffer, start, end);

    for (const range of end > start ? row.aborted : []) {
      // An abort that ended before these batches would hide the same producer's later, committed records.
      const afterEnd = end < rowEnd && range.firstOffset >= baseOffset(buffer, end);
      if (afterEnd || range.lastOffset < baseOffset(buffer, start)) continue;
      aborted ??= new Map();
      aborted.set(`${range.producerId}@${range.firstOffset}`, range);
    }
    if (end < rowEnd) break;
  }

  return {
    records: slices.finish(),
    bytes: slices.bytes,
    hasRecords,
    aborted: aborted ? [...aborted.values()].sort((a, b) => Number(a.firstOffset - b.firstOffset)) : [],
  };
}
