import { createHash } from 'node:crypto';
import { baseOffset, hasValidCrc } from '@hedgerow/protocol';
import { type Content, digestOf, type Log, PARTITIONS, type Sent } from './log.js';

export type Rule =
  | 'invented'
  | 'altered'
  | 'misplaced'
  | 'resurrected'
  | 'out-of-order'
  | 'skipped'
  | 'missing'
  | 'aborted-delivered'
  | 'false-out-of-range'
  | 'commit-jumped'
  | 'fatal-error'
  | 'not-disconnected'
  | 'died'
  | 'internal-error'
  | 'leak'
  | 'stuck';

export type Violation = Readonly<{ rule: Rule; detail: string }>;
export type Delivered = Content & Readonly<{ offset: number }>;

const MAX_VIOLATIONS = 50;

/** Judges the history as it happens, so that a long run keeps each record once and not each delivery. */
export class Checker {
  readonly violations: Violation[] = [];
  readonly counts = { acknowledged: 0, delivered: 0, commits: 0, transactions: 0 };
  /** Once the store has sent wrong bytes, CORRUPT_MESSAGE is a true answer. */
  storeHasLied = false;

  fail(rule: Rule, detail: string): void {
    if (this.violations.length < MAX_VIOLATIONS) this.violations.push({ rule, detail });
  }

  acknowledged(batch: readonly Sent[], firstOffset: number): void {
    for (const [index, sent] of batch.entries()) {
      const offset = firstOffset + index;
      const partition = sent.log.partition(sent.partition);
      if (offset < partition.end) {
        this.fail(
          'out-of-order',
          `${sent.key} was given offset ${offset}, in a log that ended at ${partition.end}`,
        );
      }
      sent.acknowledged = true;
      partition.end = Math.max(partition.end, offset + 1);
      this.place(sent, sent.log, offset, 'its producer');
      this.counts.acknowledged++;
    }
  }

  transactionEnded(records: readonly Sent[], outcome: 'committed' | 'aborted'): void {
    this.counts.transactions++;
    for (const sent of records) {
      sent.outcome = outcome;
      if (outcome === 'aborted') continue;
      const partition = sent.log.partition(sent.partition);
      sent.acknowledged = true;
      partition.end = Math.max(partition.end, (sent.offset ?? -1) + 1);
      this.counts.acknowledged++;
    }
  }

  /** Left to the end, since consumers can learn of an outcome before the producer does, or when it never does. */
  judgeTransactions(log: Log): void {
    for (const { key, partition, offset = -1, outcome, deliveredTo } of log.sent.values()) {
      const record = `${key} at ${log.topic}-${partition}@${offset}`;
      const passer = log.partition(partition).passedOver.get(offset);
      if (deliveredTo && outcome === 'aborted')
        this.fail('aborted-delivered', `${deliveredTo} got ${record}`);
      else if (passer && (deliveredTo || outcome === 'committed'))
        this.fail('skipped', `${passer} passed over the committed ${record}`);
    }
  }

  /** One record to an offset, and one offset to a record, whoever tells of it. */
  place(sent: Sent, log: Log, offset: number, witness: string): void {
    const { keys } = log.partition(sent.partition);
    const key = keys.get(offset) ?? sent.key;
    sent.offset ??= offset;
    keys.set(offset, key);
    const told = `${witness} was told of ${sent.key} at ${log.topic}-${sent.partition}@${offset}`;
    if (key !== sent.key) this.fail('misplaced', `${told}, which holds ${key}`);
    // kafkajs insists on retries in a transaction, and can then store a batch twice.
    else if (sent.offset !== offset && !log.transactional)
      this.fail('misplaced', `${told}, but it is at ${sent.offset}`);
  }
}

/**
 * One way through a log: a consumer group's, or one pass of a plain client. Records may come again, as after a
 * rebalance, but none may be passed over, unless it was deleted, accepted as lost or aborted.
 */
export class Reading {
  readonly #next = new Map<number, number>();
  readonly #committed = new Map<number, number>();

  constructor(
    private readonly checker: Checker,
    readonly name: string,
    readonly log: Log,
  ) {}

  get hasBegun(): boolean {
    return this.#next.size > 0;
  }

  seek(partition: number, offset: number): void {
    this.#next.set(partition, offset);
  }

