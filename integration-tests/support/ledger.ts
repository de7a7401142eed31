import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { encodeBatch } from '@hedgerow/protocol';
import { createKafkajs } from '@hedgerow/testkit/clients';
import { eventually } from '@hedgerow/testkit/services';
import type { Consumer, Kafka } from 'kafkajs';
import type { WireClient } from './wire-client.js';

type Delivered = Readonly<{ offset: bigint | string | number; value: Buffer | null }>;

/** Short enough for a readable diff, however large the value. */
export function entryOf({ offset, value }: Delivered): string {
  return `${offset}:${value && createHash('sha1').update(value).digest('hex').slice(0, 12)}`;
}

/** A topic of random values, with a note of each one that the broker has acknowledged. */
export class Ledger {
  /** By partition, in the order of their offsets. */
  readonly entries: string[][];

  private constructor(
    private readonly wire: WireClient,
    readonly topic: string,
    partitions: number,
  ) {
    this.entries = Array.from({ length: partitions }, () => []);
  }

  static async create(wire: WireClient, partitions = 1, topic = `ledger-${randomUUID()}`): Promise<Ledger> {
    await wire.createTopic(topic, partitions);
    return new Ledger(wire, topic, partitions);
  }

  /** One batch. Awaited before the next, it is an object of its own. */
  async append({ partition = 0, count = 10, valueBytes = 100 } = {}): Promise<void> {
    const records = Array.from({ length: count }, () => ({ value: randomBytes(valueBytes) }));
    const batch = encodeBatch(records, { timestamp: BigInt(Date.now()) });
    const first = await this.wire.produce(this.topic, batch, partition);
    for (const [index, { value }] of records.entries()) {
      this.entries[partition].push(entryOf({ offset: first + index, value }));
    }
  }
}

/** A kafkajs consumer group of one, which reads a ledger from its beginning. */
export class Follower {
  /** By partition, in order of arrival. A record that is delivered again after a crash counts once. */
  readonly #seen: Set<string>[];
  readonly #kafka: Kafka;
  readonly #consumer: Consumer;
  readonly #groupId = `follower-${randomUUID()}`;
  crashes = 0;

  private constructor(
    address: string,
    private readonly ledger: Ledger,
  ) {
    this.#seen = ledger.entries.map(() => new Set());
    // Only the pauses differ from the defaults, so that it runs through its retries in a test's time.
    const retry = { initialRetryTime: 20, maxRetryTime: 200 };
    this.#kafka = createKafkajs({ bootstrap: address }, { retry });
    this.#consumer = this.#kafka.consumer({
      groupId: this.#groupId,
      maxWaitTimeInMs: 100,
      sessionTimeout: 6000,
      heartbeatInterval: 500,
      retry: { ...retry, retries: 5 },
    });
    this.#consumer.on('consumer.crash', () => this.crashes++);
  }

  static async start(address: string, ledger: Ledger): Promise<Follower> {
    const follower = new Follower(address, ledger);
    await follower.#consumer.subscribe({ topic: ledger.topic, fromBeginning: true });
    await follower.#consumer.run({
      eachBatch: async ({ batch }) => {
        for (const message of batch.messages) follower.#seen[batch.partition].add(entryOf(message));
      },
    });
    return follower;
  }

  get entries(): string[][] {
    return this.#seen.map((entries) => [...entries]);
  }

  /** Waits until it holds exactly what the ledger does, in the same order. */
  async expectAll(): Promise<void> {
    await eventually(() => expect(this.entries).toEqual(this.ledger.entries), 45_000);
  }

  /** By partition; -1 where the group has committed nothing. */
  async committed(): Promise<number[]> {
    const admin = this.#kafka.admin();
    try {
      const [{ partitions }] = await admin.fetchOffsets({
        groupId: this.#groupId,
        topics: [this.ledger.topic],
      });
      return partitions.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
    } finally {
      await admin.disconnect();
    }
  }

  stop(): Promise<void> {
    return this.#consumer.disconnect();
  }
}
