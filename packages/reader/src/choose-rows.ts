import type { BatchRow } from '@hedgerow/control-plane';
import type { Cursor } from './cursor.js';

/** The rows that one partition may draw on in one fetch. */
export type Share = Readonly<{ cursor: Cursor; rows: readonly BatchRow[] }>;

/**
 * Partitions spend the request's budget in turn, the longest unserved first: with fetch sessions declined, no
 * client rotates them for us. The last row of each may overshoot, and is cut to fit once it has been read.
 */
export function chooseRows(
  cursors: readonly Cursor[],
  maxBytes: number,
  maxRowsPerPartition: number,
  extraBytes: number,
): Share[] {
  const shares: Share[] = [];
  let remaining = Math.max(1, maxBytes) + extraBytes;
  for (const cursor of cursors
    .filter(({ track }) => track.length > 0)
    .sort((a, b) => a.servedTurn - b.servedTurn)) {
    if (remaining <= 0) break;
    const allowance = Math.min(Math.max(1, cursor.maxBytes) + extraBytes, remaining);
    const maxRows = extraBytes > 0 ? Number.POSITIVE_INFINITY : maxRowsPerPartition;
    const rows: BatchRow[] = [];
    let bytes = -cursor.passedBytes;
    for (let row = cursor.track.at(0); row && bytes < allowance && rows.length < maxRows; ) {
      rows.push(row);
      bytes += row.byteSize;
      row = cursor.track.at(rows.length);
    }
    shares.push({ cursor, rows });
    remaining -= Math.min(bytes, allowance);
  }
  return shares;
}
