import {
  controlType,
  decodeRecords,
  ErrorCode,
  errorName,
  Fetch,
  forEachBatch,
  isControl,
  isTransactional,
  lastOffset,
  producerId,
  READ_COMMITTED,
  type ResponseOf,
} from '@hedgerow/protocol';
import { eventually } from '@hedgerow/testkit/services';
import { type Checker, Reading } from '../checker.js';
import type { Log } from '../log.js';
import { FETCH_VERSION, fetchRequest, PATIENCE_MS, type Wire } from './wire.js';

type Fetched = ResponseOf<typeof Fetch>['responses'][number]['partitions'][number];

const MIB = 2 ** 20;
/** Java's, librdkafka's and kafkajs's consumers all retry these. */
const RETRIED: readonly number[] = [
  ErrorCode.KAFKA_STORAGE_ERROR,
  ErrorCode.NOT_LEADER_OR_FOLLOWER,
  ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
];

/** The batches that an application gets: no markers, and nothing from a transaction's start to its abort (KIP-98). */
function withoutAborted(batches: readonly Buffer[], aborted: Fetched['abortedTransactions']): Buffer[] {
  let ahead = aborted ?? [];
  const aborting = new Set<bigint>();
  return batches.filter((batch) => {
    const hasBegun = ({ firstOffset }: (typeof ahead)[number]): boolean =>
      firstOffset <= lastOffset(batch, 0);
    for (const begun of ahead.filter(hasBegun)) aborting.add(begun.producerId);
    ahead = ahead.filter((each) => !hasBegun(each));
    if (controlType(batch, 0) === 'abort') aborting.delete(producerId(batch, 0));
    return !isControl(batch, 0) && !(isTransactional(batch, 0) && aborting.has(producerId(batch, 0)));
  });
}

/** One pass over a log with plain fetches. Unlike kafkajs it checks CRCs, and sees each error code. */
export class Pass {
  readonly reading: Reading;
  /** By partition. Looked up again after any failure. */
  #leaders: number[] | null = null;

  constructor(
    private readonly wire: Wire,
    private readonly checker: Checker,
    log: Log,
    private readonly offsets: Map<number, number>,
    /** Partitions of a re-created topic, of which this connection may be told once that it is out of range. */
    private readonly unwarned = new Set<number>(),
  ) {
    this.reading = new Reading(checker, 'a plain client', log);
  }

  seek(partition: number, offset: number): void {
    this.offsets.set(partition, offset);
    this.reading.seek(partition, offset);
  }

  async fetch(maxBytes: number = MIB): Promise<void> {
    const { log } = this.reading;
    const leaders = this.#leaders ?? (await this.wire.leadersOf(log.topic));
    this.#leaders = null;
    let failed = false;
    for (const port of new Set(leaders)) {
      const offsets = new Map([...this.offsets].filter(([partition]) => leaders[partition] === port));
      const isolationLevel = log.transactional ? READ_COMMITTED : 0;
      const request = { ...fetchRequest(log.topic, offsets, maxBytes), isolationLevel };
      const { responses } = await this.wire.ask(Fetch, FETCH_VERSION, request, port);
      for (const fetched of responses.flatMap(({ partitions }) => partitions)) {
        failed ||= fetched.errorCode !== ErrorCode.NONE;
        await this.#take(fetched);
      }
    }
    if (!failed) this.#leaders = leaders;
  }

  /** Fetches until it has seen every acknowledged record, and fails the check if it never does. */
  async readToEnd(): Promise<void> {
    const { violations } = this.checker;
    await eventually(async () => {
      await this.fetch();
      return this.reading.behind().length === 0 || violations.length > 0;
    }, PATIENCE_MS).catch(() => this.reading.finish());
  }

  async #take({
    partitionIndex: partition,
    errorCode,
    records,
    abortedTransactions,
  }: Fetched): Promise<void> {
    const { log } = this.reading;
    const offset = this.offsets.get(partition) ?? 0;
    if (errorCode === ErrorCode.OFFSET_OUT_OF_RANGE) {
      if (!this.unwarned.delete(partition)) this.reading.outOfRange(partition, offset);
      this.offsets.set(partition, log.partition(partition).firstKept(offset));
    } else if (errorCode === ErrorCode.NONE) {
      const bytes = Buffer.concat(records);
      const batches: Buffer[] = [];
      forEachBatch(bytes, (at, size) => void batches.push(bytes.subarray(at, at + size)));
      for (const batch of batches) this.reading.servedBatch(partition, batch);
      const decoded = withoutAborted(batches, abortedTransactions).map((batch) => decodeRecords(batch, MIB));
      const delivered = (await Promise.all(decoded)).flat().map((record) => ({
        key: String(record.key),
        value: record.value ?? Buffer.from('null'),
        offset: Number(record.offset),
        timestamp: Number(record.timestamp),
      }));
      this.reading.delivered(
        partition,
        delivered.filter((each) => each.offset >= offset),
      );
      const last = batches.at(-1);
      if (last) this.offsets.set(partition, Math.max(offset, Number(lastOffset(last, 0)) + 1));
    } else if (!this.#isExpected(errorCode)) {
      this.checker.fail(
        'fatal-error',
        `a fetch of ${log.topic}-${partition}@${offset} got ${errorName(errorCode)}`,
      );
    }
  }

  #isExpected(errorCode: number): boolean {
    return errorCode === ErrorCode.CORRUPT_MESSAGE ? this.checker.storeHasLied : RETRIED.includes(errorCode);
  }
}
