import type { AbortedRange, BatchRow, OffsetRange, PartitionLog } from './batch-index.js';
import { bigintOf, bigintOrNull, type Row } from './sql/database.js';

const NONE_ABORTED: readonly AbortedRange[] = [];
const NO_GAPS: readonly OffsetRange[] = [];

/** `producer:first:last`, comma-separated: JSON numbers would lose digits past 2^53. */
export function abortedToText(ranges: readonly AbortedRange[]): string | null {
  return ranges.map((range) => `${range.producerId}:${range.firstOffset}:${range.lastOffset}`).join() || null;
}

export function abortedFromText(text: string): AbortedRange[] {
  return text.split(',').map((range) => {
    const [producerId, first, last] = range.split(':');
    return { producerId: bigintOf(producerId), firstOffset: bigintOf(first), lastOffset: bigintOf(last) };
  });
}

function gapsFromText(text: string): OffsetRange[] {
  const pairs: [string, string][] = JSON.parse(text);
  return pairs.map(([start, end]) => ({ startOffset: BigInt(start), endOffset: BigInt(end) }));
}

export const LOG_COLUMN_COUNT = 10;

export function logAt(row: Row, at: number): PartitionLog | null {
  if (row[at] === null) return null;
  const gaps = row[at + 5];
  return {
    logStartOffset: bigintOf(row[at]),
    highWatermark: bigintOf(row[at + 1]),
    disklessStartOffset: bigintOrNull(row[at + 2]) ?? 0n,
    remoteLogStartOffset: bigintOrNull(row[at + 3]),
    archived: Number(row[at + 4]) === 1,
    openGaps: typeof gaps === 'string' ? gapsFromText(gaps) : NO_GAPS,
    acceptedUntil: bigintOf(row[at + 6]),
    withheld: Number(row[at + 7]) === 1,
    revision: Number(row[at + 8]),
    lastLeaderEpoch: Number(row[at + 9] ?? -1),
  };
}

export function batchRowAt(row: Row, at: number): BatchRow {
  const crc = row[at + 9];
  const aborted = row[at + 10];
  return {
    objectKey: row[at] as string,
    objectSize: Number(row[at + 1]),
    baseOffset: bigintOf(row[at + 2]),
    lastOffset: bigintOf(row[at + 3]),
    byteOffset: Number(row[at + 4]),
    byteSize: Number(row[at + 5]),
    logAppendTime: Number(row[at + 6]) === 1,
    committedAtMs: Number(row[at + 7]),
    maxTimestamp: bigintOf(row[at + 8]),
    verbatimCrc: crc === null ? null : Number(crc),
    aborted: typeof aborted === 'string' ? abortedFromText(aborted) : NONE_ABORTED,
  };
}
