import type { ReaderSettings } from '@hedgerow/config';
import type { BatchRow } from '@hedgerow/control-plane';
import type { ListedRows } from './listed-rows.js';
import type { PartitionStream } from './partition-stream.js';

export type Candidate = Readonly<{ stream: PartitionStream; listed: ListedRows; until: bigint }>;

/** The rows that one partition may draw on in one fetch. */
export type Share = Candidate & {
  readonly rows: readonly BatchRow[];
  /** How many of the rows have arrived and been verified. */
  ready: number;
  /** Whether the next one is not coming in this fetch. */
  ended: boolean;
};

/**
 * Partitions spend the request's budget in the order given. The last row of each may overshoot, and is cut to fit once
 * it has been read.
 */
export function chooseRows(
  candidates: readonly Candidate[],
  maxBytes: number,
  { maxRowsPerPartition, readAheadMaxBytes }: ReaderSettings,
): Share[] {
  // Read-ahead goes equally deep into every partition. Draining a few would ask for bytes that it has not reached.
  const depthBytes = readAheadMaxBytes > 0 ? evenDepth(candidates, maxBytes) : Number.POSITIVE_INFINITY;
  const shares: Share[] = [];
  let remaining = Math.max(1, maxBytes);
  for (const { stream, listed, until } of candidates) {
    if (remaining <= 0) break;
    const allowance = Math.min(Math.max(1, stream.position.partitionMaxBytes), remaining);
    // As far as it has reached, deeper is better: kafkajs commits after each partition of a response.
    const enough = Math.min(allowance, Math.max(depthBytes, listed.track.claimedBytes - listed.passedBytes));
    const rows: BatchRow[] = [];
    let bytes = -listed.passedBytes;
    for (let row = listed.track.at(0); row && row.baseOffset < until; row = listed.track.at(rows.length)) {
      if (bytes >= enough || rows.length >= maxRowsPerPartition) break;
      rows.push(row);
      bytes += row.byteSize;
    }
    if (rows[0] === undefined) continue;
    shares.push({ stream, listed, until, rows, ready: 0, ended: false });
    // A read that an earlier fetch gave up on must not keep the others from theirs.
    const isStraggling = stream.head?.freed === false && !stream.head.complete;
    if (!isStraggling) remaining -= Math.min(bytes, allowance);
  }
  return shares;
}

/** The bytes a partition that spend `maxBytes`, when those that have less leave the rest to the others. */
function evenDepth(candidates: readonly Candidate[], maxBytes: number): number {
  const wants = candidates.map(({ stream, listed }) =>
    Math.min(stream.position.partitionMaxBytes, listed.remainingBytes),
  );
  if (wants.reduce((sum, want) => sum + want, 0) <= maxBytes) return Number.POSITIVE_INFINITY;
  let remaining = maxBytes;
  for (const [index, want] of Float64Array.from(wants).sort().entries()) {
    const depth = remaining / (wants.length - index);
    if (want > depth) return Math.max(1, depth);
    remaining -= want;
  }
  return Number.POSITIVE_INFINITY;
}
