import type { ProducedRun, ProduceRefusal, ProducerSequence } from '../own-index.js';
import type { Queryable } from '../sql/database.js';
import { partitionKey } from './log-appender.js';

/** Producers keep at most five requests in flight, so older batches are never sent again. */
const REMEMBERED_BATCHES = 5;
const SEQUENCE_MODULUS = 2 ** 31;

type RecentBatch = Readonly<{ sequence: number; count: number; baseOffset: string; committedAtMs: number }>;
type Producer = { readonly key: readonly [string, number, bigint]; epoch: number; recent: RecentBatch[] };

type SequenceVerdict = 'next' | ProduceRefusal | Readonly<{ baseOffset: bigint; committedAtMs: number }>;

function judge({ epoch, recent }: Producer, sent: ProducerSequence, count: number): SequenceVerdict {
  if (sent.epoch < epoch) return 'stale-producer-epoch';
  const last = recent.at(-1);
  if (sent.epoch > epoch || !last) return sent.baseSequence === 0 ? 'next' : 'out-of-order-sequence';
  const earlier = recent.find((batch) => batch.sequence === sent.baseSequence && batch.count === count);
  if (earlier) return { baseOffset: BigInt(earlier.baseOffset), committedAtMs: earlier.committedAtMs };
  return sent.baseSequence === (last.sequence + last.count) % SEQUENCE_MODULUS
    ? 'next'
    : 'out-of-order-sequence';
}

/** The sequence numbers of idempotent producers, for the length of one transaction. */
export class Producers {
  readonly #producers = new Map<string, Producer>();

  constructor(private readonly transaction: Queryable) {}

  /** Remembers the run, as stored at `baseOffset`, if it is the next one. For a repeat, says where it went. */
  async admit(run: ProducedRun, baseOffset: bigint, committedAtMs: number): Promise<SequenceVerdict> {
    const { producer: sent, offsetCount: count } = run;
    if (!sent) return 'next';
    const producer = await this.#load(run, sent.id);
    const carriesOn =
      producer.recent.length === 0 && sent.baseSequence > 0 && (await this.#outlivedTopic(sent.id));
    const verdict = carriesOn ? 'next' : judge(producer, sent, count);
    if (verdict === 'next') {
      const kept = sent.epoch === producer.epoch ? producer.recent.slice(1 - REMEMBERED_BATCHES) : [];
      producer.recent = [
        ...kept,
        { sequence: sent.baseSequence, count, baseOffset: `${baseOffset}`, committedAtMs },
      ];
      producer.epoch = sent.epoch;
    }
    return verdict;
  }

  async save(): Promise<void> {
    for (const { key, epoch, recent } of this.#producers.values()) {
      await this.transaction.query(
        `INSERT INTO producers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (topic_id, partition, producer_id)
         DO UPDATE SET producer_epoch = $4, recent_batches = $5`,
        [...key, epoch, JSON.stringify(recent)],
      );
    }
  }

  /** Kafka takes any first sequence, which lets a second batch overtake a failed first. Here only these may. */
  async #outlivedTopic(producerId: bigint): Promise<boolean> {
    const sql = 'SELECT 1 FROM deleted_topics JOIN producers USING (topic_id) WHERE producer_id = $1 LIMIT 1';
    return (await this.transaction.query(sql, [producerId])).length > 0;
  }

  async #load(run: ProducedRun, producerId: bigint): Promise<Producer> {
    const name = `${partitionKey(run)}/${producerId}`;
    const known = this.#producers.get(name);
    if (known) return known;
    const key = [run.topicId, run.partition, producerId] as const;
    const [[epoch, recent] = [-1, '[]']] = await this.transaction.query(
      `SELECT producer_epoch, recent_batches FROM producers
       WHERE topic_id = $1 AND partition = $2 AND producer_id = $3`,
      key,
    );
    const producer: Producer = { key, epoch: Number(epoch), recent: JSON.parse(String(recent)) };
    this.#producers.set(name, producer);
    return producer;
  }
}
