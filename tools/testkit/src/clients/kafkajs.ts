import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import kafkajs, { type Kafka, type KafkaConfig, type KafkaMessage, type SASLOptions } from 'kafkajs';
import { nodeHostOptions } from './host-names.js';
import { registerKafkajsCodecs } from './kafkajs-codecs.js';
import { type Connection, type ConsumedRecord, type Consumption, unsecuredToken } from './options.js';

function saslOptions({ mechanism, username, password = '' }: NonNullable<Connection['sasl']>): SASLOptions {
  if (mechanism === 'OAUTHBEARER') {
    return {
      mechanism: 'oauthbearer',
      oauthBearerProvider: async () => ({ value: unsecuredToken(username) }),
    };
  }
  return { mechanism: mechanism.toLowerCase(), username, password } as SASLOptions;
}

/** A silent kafkajs client that knows every codec. */
export function createKafkajs(
  { bootstrap, sasl, tls, hostNames }: Connection,
  config: Partial<KafkaConfig> = {},
): Kafka {
  registerKafkajsCodecs();
  const read = (file?: string): Buffer | undefined => (file ? readFileSync(file) : undefined);
  return new kafkajs.Kafka({
    brokers: [bootstrap],
    sasl: sasl && saslOptions(sasl),
    ssl: tls && {
      ca: read(tls.caFile),
      cert: read(tls.certFile),
      key: read(tls.keyFile),
      ...nodeHostOptions({ hostNames }),
    },
    connectionTimeout: 10_000,
    logLevel: kafkajs.logLevel.NOTHING,
    ...config,
  });
}

function toRecord(
  partition: number,
  { offset, timestamp, key, value, headers = {} }: KafkaMessage,
): ConsumedRecord {
  const pairs = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((each): [string, Buffer | null] => [name, each == null ? null : Buffer.from(each)]),
  );
  return { partition, offset: Number(offset), timestamp: Number(timestamp), key, value, headers: pairs };
}

async function startPositions(
  kafka: Kafka,
  options: Consumption,
): Promise<{ partition: number; offset: string }[]> {
  const { topic, fromOffset, fromTimestamp } = options;
  if (fromOffset === undefined && fromTimestamp === undefined && options.partition === undefined) return [];
  const admin = kafka.admin();
  try {
    await admin.connect();
    if (fromTimestamp !== undefined) return await admin.fetchTopicOffsetsByTimestamp(topic, fromTimestamp);
    const [metadata] = (await admin.fetchTopicMetadata({ topics: [topic] })).topics;
    const earliest = -2;
    return (metadata?.partitions ?? []).map(({ partitionId }) => ({
      partition: partitionId,
      offset: String(fromOffset ?? earliest),
    }));
  } finally {
    await admin.disconnect();
  }
}

/** kafkajs reads only in a group, so without one it is given a new one. */
export async function consumeWithKafkajs(options: Consumption): Promise<string[]> {
  const { topic, group, partition: onlyPartition } = options;
  const errors: string[] = [];
  const kafka = createKafkajs(options);
  const consumer = kafka.consumer({
    groupId: group ?? randomUUID(),
    readUncommitted: options.isolation === 'read_uncommitted',
    allowAutoTopicCreation: false,
    maxWaitTimeInMs: 500,
  });
  const nextOffsets = new Map<number, string>();
  let remaining = options.count;
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => {
    finish = resolve;
  });
  const timer = setTimeout(finish, options.timeoutMs);
  consumer.on(consumer.events.CRASH, ({ payload: { error, restart } }) => {
    errors.push(String(error));
    if (!restart) finish();
  });
  try {
    const positions = await startPositions(kafka, options);
    await consumer.connect();
    await consumer.subscribe({ topics: [topic], fromBeginning: true });
    const running = consumer.run({
      autoCommit: false,
      async eachMessage({ partition, message }) {
        if (remaining === 0 || (onlyPartition ?? partition) !== partition) return;
        options.onRecord(toRecord(partition, message));
        nextOffsets.set(partition, String(BigInt(message.offset) + 1n));
        if (--remaining === 0) finish();
      },
    });
    // Seeks are accepted from the tick after `run` is called, well before the first fetch.
    await new Promise(setImmediate);
    for (const { partition, offset } of positions) {
      if ((onlyPartition ?? partition) === partition) consumer.seek({ topic, partition, offset });
      else consumer.pause([{ topic, partitions: [partition] }]);
    }
    await Promise.race([finished, running.then(() => finished)]);
    remaining = 0;
    if (group && nextOffsets.size > 0) {
      await consumer.commitOffsets(
        [...nextOffsets].map(([partition, offset]) => ({ topic, partition, offset })),
      );
    }
  } catch (error) {
    errors.push(String(error));
  } finally {
    clearTimeout(timer);
    await consumer.disconnect();
  }
  return errors;
}
