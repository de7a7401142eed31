import { consumeWithFranzGo } from './franz-go.js';
import { consumeWithJava, measureWithJava } from './java.js';
import { consumeWithKafkaPython } from './kafka-python.js';
import { consumeWithKafkajs } from './kafkajs.js';
import { consumeWithKcat, measureWithKcat } from './kcat.js';
import {
  type ConsumedRecord,
  type ConsumeOptions,
  type Consumption,
  DEFAULT_TIMEOUT_MS,
  type Driver,
  type Throughput,
} from './options.js';

export {
  consumeInShareGroup,
  type OutgoingRecord,
  type ProduceOptions,
  produceWithJava,
  type Transaction,
} from './java.js';
export { createKafkajs } from './kafkajs.js';
export { kcatProgram, runKcat } from './kcat.js';
export type { Connection, ConsumedRecord, ConsumeOptions, Position, Throughput } from './options.js';
export { type RunningProducer, startProducer } from './producers.js';

export const CLIENTS = ['kafkajs', 'kcat', 'java', 'franz-go', 'kafka-python'] as const;
export type Client = (typeof CLIENTS)[number];

const DRIVERS: Record<Client, Driver> = {
  kafkajs: consumeWithKafkajs,
  kcat: consumeWithKcat,
  java: consumeWithJava,
  'franz-go': consumeWithFranzGo,
  'kafka-python': consumeWithKafkaPython,
};

export type Consumed = Readonly<{
  /** In the order of their arrival. Fewer than `count` when the time ran out or the client gave up. */
  records: ConsumedRecord[];
  /** In the client's own words. Running out of time is not among them. */
  errors: string[];
}>;

function withDefaults(client: Client, options: ConsumeOptions): Consumption {
  const { isolation = 'read_uncommitted', timeoutMs = DEFAULT_TIMEOUT_MS, onRecord = () => {} } = options;
  if (options.group && (options.partition ?? options.fromOffset ?? options.fromTimestamp) !== undefined) {
    throw new Error('A group decides its own partitions and offsets.');
  }
  if (options.groupProtocol === 'consumer' && client !== 'java') {
    throw new Error(`${client} is run with the classic group protocol only.`);
  }
  if (options.config && client !== 'java' && client !== 'kcat') throw new Error(`${client} takes no config.`);
  return { ...options, isolation, timeoutMs, onRecord };
}

export async function consumeWith(client: Client, options: ConsumeOptions): Promise<Consumed> {
  const records: ConsumedRecord[] = [];
  const onRecord = (record: ConsumedRecord): void => {
    records.push(record);
    options.onRecord?.(record);
  };
  return { records, errors: await DRIVERS[client](withDefaults(client, { ...options, onRecord })) };
}

/** Counts records and keeps none; gives a result for each pass. Java's passes share a JVM, which warms it. */
export async function measureThroughput(
  client: 'kcat' | 'java',
  { passes = 1, ...given }: ConsumeOptions & Readonly<{ passes?: number }>,
): Promise<Throughput[]> {
  const options = withDefaults(client, given);
  const results = client === 'java' ? await measureWithJava(options, passes) : [];
  while (results.length < passes) results.push(await measureWithKcat(options));
  const short = results.find(({ records }) => records < options.count);
  if (short) throw new Error(`${client} read only ${short.records} of ${options.count} records in time.`);
  return results;
}
