import type { ReaderContext } from './context.js';
import type { IndexGateway } from './index-gateway.js';
import type { ListedRows } from './listed-rows.js';

export type RowWant = Readonly<{ rows: ListedRows; bytes: number }>;

const ROWS_PER_PARTITION = { fewest: 4, most: 8192 };

/** How many rows each of a fetch's partitions may keep. They share half of what other fetches leave. */
export function rowCap({ spareRows }: ReaderContext, partitions: number, ownRows = 0): number {
  const share = Math.floor((spareRows + ownRows) / 2 / Math.max(1, partitions));
  return Math.max(ROWS_PER_PARTITION.fewest, Math.min(ROWS_PER_PARTITION.most, share));
}

export function isShort(rows: ListedRows, bytes: number, maxRows: number): boolean {
  return rows.hasUnlisted && rows.track.length <= maxRows / 2 && rows.remainingBytes < Math.max(1, bytes);
}

/** Tops up all the lists with one query. It never rejects: the gateway logs a failure, and is then down. */
export async function listRows(
  gateway: IndexGateway,
  wants: readonly RowWant[],
  maxRows: number,
): Promise<void> {
  const asks = wants.map(({ rows, bytes }) => ({ rows, query: rows.queryFor(bytes, maxRows) }));
  for (const { rows } of asks) rows.listing = true;
  const results = await gateway.findRows(asks.map(({ query }) => query)).catch(() => []);
  for (const [index, { rows, query }] of asks.entries()) {
    const found = results[index];
    rows.listing = false;
    if (found) rows.accept(query.offset, found);
  }
}
