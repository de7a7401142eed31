import { setTimeout as sleep } from 'node:timers/promises';
import { baseOffset, ErrorCode, errorName, Fetch, forEachBatch, lastOffsetDelta } from '@hedgerow/protocol';
import type { Intake } from '../measurement.js';
import { MIB } from '../stats.js';
import type { Connection } from './connection.js';

/** The Java consumer's defaults. */
const FETCH = { maxWaitMs: 500, minBytes: 1, maxBytes: 50 * MIB };
const PARTITION_MAX_BYTES = MIB;
const RETRY_BACKOFF_MS = 100;
/** The last version that names topics. */
const FETCH_VERSION = 12;

/** Fetches as the Java consumer does, and checks every batch's offset. It opens no records. */
export class Consumer implements Intake {
  bytes = 0;
  checkedOffsets = 0;
  readonly latenciesMs: number[] = [];
  /** The next offset of each assigned partition, in the order in which they will be asked for. */
  readonly positions = new Map<number, number>();

  constructor(
    private readonly connection: Connection,
    private readonly topic: string,
  ) {}

  /** Fetches until records come, and notes how long that took, empty answers and retries included. */
  async next(timeoutMs = 60_000): Promise<void> {
    const startedAt = performance.now();
    while ((await this.poll()) === 0) {
      if (performance.now() - startedAt > timeoutMs) throw new Error(`No records came in ${timeoutMs} ms`);
    }
    this.latenciesMs.push(performance.now() - startedAt);
  }

  /** One fetch. Gives the bytes of whole batches in its answer. */
  async poll(): Promise<number> {
    const partitions = Array.from(this.positions, ([partition, offset]) => ({
      partition,
      fetchOffset: BigInt(offset),
      partitionMaxBytes: PARTITION_MAX_BYTES,
    }));
    const { errorCode, responses } = await this.connection.request(Fetch, FETCH_VERSION, {
      ...FETCH,
      topics: [{ topic: this.topic, partitions }],
    });
    if (errorCode) throw new Error(`A fetch failed with ${errorName(errorCode)}`);
    const bytesBefore = this.bytes;
    let failed = false;
    for (const answer of responses[0]?.partitions ?? []) {
      if (answer.errorCode === ErrorCode.KAFKA_STORAGE_ERROR) failed = true;
      else if (answer.errorCode) throw new Error(`A partition failed with ${errorName(answer.errorCode)}`);
      else for (const records of answer.records ?? []) this.#take(answer.partitionIndex, records);
    }
    if (failed && this.bytes === bytesBefore) await sleep(RETRY_BACKOFF_MS);
    return this.bytes - bytesBefore;
  }

  #take(partition: number, records: Buffer): void {
    if (records.length === 0) return;
    let expected = this.positions.get(partition) ?? Number.NaN;
    this.bytes += forEachBatch(records, (at) => {
      const offset = Number(baseOffset(records, at));
      if (offset !== expected) {
        throw new Error(`${this.topic}-${partition} gave offset ${offset} where ${expected} was due`);
      }
      expected += lastOffsetDelta(records, at) + 1;
      this.checkedOffsets++;
    });
    // A partition that got data goes to the back, so that none starves.
    this.positions.delete(partition);
    this.positions.set(partition, expected);
  }
}
