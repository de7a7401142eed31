import type { ArchivedRow } from '@hedgerow/control-plane';
import * as batch from '@hedgerow/protocol';
import { crc32c } from '@node-rs/crc32';

/** A row is read and checked as a whole, so it should be about as large as a fetch. */
export const MAX_ROW_BYTES = 1024 * 1024;

export type AbortedTransaction = Readonly<{ producerId: bigint; firstOffset: bigint }>;
type OpenAbort = AbortedTransaction & { markerOffset: bigint | null };

type OpenRow = {
  readonly baseOffset: bigint;
  readonly slices: Buffer[];
  readonly aborts: Map<bigint, OpenAbort>;
  lastOffset: bigint;
  byteSize: number;
  maxTimestamp: bigint;
};

/** Where each whole batch starts. Throws for a damaged one, which must not outlive the broker's other replicas. */
export function checkedBatches(records: Buffer): number[] {
  const starts: number[] = [];
  batch.forEachBatch(records, (at) => {
    if (!batch.hasValidCrc(records, at)) {
      throw new Error(`The batch at offset ${batch.baseOffset(records, at)} fails its CRC check`);
    }
    starts.push(at);
  });
  return starts;
}

/** Cuts one partition's fetched batches into rows. It holds views of the fetches, and copies nothing. */
export class RowBuilder {
  readonly #rows: OpenRow[] = [];

  /** `starts` are adjacent batches of one response, and `aborted` is that response's list. */
  add(records: Buffer, starts: readonly number[], aborted: readonly AbortedTransaction[]): void {
    const upcoming = aborted.toSorted((a, b) => Number(b.firstOffset - a.firstOffset));
    const open = new Map<bigint, OpenAbort>();
    let row: OpenRow | undefined;
    let sliceStart = 0;
    let end = 0;
    for (const at of starts) {
      const size = batch.batchSize(records, at);
      if (!row || row.byteSize + size > MAX_ROW_BYTES) {
        row?.slices.push(records.subarray(sliceStart, at));
        row = this.#rowWithRoom(size, batch.baseOffset(records, at));
        sliceStart = at;
        // No two transactions start at one offset.
        for (const abort of open.values()) row.aborts.set(abort.firstOffset, abort);
      }
      end = at + size;
      row.byteSize += size;
      row.lastOffset = batch.lastOffset(records, at);
      if (batch.maxTimestamp(records, at) > row.maxTimestamp)
        row.maxTimestamp = batch.maxTimestamp(records, at);
      for (let next = upcoming.at(-1); next && next.firstOffset <= row.lastOffset; next = upcoming.at(-1)) {
        const abort = { producerId: next.producerId, firstOffset: next.firstOffset, markerOffset: null };
        open.set(abort.producerId, abort);
        row.aborts.set(abort.firstOffset, abort);
        upcoming.pop();
      }
      const ended = batch.controlType(records, at) === 'abort' && open.get(batch.producerId(records, at));
      if (ended) {
        ended.markerOffset = row.lastOffset;
        open.delete(ended.producerId);
      }
    }
    row?.slices.push(records.subarray(sliceStart, end));
  }

  /** The rows, laid one after another from `byteOffset`, and their bytes. */
  seal(byteOffset: number, committedAtMs: number): { rows: ArchivedRow[]; slices: Buffer[] } {
    let end = byteOffset;
    const rows = this.#rows.map(({ slices, aborts, ...row }): ArchivedRow => {
      end += row.byteSize;
      return {
        ...row,
        committedAtMs,
        byteOffset: end - row.byteSize,
        verbatimCrc: slices.reduce((crc, slice) => crc32c(slice, crc), 0),
        aborted: [...aborts.values()].map(({ producerId, firstOffset, markerOffset }) => ({
          producerId,
          firstOffset,
          lastOffset: markerOffset !== null && markerOffset < row.lastOffset ? markerOffset : row.lastOffset,
        })),
      };
    });
    return { rows, slices: this.#rows.flatMap((row) => row.slices) };
  }

  #rowWithRoom(size: number, baseOffset: bigint): OpenRow {
    const last = this.#rows.at(-1);
    // A gap ends a row, so that the reader can end a response there.
    if (last && last.byteSize + size <= MAX_ROW_BYTES && baseOffset === last.lastOffset + 1n) return last;
    const row = {
      baseOffset,
      lastOffset: baseOffset,
      byteSize: 0,
      maxTimestamp: -1n,
      slices: [],
      aborts: new Map(),
    };
    this.#rows.push(row);
    return row;
  }
}
