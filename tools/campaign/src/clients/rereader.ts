import { setTimeout as sleep } from 'node:timers/promises';
import { decodeRecords, ErrorCode, errorName, Fetch, forEachBatch } from '@hedgerow/protocol';
import { systemClock } from '@hedgerow/runtime';
import { eventually } from '@hedgerow/testkit/services';
import { type Checker, type Delivered, Reading } from '../checker.js';
import type { Log } from '../log.js';
import { Random } from '../random.js';
import { Actor, type Stage } from './actor.js';
import { FETCH_VERSION, fetchRequest, PATIENCE_MS, Wire, withWire } from './wire.js';

const MIB = 2 ** 20;
const FETCHES_PER_PASS = 8;
const PAUSE_MS = 50;
/** Java's, librdkafka's and kafkajs's consumers all retry these. */
const RETRIED: readonly number[] = [
  ErrorCode.KAFKA_STORAGE_ERROR,
  ErrorCode.NOT_LEADER_OR_FOLLOWER,
  ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
];

/** One pass over a log with plain fetches. Unlike kafkajs it checks CRCs, and sees each error code. */
class Pass {
  readonly reading: Reading;

  constructor(
    private readonly wire: Wire,
    private readonly checker: Checker,
    log: Log,
    private readonly offsets: Map<number, number>,
  ) {
    this.reading = new Reading(checker, 'a plain client', log);
  }

  seek(partition: number, offset: number): void {
    this.offsets.set(partition, offset);
    this.reading.seek(partition, offset);
  }

  async fetch(maxBytes: number): Promise<void> {
    const { log } = this.reading;
    const request = fetchRequest(log.topic, this.offsets, maxBytes);
    const { responses } = await this.wire.ask(Fetch, FETCH_VERSION, request);
    for (const { partitionIndex, errorCode, records } of responses.flatMap(({ partitions }) => partitions)) {
      const offset = this.offsets.get(partitionIndex) ?? 0;
      if (errorCode === ErrorCode.OFFSET_OUT_OF_RANGE) {
        this.reading.outOfRange(partitionIndex, offset);
        this.offsets.set(partitionIndex, Math.max(offset, log.partition(partitionIndex).floor));
      } else if (errorCode === ErrorCode.NONE) {
        const fresh = (await this.#decode(partitionIndex, Buffer.concat(records))).filter(
          (each) => each.offset >= offset,
        );
        this.reading.delivered(partitionIndex, fresh);
        this.offsets.set(partitionIndex, (fresh.at(-1)?.offset ?? offset - 1) + 1);
      } else if (!this.#isExpected(errorCode)) {
        this.checker.fail(
          'fatal-error',
          `a fetch of ${log.topic}-${partitionIndex}@${offset} got ${errorName(errorCode)}`,
        );
      }
    }
  }

  #isExpected(errorCode: number): boolean {
    return errorCode === ErrorCode.CORRUPT_MESSAGE ? this.checker.storeHasLied : RETRIED.includes(errorCode);
  }

  async #decode(partition: number, bytes: Buffer): Promise<Delivered[]> {
    const batches: Buffer[] = [];
    forEachBatch(bytes, (at, size) => void batches.push(bytes.subarray(at, at + size)));
    for (const batch of batches) this.reading.servedBatch(partition, batch);
    const records = await Promise.all(batches.map((batch) => decodeRecords(batch, MIB)));
    return records.flat().map(({ key, value, offset, timestamp }) => ({
      key: String(key),
      value: value ?? Buffer.from('null'),
      offset: Number(offset),
      timestamp: Number(timestamp),
    }));
  }
}

/** Reads short stretches all over a log, which keeps the store busy. Its connection outlives a topic. */
export function startRereader(stage: Stage, currentLog: () => Log): Actor {
  const name = `rereader of ${currentLog().topic}`;
  const random = new Random(stage.seed, name);
  const wire = new Wire(stage.port);
  const step = async (stop: AbortSignal): Promise<void> => {
    const log = currentLog();
    const earliest = await wire.earliest(log.topic);
    const pass = new Pass(wire, stage.checker, log, earliest);
    for (const [partition, offset] of earliest) {
      const { end } = log.partition(partition);
      if (offset < end && random.share() < 0.7) pass.seek(partition, random.between(offset, end));
    }
    for (let count = 0; count < FETCHES_PER_PASS && !stop.aborted && !log.deleted; count++) {
      await pass.fetch(random.pick([1, 8192, 32_768]));
      await sleep(PAUSE_MS);
      if (pass.reading.behind().length === 0) break;
    }
  };
  return new Actor(name, stage, step, () => wire.close());
}

/** Reads all that is left of a log, on a new connection. */
export function readWhole({ port, checker }: Stage, log: Log): Promise<void> {
  return withWire(port, async (wire) => {
    const pass = new Pass(wire, checker, log, await eventually(() => wire.earliest(log.topic), PATIENCE_MS));
    const giveUpAt = systemClock.now() + PATIENCE_MS;
    while (
      pass.reading.behind().length > 0 &&
      checker.violations.length === 0 &&
      systemClock.now() < giveUpAt
    ) {
      await pass.fetch(MIB);
    }
    if (checker.violations.length === 0) pass.reading.finish();
  });
}
