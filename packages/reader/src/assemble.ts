import type { AbortedRange } from '@hedgerow/control-plane';
import type { Lease } from '@hedgerow/fetch-planner';
import { baseOffset, batchSize, lastOffset, recordCount } from '@hedgerow/protocol';
import type { Share } from './choose-rows.js';
import { type Obstacle, unreadObstacle } from './obstacle.js';
import { positionOf, verifyRow } from './verify-row.js';

export type Assembled = Readonly<{
  /** Views of the leased bytes. */
  records: readonly Buffer[];
  bytes: number;
  /** False if every batch is empty. kafkajs never moves past those, so alone they are no progress. */
  hasRecords: boolean;
  /** Sorted by first offset, which kafkajs relies on. */
  aborted: readonly AbortedRange[];
  obstacle: Obstacle | null;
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

/**
 * Each share's verified prefix, as whole batches within the limits. As in Kafka, only the first batch of the
 * response may exceed them, so that a consumer always moves on.
 */
export function assemble(shares: readonly Share[], lease: Lease, maxBytes: number): Assembled[] {
  let remaining = maxBytes;
  let mayExceed = true;
  return shares.map((share) => {
    const assembled = assemblePartition(share, lease, Math.min(share.cursor.maxBytes, remaining), mayExceed);
    remaining -= assembled.bytes;
    if (assembled.hasRecords) mayExceed = false;
    return assembled;
  });
}

function assemblePartition(
  { cursor, rows }: Share,
  lease: Lease,
  maxBytes: number,
  mayExceed: boolean,
): Assembled {
  const slices = new Slices();
  const aborted = new Map<string, AbortedRange>();
  let hasRecords = false;
  let obstacle: Obstacle | null = null;

  for (const [index, row] of rows.entries()) {
    // An abort marker may be lost in a gap, and without it the client would drop that producer's later records.
    if (hasRecords && aborted.size > 0 && row.baseOffset - 1n !== rows[index - 1]?.lastOffset) break;
    const held = lease.holding(row);
    if (!held?.has(row)) {
      obstacle = unreadObstacle(row, held);
      break;
    }
    const damage = verifyRow(row, held);
    if (damage) {
      lease.discard(row);
      obstacle = { kind: 'damaged', row, reason: damage };
      break;
    }

    const { buffer } = held;
    let start = positionOf(row, held);
    const rowEnd = start + row.byteSize;
    while (start < rowEnd && row.baseOffset < cursor.offset && lastOffset(buffer, start) < cursor.offset) {
      start += batchSize(buffer, start);
    }
    let end = start;
    while (end < rowEnd) {
      const room = maxBytes - slices.bytes;
      const next = hasRecords && rowEnd - start <= room ? rowEnd : end + batchSize(buffer, end);
      if (next - start > room && (hasRecords || !mayExceed)) break;
      hasRecords ||= recordCount(buffer, end) > 0;
      end = next;
    }
    slices.add(buffer, start, end);

    for (const range of end > start ? row.aborted : []) {
      // An abort that ended before these batches would hide the same producer's later, committed records.
      const afterEnd = end < rowEnd && range.firstOffset >= baseOffset(buffer, end);
      if (afterEnd || range.lastOffset < baseOffset(buffer, start)) continue;
      aborted.set(`${range.producerId}@${range.firstOffset}`, range);
    }
    if (end < rowEnd) break;
  }

  return {
    records: slices.finish(),
    bytes: slices.bytes,
    hasRecords,
    aborted: [...aborted.values()].sort((a, b) => Number(a.firstOffset - b.firstOffset)),
    obstacle,
  };
}
