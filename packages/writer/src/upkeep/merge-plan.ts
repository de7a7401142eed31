import {
  type AbortedRange,
  type ArchivedRow,
  type ArchiveObject,
  comparePartitions,
  type LocatedRow,
  partitionKey,
} from '@hedgerow/control-plane';
import { crc32c } from '@hedgerow/protocol';
import type { ByteRange } from '@hedgerow/storage';
import { MAX_ROW_BYTES } from '../archive/row-builder.js';

/** A run this long costs little more to read than a longer one. */
const LONG_RUN_BYTES = 8 * 1024 * 1024;
/** Spare bytes cost less than another GET. */
const MAX_READ_GAP_BYTES = 256 * 1024;
/** A row expires with its newest batch, so this bounds how much longer its oldest stays. */
const MAX_ROW_SPAN_MS = 3_600_000;

/** Rewriting it would gain nothing: every byte is needed, and every partition has a long run. */
export function isFineAsItIs(
  { trimmedAtMs, expiredAtMs }: ArchiveObject,
  rows: readonly LocatedRow[],
): boolean {
  if (trimmedAtMs !== null || expiredAtMs !== null) return false;
  return [...Map.groupBy(rows, partitionKey).values()].every(
    (run) => run.reduce((bytes, { byteSize }) => bytes + byteSize, 0) >= LONG_RUN_BYTES,
  );
}

/** Puts rows in the order of partitions and offsets, and divides them among objects of at most `maxBytes`. */
export function packRows(rows: readonly LocatedRow[], maxBytes: number): LocatedRow[][] {
  const objects: LocatedRow[][] = [];
  let bytes = Infinity;
  for (const row of rows.toSorted((a, b) => comparePartitions(a, b) || Number(a.lastOffset - b.lastOffset))) {
    if (bytes + row.byteSize > maxBytes) {
      objects.push([]);
      bytes = 0;
    }
    objects.at(-1)?.push(row);
    bytes += row.byteSize;
  }
  return objects;
}

/** `to` is the row's place in the new object. */
export type Move = Readonly<{ row: LocatedRow; to: number }>;
export type SourceRead = Readonly<{ key: string; range: ByteRange; moves: readonly Move[] }>;

export function planReads(moves: readonly Move[]): SourceRead[] {
  const reads: { key: string; range: { start: number; end: number }; moves: Move[] }[] = [];
  for (const [key, ofObject] of Map.groupBy(moves, ({ row }) => row.objectKey)) {
    for (const move of ofObject.toSorted((a, b) => a.row.byteOffset - b.row.byteOffset)) {
      const { byteOffset: start, byteSize } = move.row;
      const last = reads.at(-1);
      if (last?.key === key && start - last.range.end <= MAX_READ_GAP_BYTES) {
        last.range.end = start + byteSize;
        last.moves.push(move);
      } else reads.push({ key, range: { start, end: start + byteSize }, moves: [move] });
    }
  }
  return reads;
}

function joinAborted(rows: readonly ArchivedRow[]): AbortedRange[] {
  // No two transactions start at one offset, and a later row knows more of where one ends.
  const ranges = new Map(rows.flatMap(({ aborted }) => aborted).map((range) => [range.firstOffset, range]));
  return [...ranges.values()].sort((a, b) => Number(a.firstOffset - b.firstOffset));
}

/** Joins one partition's neighbouring rows, which lie one after another in `bytes`. A gap ends a row. */
export function joinRows(rows: readonly ArchivedRow[], bytes: Buffer): ArchivedRow[] {
  const groups: { first: ArchivedRow; last: ArchivedRow; rows: ArchivedRow[] }[] = [];
  for (const row of rows) {
    const group = groups.at(-1);
    const joins =
      group?.last.lastOffset === row.baseOffset - 1n &&
      row.byteOffset + row.byteSize - group.first.byteOffset <= MAX_ROW_BYTES &&
      Math.abs(row.committedAtMs - group.first.committedAtMs) <= MAX_ROW_SPAN_MS;
    if (joins) Object.assign(group, { last: row }).rows.push(row);
    else groups.push({ first: row, last: row, rows: [row] });
  }
  return groups.map(({ first, last, rows }) => {
    if (first === last) return first;
    const joined = bytes.subarray(first.byteOffset, last.byteOffset + last.byteSize);
    return {
      baseOffset: first.baseOffset,
      lastOffset: last.lastOffset,
      byteOffset: first.byteOffset,
      byteSize: joined.length,
      maxTimestamp: rows.reduce((time, { maxTimestamp }) => (maxTimestamp > time ? maxTimestamp : time), -1n),
      verbatimCrc: crc32c(joined),
      aborted: joinAborted(rows),
      committedAtMs: rows.reduce((time, { committedAtMs }) => Math.max(time, committedAtMs), 0),
    };
  });
}
