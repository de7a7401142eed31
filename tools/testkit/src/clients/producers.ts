import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import kafkajs from 'kafkajs';
import { produceLinesWithJava } from './java.js';
import { createKafkajs } from './kafkajs.js';
import { produceLinesWithKcat } from './kcat.js';
import type { Connection, Production } from './options.js';

/** A producer with its client's default settings, which stays up while a test acts. */
export type RunningProducer = Readonly<{
  /** `value` is one line of text. */
  send(value: string): void;
  /** Waits for what was sent, and gives the failures that the application saw. */
  end(): Promise<string[]>;
}>;

const TIMEOUT_MS = 300_000;

async function produceLinesWithKafkajs(options: Production): Promise<string[]> {
  const errors: string[] = [];
  const values = createInterface({ input: options.lines })[Symbol.asyncIterator]();
  const producer = createKafkajs(options).producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  const note = (error: unknown): void => void errors.push(String(error));
  await producer.connect().catch(note);
  // One record a call: when kafkajs retries a call for several brokers, it partitions keyless records anew, and so
  // loses some and repeats others.
  for await (const value of values)
    await producer.send({ topic: options.topic, messages: [{ value }] }).catch(note);
  await producer.disconnect();
  return errors;
}

const DRIVERS = { kafkajs: produceLinesWithKafkajs, kcat: produceLinesWithKcat, java: produceLinesWithJava };

export function startProducer(
  client: keyof typeof DRIVERS,
  options: Connection & Readonly<{ topic: string }>,
): RunningProducer {
  const lines = new PassThrough();
  const errors = DRIVERS[client]({ ...options, lines, timeoutMs: TIMEOUT_MS });
  return {
    send: (value) => void lines.write(`${value}\n`),
    end() {
      lines.end();
      return errors;
    },
  };
}
