import type { Archive } from '@hedgerow/control-plane';
import { recordTimes } from '@hedgerow/protocol';
import type { Journal } from '../bucket/journal.js';
import { batchesIn, readRow } from './row-batches.js';

const ROWS_PER_QUERY = 2000;
const MAX_DECOMPRESSED_BYTES = 256 * 1024 * 1024;

/** The first archived offset whose record has that time or a later one, or else the archive's end. */
export async function offsetAtTime(
  { index, bucket }: Journal,
  archive: Archive,
  timeMs: number,
): Promise<bigint> {
  const time = BigInt(timeMs);
  for (let from = archive.logStartOffset; from < archive.nextOffset;) {
    const rows = await index.rows(archive, from, ROWS_PER_QUERY);
    // Records with no timestamp may be of any age, so they are kept.
    for (const row of rows.filter(({ maxTimestamp }) => maxTimestamp >= time || maxTimestamp < 0n)) {
      const bytes = await readRow(bucket, row);
      for (const { at, size, maxTimestamp } of batchesIn(bytes)) {
        if (maxTimestamp >= 0n && maxTimestamp < time) continue;
        for (const { offset, timestamp } of await recordTimes(
          bytes.subarray(at, at + size),
          MAX_DECOMPRESSED_BYTES,
        )) {
          if (offset >= archive.logStartOffset && (timestamp >= time || timestamp < 0n)) return offset;
        }
      }
    }
    from = (rows[ROWS_PER_QUERY - 1]?.lastOffset ?? archive.nextOffset) + 1n;
  }
  return archive.nextOffset;
}
