import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '@hedgerow/runtime';
import kafkajs, { type Producer as KafkajsProducer } from 'kafkajs';
import { type Content, type Log, PARTITIONS, type Sent } from '../log.js';
import { Random } from '../random.js';
import { Actor, type Stage } from './actor.js';
import { KafkajsClient } from './kafkajs-client.js';

/** Above the size from which the reader reserves memory for a request. */
const LARGE_VALUE_BYTES = 70_000;

export type Pace = Readonly<{ pauseMs: number; maxValueBytes: number }>;

const ABORTED_SHARE = 0.35;
/** The broker aborts what a failed producer left open after this long. */
const TRANSACTION_TIMEOUT_MS = 5000;

/**
 * Sends one batch to every partition at a time. It never sends a record again, so a duplicate is not its doing.
 * To a transactional log it sends a few such batches in each transaction, with retries. Producers of one log need a `label` each.
 */
export function startProducer(stage: Stage, log: Log, { pauseMs, maxValueBytes }: Pace, label = 'a'): Actor {
  const id = `${log.topic}/${log.generation}/${label}`;
  const random = new Random(stage.seed, id);
  let session: Readonly<{ client: KafkajsClient; producer: KafkajsProducer }> | undefined;
  let count = 0;

  const newContent = (): Content => ({
    key: `${id}/${count++}`,
    value: random.bytes(random.share() < 0.002 ? LARGE_VALUE_BYTES : random.between(0, maxValueBytes)),
    timestamp: systemClock.epochMs() - random.between(0, 60_000),
  });

  async function open(): Promise<KafkajsProducer> {
    const client = new KafkajsClient(stage.nextPort());
    const producer = client.kafka.producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      allowAutoTopicCreation: false,
      // A transaction's first request is refused until the one before it has ended.
      ...(log.transactional
        ? { transactionalId: id, transactionTimeout: TRANSACTION_TIMEOUT_MS, retry: { retries: 4 } }
        : { retry: { retries: 0 } }),
    });
    session = { client, producer };
    await producer.connect();
    return producer;
  }

  async function close(): Promise<void> {
    await session?.client.close(session.producer);
    session = undefined;
  }

  async function send(sender: Pick<KafkajsProducer, 'send'>): Promise<Sent[]> {
    const records = PARTITIONS.flatMap((partition) =>
      Array.from({ length: random.between(1, 6) }, () => ({ ...newContent(), partition })),
    );
    const sent = records.map((record) => log.willSend(record.partition, record));
    const answers = await sender.send({
      topic: log.topic,
      compression: random.share() < 0.25 ? kafkajs.CompressionTypes.GZIP : kafkajs.CompressionTypes.None,
      messages: records.map((record) => ({ ...record, timestamp: String(record.timestamp) })),
    });
    for (const { partition, baseOffset } of answers) {
      const batch = sent.filter((record) => record.partition === partition);
      const first = Number(baseOffset);
      if (!log.transactional) stage.checker.acknowledged(batch, first);
      else
        for (const [index, each] of batch.entries())
          stage.checker.place(each, log, first + index, 'its producer');
    }
    await sleep(pauseMs * stage.slowdown);
    return sent;
  }

  async function transact(producer: KafkajsProducer): Promise<void> {
    const transaction = await producer.transaction();
    const sent: Sent[] = [];
    for (let left = random.between(1, 3); left > 0; left--) sent.push(...(await send(transaction)));
    const aborts = random.share() < ABORTED_SHARE;
    await (aborts ? transaction.abort() : transaction.commit());
    stage.checker.transactionEnded(sent, aborts ? 'aborted' : 'committed');
  }

  async function step(): Promise<void> {
    try {
      const producer = session?.producer ?? (await open());
      await (log.transactional ? transact(producer) : send(producer));
    } catch (error) {
      await close();
      throw error;
    }
  }
  return new Actor(`producer ${id}`, stage, step, close);
}
