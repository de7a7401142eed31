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
  const producer = createKafkajs(options).producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  const note = (error: unknown): void => void errors.push(String(error));
  await producer.connect().catch(note);
  for await (const lines of options.lines.setEncoding('utf8')) {
    const messages = (lines as string).split('\n').flatMap((value) => (value ? [{ value }] : []));
    await producer.send({ topic: options.topic, messages }).catch(note);
  }
  await producer.disconnect();
  return errors;
}

const DRIVERS = { kafkajs: produceLinesWithKafkajs, kcat: produceLinesWithKcat, java: produceLinesWithJava };

export function startProducer(
  client: keyof typeof DRIVERS,
  options: Connection & Readonly<{ topic: string }>,
): RunningProducer {
  // Room for all that a test sends, so that no line is ever split between two reads.
  const lines = new PassThrough({ highWaterMark: 1 << 26 });
  const errors = DRIVERS[client]({ ...options, lines, timeoutMs: TIMEOUT_MS });
  return {
    send: (value) => void lines.write(`${value}\n`),
    end() {
      lines.end();
      return errors;
    },
  };
}
