import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '@hedgerow/runtime';
import kafkajs, { type Producer as KafkajsProducer } from 'kafkajs';
import { type Content, type Log, PARTITIONS } from '../log.js';
import { Random } from '../random.js';
import { Actor, type Stage } from './actor.js';
import { KafkajsClient } from './kafkajs-client.js';

/** Above the size from which the reader reserves memory for a request. */
const LARGE_VALUE_BYTES = 70_000;

export type Pace = Readonly<{ pauseMs: number; maxValueBytes: number }>;

/** Sends one batch to every partition at a time. It never sends a record again, so a duplicate is not its doing. */
export function startProducer(stage: Stage, log: Log, { pauseMs, maxValueBytes }: Pace): Actor {
  const name = `producer of ${log.topic}`;
  const random = new Random(stage.seed, `${name}/${log.generation}`);
  let session: Readonly<{ client: KafkajsClient; producer: KafkajsProducer }> | undefined;
  let count = 0;

  const newContent = (): Content => ({
    key: `${log.topic}/${log.generation}/${count++}`,
    value: random.bytes(random.share() < 0.002 ? LARGE_VALUE_BYTES : random.between(0, maxValueBytes)),
    timestamp: systemClock.epochMs() - random.between(0, 60_000),
  });

  async function open(): Promise<KafkajsProducer> {
    const client = new KafkajsClient(stage.port);
    const producer = client.kafka.producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      allowAutoTopicCreation: false,
      retry: { retries: 0 },
    });
    session = { client, producer };
    await producer.connect();
    return producer;
  }

  async function close(): Promise<void> {
    await session?.client.close(session.producer);
    session = undefined;
  }

  async function send(): Promise<void> {
    const producer = session?.producer ?? (await open());
    const records = PARTITIONS.flatMap((partition) =>
      Array.from({ length: random.between(1, 6) }, () => ({ ...newContent(), partition })),
    );
    const sent = records.map((record) => log.willSend(record.partition, record));
    const answers = await producer.send({
      topic: log.topic,
      compression: random.share() < 0.25 ? kafkajs.CompressionTypes.GZIP : kafkajs.CompressionTypes.None,
      messages: records.map((record) => ({ ...record, timestamp: String(record.timestamp) })),
    });
    for (const { partition, baseOffset } of answers) {
      const batch = sent.filter((record) => record.partition === partition);
      stage.checker.acknowledged(batch, Number(baseOffset));
    }
    await sleep(pauseMs);
  }

  const step = (): Promise<void> =>
    send().catch(async (error: unknown) => {
      await close();
      throw error;
    });
  return new Actor(name, stage, step, close);
}
