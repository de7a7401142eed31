import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Kafka, type KafkaConfig, logLevel, type Message, Partitioners, type ProducerConfig } from 'kafkajs';

// kafkajs loads each codec on first use, which Jest refuses just after any concurrent test has ended.
const protocolDir = join(dirname(require.resolve('kafkajs')), 'src/protocol');
for (const file of readdirSync(protocolDir, { recursive: true, encoding: 'utf8' })) {
  if (/(request|response|gzip)\.js$/.test(file)) require(join(protocolDir, file));
}

export function kafkaAt(address: string, config: Partial<KafkaConfig> = {}): Kafka {
  return new Kafka({ brokers: [address], logLevel: logLevel.NOTHING, connectionTimeout: 20_000, ...config });
}

export const PRODUCER: ProducerConfig = {
  createPartitioner: Partitioners.DefaultPartitioner,
  allowAutoTopicCreation: false,
};

/** One batch for each partition. */
export async function produceTo(address: string, topic: string, messages: Message[]): Promise<void> {
  const producer = kafkaAt(address).producer(PRODUCER);
  await producer.connect();
  await producer.send({ topic, messages }).finally(() => producer.disconnect());
}
