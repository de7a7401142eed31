import { baseOffset, ErrorCode, errorName, forEachBatch, recordCount } from '@hedgerow/protocol';

/** A revoked right, or a deleted topic, binds within 5 s. The rest is for the way to the client. */
const STALE_MS = 5000 + 100;
/** The floor of a wait, and what a broker's reply that is just due may add. */
const LATE_MS = { floor: 30, grace: 40 };
/** Once the faults have ended, a partition with records gets some within this many fetches, or within this time. */
const PATIENCE = { fetchesPerPartition: 3, fetches: 12, ms: 10_000 };

export class Violation extends Error {}

function check(holds, message) {
  if (!holds) throw new Violation(message());
}

/** `tookMs` leaves out the time that the client itself took to read the response. */
export function checkResponse({ isCrowded }, request, partitions, tookMs) {
  const { maxWaitMs, minBytes, maxBytes } = request;
  const batches = partitions
    .flatMap((partition) => partition.batches)
    .filter((batch) => recordCount(batch, 0) > 0);
  const bytes = batches.reduce((sum, { length }) => sum + length, 0);
  check(
    bytes <= maxBytes || batches.length === 1,
    () => `Limit: ${bytes} bytes in ${batches.length} batches, for ${maxBytes}`,
  );
  if (isCrowded) return; // Wide requests then take turns, and their waits are cut short.
  check(
    tookMs <= Math.max(maxWaitMs, LATE_MS.floor) + LATE_MS.grace,
    () => `Deadline: ${tookMs} ms, for a wait of ${maxWaitMs}`,
  );
  const isEmpty = bytes === 0 && partitions.every(({ errorCode }) => !errorCode);
  const leastMs = Math.max(minBytes > 0 ? maxWaitMs : 0, LATE_MS.floor);
  check(
    !isEmpty || tookMs >= leastMs - 1,
    () => `Early: empty after ${tookMs} ms, for a wait of ${maxWaitMs}`,
  );
}

export function batchesOf(records) {
  const bytes = Buffer.concat(records);
  const batches = [];
  forEachBatch(bytes, (at, size) => batches.push(bytes.subarray(at, at + size)));
  return batches;
}

/** Checks one partition's records against the truth, and moves the place past them. */
export function checkRecords(world, user, place, batches, sentAt) {
  const { cluster } = world;
  const where = () => `${user} at ${place.name}-${place.partition}@${place.offset}`;
  const revokedAt = cluster.revocations.get(`${user} ${place.name}`) ?? Infinity;
  check(batches.length === 0 || sentAt - revokedAt <= STALE_MS, () => `Rights: ${where()} got records`);
  for (const batch of batches) {
    const candidates = cluster.topics
      .filter(({ name }) => name === place.name)
      .map(({ logs }) => logs[place.partition]);
    if (recordCount(batch, 0) === 0) {
      const next = baseOffset(batch, 0) + 1n;
      const isLost = (log) => (cluster.nextBatch(log, place.offset)?.base ?? log.end) >= next;
      check(candidates.some(isLost), () => `Records: ${where()} was moved to ${next}`);
      place.offset = next;
      continue;
    }
    // What the broker sent before it lost its records may still arrive.
    const expectedIn = (log) => [
      cluster.nextBatch(log, place.offset),
      log.batches.find(({ next }) => next > place.offset),
    ];
    const log = candidates.find((each) => expectedIn(each).some((expected) => expected?.bytes.equals(batch)));
    check(log, () => `Records: ${where()} got a batch at ${baseOffset(batch, 0)} that is not its next`);
    const { topic } = log;
    check(
      sentAt - (topic.deletedAt ?? Infinity) <= STALE_MS,
      () => `Records: ${where()} got a deleted topic's`,
    );
    const mayChange = !place.followed || place.offset === 0n || world.hasEvicted;
    check(mayChange || place.followed === topic, () => `Re-created: ${where()} went on unawares`);
    place.followed = topic;
    place.offset = expectedIn(log).find((expected) => expected?.bytes.equals(batch)).next;
    place.starving = null;
  }
}

export function checkError({ cluster, faults }, user, place, errorCode) {
  const incarnations = cluster.topics.filter(({ name }) => name === place.name);
  const isOutside = ({ logs }) =>
    place.offset < logs[place.partition].indexStart || place.offset > logs[place.partition].end;
  const wasRecreated = incarnations.length > 1 && (!place.followed || place.followed.deletedAt !== null);
  const isRight = {
    [ErrorCode.OFFSET_OUT_OF_RANGE]:
      isOutside(incarnations.at(-1)) || place.pastEnd === place.offset || wasRecreated,
    [ErrorCode.UNKNOWN_TOPIC_ID]: place.topicId !== incarnations.at(-1).id,
    [ErrorCode.TOPIC_AUTHORIZATION_FAILED]: faults.has('revoke'),
    [ErrorCode.KAFKA_STORAGE_ERROR]: ['indexDown', 'storeDown', 'storeFaulty', 'lose', 'merge'].some(
      (fault) => faults.has(fault),
    ),
    [ErrorCode.CORRUPT_MESSAGE]: faults.has('storeFaulty'),
  }[errorCode];
  check(
    isRight,
    () => `Error: ${user} at ${place.name}-${place.partition}@${place.offset} got ${errorName(errorCode)}`,
  );
}

/** Call it for each fetch that named the partition and brought it nothing. */
export function checkProgress({ cluster, clock, isCalm }, user, place, placeCount) {
  const log = cluster.find({ name: place.name }).logs[place.partition];
  if (!isCalm || !cluster.nextBatch(log, place.offset)) {
    place.starving = null;
    return;
  }
  place.starving ??= { since: clock.now(), fetches: 0 };
  const { since, fetches } = place.starving;
  place.starving.fetches++;
  const isPatient =
    fetches < PATIENCE.fetches + PATIENCE.fetchesPerPartition * placeCount ||
    clock.now() - since < PATIENCE.ms;
  check(isPatient, () => `Progress: ${user} starves at ${place.name}-${place.partition}@${place.offset}`);
}
