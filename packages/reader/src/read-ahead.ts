import { setImmediate as nextTurn } from 'node:timers/promises';
import { Turns } from '@hedgerow/runtime';
import type { Candidate, Share } from './choose-rows.js';
import { isShort, listRows, rowCap } from './row-lister.js';
import type { RunningFetch, SessionParts } from './session-parts.js';
import { verifyRow } from './verify-row.js';

const VERIFIED_PER_TURN_BYTES = 1024 * 1024;
/** Of all sessions, since they share one event loop. */
const verifying = new Turns();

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

/**
 * While the client takes in an answer, verifies as many rows again, so that its next fetch need not wait for that.
 * Damage is left for that fetch to meet.
 */
export async function verifyAhead({ streams }: SessionParts, shares: readonly Share[]): Promise<void> {
  const changes = streams.readingChanges;
  await nextTurn(); // The answer goes first.
  let bytes = VERIFIED_PER_TURN_BYTES;
  for (const { listed, rows, ready } of shares) {
    for (let index = ready; index < ready + rows.length; index++) {
      if (bytes >= VERIFIED_PER_TURN_BYTES) {
        await verifying.waitFor(VERIFIED_PER_TURN_BYTES);
        if (streams.readingChanges !== changes) return;
        bytes = 0;
      }
      const [row, held] = [listed.track.at(index), listed.track.arrivedAt(index)];
      if (!row || !held) break;
      verifyRow(row, held, listed.known.log);
      bytes += row.byteSize;
    }
  }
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
