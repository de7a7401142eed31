import type { ReaderSettings } from '@hedgerow/config';
import type { BatchRow } from '@hedgerow/control-plane';
import type { Cursor } from './cursor.js';

/** The rows that one partition may draw on in one fetch. */
export type Share = Readonly<{ cursor: Cursor; rows: readonly BatchRow[] }>;

const longestUnservedFirst = (a: Cursor, b: Cursor): number => a.servedTurn - b.servedTurn;

/**
 * Partitions spend the request's budget in turn, the longest unserved first: with fetch sessions declined, no
 * client rotates them for us. The last row of each may overshoot, and is cut to fit once it has been read.
 */
export function chooseRows(
  cursors: readonly Cursor[],
  maxBytes: number,
  { maxRowsPerPartition, readAheadMaxBytes }: ReaderSettings,
  extraBytes: number,
): Share[] {
  const waiting = cursors.filter(({ track }) => track.length > 0).sort(longestUnservedFirst);
  // Read-ahead goes equally deep into every partition. Draining a few would ask for bytes that it has not reached.
  const depthBytes = readAheadMaxBytes > 0 ? evenDepth(waiting, maxBytes) : Number.POSITIVE_INFINITY;
  const maxRows = extraBytes > 0 ? Number.POSITIVE_INFINITY : maxRowsPerPartition;
  const shares: Share[] = [];
  let remaining = Math.max(1, maxBytes) + extraBytes;
  for (const cursor of waiting) {
    if (remaining <= 0) break;
    const allowance = Math.min(Math.max(1, cursor.maxBytes) + extraBytes, remaining);
    const enough = Math.min(allowance, depthBytes + extraBytes);
    const rows: BatchRow[] = [];
    let bytes = -cursor.passedBytes;
    for (let row = cursor.track.at(0); row && bytes < enough && rows.length < maxRows; ) {
      rows.push(row);
      bytes += row.byteSize;
      row = cursor.track.at(rows.length);
    }
    shares.push({ cursor, rows });
    remaining -= Math.min(bytes, allowance);
  }
  return shares;
}

/** The cursors that this fetch leaves with more to read, in the order in which the next fetches will come to them. */
export function cursorsBehind(cursors: readonly Cursor[], shares: readonly Share[]): Cursor[] {
  if (!cursors.some(({ sequential }) => sequential)) return [];
  const chosen = new Set(shares.map(({ cursor }) => cursor));
  const passedOver = cursors.filter((cursor) => !chosen.has(cursor) && cursor.track.length > 0);
  const unfinished = shares.filter(
    ({ cursor, rows }) =>
      cursor.sequential &&
      (cursor.hasUnlisted || cursor.track.length > rows.length || cursor.remainingBytes > cursor.maxBytes),
  );
  return [...passedOver.sort(longestUnservedFirst), ...unfinished.map(({ cursor }) => cursor)];
}

/** The bytes a partition that spend `maxBytes`, when those that have less leave the rest to the others. */
function evenDepth(cursors: readonly Cursor[], maxBytes: number): number {
  const wants = Float64Array.from(cursors, (cursor) =>
    Math.min(cursor.maxBytes, cursor.remainingBytes),
  ).sort();
  let remaining = maxBytes;
  for (const [index, want] of wants.entries()) {
    const depth = remaining / (wants.length - index);
    if (want > depth) return Math.max(1, depth);
    remaining -= want;
  }
  return Number.POSITIVE_INFINITY;
}
