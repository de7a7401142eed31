import type { Candidate, Share } from './choose-rows.js';
import { isShort, listRows, rowCap } from './row-lister.js';
import type { RunningFetch, SessionParts } from './session-parts.js';

/** Starts the reads, and the queries for rows, that the consumer's next fetches will need. */
export function readAhead(
  { context, consumer, gateway, inBackground }: SessionParts,
  fetch: RunningFetch,
  candidates: readonly Candidate[],
  shares: readonly Share[],
): void {
  const { readAheadMaxBytes, coordinateTtlMs } = context.settings;
  const maxBytes = coordinateTtlMs > 0 ? Math.min(readAheadMaxBytes, fetch.servedMaxBytes / 2) : 0;
  const behind = leftBehind(candidates, shares);
  const partitionsBytes = behind.reduce((sum, { stream }) => sum + stream.position.partitionMaxBytes, 0);
  const horizonBytes = consumer.readAhead(
    behind.map(({ listed }) => listed.track),
    maxBytes,
    Math.min(fetch.askedBytes, partitionsBytes),
  );
  if (horizonBytes === 0) return;
  const maxRows = rowCap(
    context,
    behind.length,
    behind.reduce((sum, { listed }) => sum + listed.track.length, 0),
  );
  // A list is topped up once a third of it is gone, so that each query is worth its cost.
  const wants = behind.flatMap(({ stream: { position }, listed: rows }) =>
    !rows.listing && isShort(rows, position.partitionMaxBytes + (horizonBytes * 2) / 3, maxRows)
      ? [{ rows, bytes: position.partitionMaxBytes + horizonBytes }]
      : [],
  );
  if (wants.length > 0) inBackground(listRows(gateway, wants, maxRows));
}

/** The streams that this fetch leaves with more to read, in the order in which the next fetches will come to them. */
function leftBehind(candidates: readonly Candidate[], shares: readonly Share[]): Candidate[] {
  const unfinished = shares.filter(
    ({ stream, listed, rows }) =>
      listed.hasUnlisted ||
      listed.track.length > rows.length ||
      listed.remainingBytes > stream.position.partitionMaxBytes,
  );
  return [...candidates.slice(shares.length), ...unfinished];
}
