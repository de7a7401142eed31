import { setTimeout as sleep } from 'node:timers/promises';
import {
  baseOffset,
  ErrorCode,
  errorName,
  Fetch,
  forEachBatch,
  lastOffsetDelta,
  type RequestInputOf,
} from '@hedgerow/protocol';
import type { Intake } from '../measurement.js';
import { MIB } from '../stats.js';
import { nowMs } from '../time.js';
import type { Connection } from './connection.js';

/** These three are the Java consumer's defaults. */
export const MAX_WAIT_MS = 500;
const LIMITS = { minBytes: 1, maxBytes: 50 * MIB };
const PARTITION_MAX_BYTES = MIB;
const RETRY_BACKOFF_MS = 100;
const PATIENCE_MS = 60_000;
/** The last version that names topics. */
export const FETCH_VERSION = 12;

/** The next offset of each partition. */
export type Positions = Map<number, number>;

export function fetchRequest(positionsByTopic: ReadonlyMap<string, Positions>): RequestInputOf<typeof Fetch> {
  const topics = Array.from(positionsByTopic, ([topic, positions]) => ({
    topic,
    partitions: Array.from(positions, ([partition, offset]) => ({
      partition,
      fetchOffset: BigInt(offset),
      partitionMaxBytes: PARTITION_MAX_BYTES,
    })),
  }));
  return { ...LIMITS, maxWaitMs: MAX_WAIT_MS, topics };
}

/**
 * The minimal client. It fetches with the Java consumer's limits and, like kafkajs, without a session.
 * It checks every batch's offset and opens no records.
 */
export class Consumer implements Intake {
  bytes = 0;
  readonly latenciesMs: number[] = [];
  /** Partitions are in the order in which they will be asked for. */
  readonly #topics = new Map<string, Positions>();

  constructor(private readonly connection: Pick<Connection, 'request'>) {}

  /** Also assigns the partition. The offset must be the first of a batch. */
  seek(topic: string, partition: number, offset: number): this {
    this.#topics.set(topic, this.positions(topic).set(partition, offset));
    return this;
  }

  positions(topic: string): Positions {
    return this.#topics.get(topic) ?? new Map();
  }

  /** Fetches until records come, and notes how long that took, empty answers and retries included. */
  async next(): Promise<void> {
    const startedAt = nowMs();
    while ((await this.poll()) === 0) {
      if (nowMs() - startedAt > PATIENCE_MS) throw new Error(`No records came in ${PATIENCE_MS} ms`);
    }
    this.latenciesMs.push(nowMs() - startedAt);
  }

  /** One fetch. Gives the bytes of whole batches in its answer. */
  async poll(): Promise<number> {
    const { errorCode, responses } = await this.connection.request(
      Fetch,
      FETCH_VERSION,
      fetchRequest(this.#topics),
    );
    if (errorCode) throw new Error(`A fetch failed with ${errorName(errorCode)}`);
    const bytesBefore = this.bytes;
    let failed = false;
    for (const { topic, partitions } of responses) {
      for (const answer of partitions) {
        if (answer.errorCode === ErrorCode.KAFKA_STORAGE_ERROR) failed = true;
        else if (answer.errorCode) throw new Error(`A partition failed with ${errorName(answer.errorCode)}`);
        else for (const records of answer.records ?? []) this.#take(topic, answer.partitionIndex, records);
      }
    }
    if (failed && this.bytes === bytesBefore) await sleep(RETRY_BACKOFF_MS);
    return this.bytes - bytesBefore;
  }

  #take(topic: string, partition: number, records: Buffer): void {
    if (records.length === 0) return;
    const positions = this.positions(topic);
    let expected = positions.get(partition) ?? Number.NaN;
    this.bytes += forEachBatch(records, (at) => {
      const offset = Number(baseOffset(records, at));
      if (offset !== expected)
        throw new Error(`${topic}-${partition} gave offset ${offset} where ${expected} was due`);
      expected += lastOffsetDelta(records, at) + 1;
    });
    // A partition that got data goes to the back, so that none starves.
    positions.delete(partition);
    positions.set(partition, expected);
  }
}