  /** The records of one response for one partition. */
  delivered(partition: number, records: readonly Delivered[]): void {
    for (const [index, record] of records.entries()) {
      const { offset } = record;
      const previous = records[index - 1]?.offset ?? offset - 1;
      const due = this.#due(partition);
      this.#checkRecord(partition, record);
      if (offset <= previous) this.#fail('out-of-order', partition, `got ${offset} after ${previous}`);
      else if (this.log.transactional) this.#passOver(partition, offset);
      else if (offset > this.log.partition(partition).firstKept(previous + 1)) {
        this.#fail('skipped', partition, `got ${offset} straight after ${previous}`);
      } else if (offset > due && !this.log.deleted) {
        this.#fail('skipped', partition, `got ${offset} when ${due} was due`);
      }
      this.#next.set(partition, Math.max(this.#next.get(partition) ?? 0, offset + 1));
      this.checker.counts.delivered++;
    }
  }

  /** Part of a batch's header is outside its CRC, so each batch must also be the same every time. */
  servedBatch(partition: number, batch: Buffer): void {
    const offset = baseOffset(batch, 0);
    if (!hasValidCrc(batch, 0)) {
      this.#fail('altered', partition, `got the batch at ${offset} with a wrong CRC`);
    } else if (!this.log.deleted) {
      const { batches } = this.log.partition(partition);
      const digest = createHash('sha1').update(batch).digest('base64');
      const first = batches.get(offset) ?? digest;
      batches.set(offset, first);
      if (digest === first) return;
      const start = batch.toString('hex', 0, 17);
      this.#fail(
        'altered',
        partition,
        `got the batch at ${offset} with other bytes than before, from ${start}`,
      );
    }
  }

  outOfRange(partition: number, offset: number): void {
    const known = this.log.partition(partition);
    if (offset < known.firstKept(offset) || this.log.deleted) return;
    this.#fail('false-out-of-range', partition, `was told so at ${offset}; the log starts by ${known.floor}`);
  }

  /** What the coordinator holds. Below 0 is no offset: kafkajs commits -2 when it resets. */
  committed(partition: number, offset: number): void {
    const previous = this.#committed.get(partition);
    if (this.log.deleted || offset === previous) return;
    if (offset < 0) {
      if (previous === undefined || previous < this.log.partition(partition).floor) return;
      this.#fail('commit-jumped', partition, `lost its committed offset, ${previous}`);
      this.#committed.delete(partition);
      return;
    }
    const due = this.#due(partition);
    if (offset > due) this.#fail('commit-jumped', partition, `committed ${offset}, having read up to ${due}`);
    else if (offset < (previous ?? 0))
      this.#fail('commit-jumped', partition, `went back from ${previous} to ${offset}`);
    this.#committed.set(partition, offset);
    this.checker.counts.commits++;
  }

  /** The partitions that have acknowledged records which it has yet to see. */
  behind(): number[] {
    if (this.log.deleted) return [];
    return PARTITIONS.filter((partition) => this.#due(partition) < this.log.partition(partition).end);
  }

  finish(): void {
    for (const partition of this.behind()) {
      const { end } = this.log.partition(partition);
      this.#fail('missing', partition, `never got ${this.#due(partition)} to ${end - 1}`);
    }
  }

  #due(partition: number): number {
    return this.log.partition(partition).firstKept(this.#next.get(partition) ?? 0);
  }

  #passOver(partition: number, until: number): void {
    const { passedOver } = this.log.partition(partition);
    for (let offset = this.#due(partition); offset < until; offset++) {
      if (!passedOver.has(offset)) passedOver.set(offset, this.name);
      this.#next.set(partition, offset + 1);
    }
  }

  #checkRecord(partition: number, record: Delivered): void {
    const sent = this.log.sent.get(record.key);
    const got = `got ${record.key} at ${record.offset}`;
    if (!sent || sent.partition !== partition) {
      this.#fail('invented', partition, `${got}, which nobody sent there`);
    } else if (sent.digest !== digestOf(record)) {
      this.#fail('altered', partition, `${got} with other bytes than were sent`);
    } else if (sent.log.generation >= this.log.generation) {
      sent.deliveredTo ??= this.name;
      // Whoever still reads a deleted topic by its name is given its successor.
      if (sent.acknowledged || !this.log.deleted)
        this.checker.place(sent, sent.log, record.offset, this.name);
    } else if (sent.acknowledged) {
      this.#fail('resurrected', partition, `${got}, which belongs to a deleted topic`);
    }
    // What is left is a request that got no answer, and reached the broker after the topic was replaced.
  }

  #fail(rule: Rule, partition: number, detail: string): void {
    this.checker.fail(rule, `${this.name} on ${this.log.topic}-${partition} ${detail}`);
  }
}
