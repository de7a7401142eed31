import { delimiter } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { Child, eventually, freePort, kafkaJars } from '@hedgerow/testkit/services';
import { programPath } from '../programs/run.js';
import { type Endpoint, LOOPBACK } from './connection.js';
import type { Arrival } from './tail.js';

export type JavaJob = Readonly<{
  topic: string;
  /** The first this many of the topic. */
  partitions: number;
  /** Forms a group of this size, which starts at the earliest offsets. Without it one consumer is assigned them all. */
  members?: number;
  /** Where an assigned consumer starts. Default: 0. */
  from?: number | 'end';
  /** It ends with whichever of these two comes first. */
  records?: number;
  seconds?: number;
  /** Kafka's consumer settings, where they are not the defaults. */
  settings?: Readonly<Record<string, string | number>>;
}>;

export type JavaReading = Readonly<{
  /** From when the consumers had their partitions. */
  seconds: number;
  records: number;
  arrivals: readonly Arrival[];
  /** All that came over the network after the first records. */
  laterBytes: number;
}>;

/** A JVM that stays up, so that each job has new consumers but compiled client code. */
export class JavaClient {
  private constructor(private readonly port: number) {}

  static async start(): Promise<JavaClient> {
    const port = await freePort();
    const flags = [
      '-Dorg.slf4j.simpleLogger.defaultLogLevel=error',
      '-cp',
      (await kafkaJars()).join(delimiter),
    ];
    const child = new Child({
      program: 'java',
      args: [...flags, programPath('Consumers.java'), String(port)],
    });
    await eventually(() => !child.running || child.stdout.includes('ready'), 60_000);
    if (!child.running) throw new Error(`The Java client did not start:\n${child.stderr}`);
    return new JavaClient(port);
  }

  /** It throws on a wrong offset. `onPositioned` is called once an assigned consumer knows where it starts. */
  read(
    { port, trust }: Endpoint,
    { settings, ...job }: JavaJob,
    onPositioned?: () => void,
  ): Promise<JavaReading> {
    const all = {
      'bootstrap.servers': `${LOOPBACK}:${port}`,
      ...(trust && {
        'security.protocol': 'SSL',
        'ssl.truststore.type': 'PEM',
        'ssl.truststore.location': trust.caFile,
      }),
      ...settings,
    };
    return this.#call('read', { ...job, ...all }, onPositioned);
  }

  /** How many requests a broker has had from clients. */
  brokerRequests(jmxPort: number): Promise<number> {
    return this.#call('requests', { jmxPort });
  }

  /** Fails the jobs that are still running. */
  cancel(): Promise<void> {
    return this.#call('cancel', {});
  }

  async #call<T>(name: string, fields: object, onPositioned?: () => void): Promise<T> {
    const lines = Object.entries(fields).filter(([, value]) => value !== undefined);
    const body = lines.map(([key, value]) => `${key}=${value}\n`).join('');
    const response = await fetch(`http://${LOOPBACK}:${this.port}/${name}`, { method: 'POST', body });
    for await (const line of createInterface(Readable.from(response.body ?? []))) {
      if (line === 'positioned') onPositioned?.();
      else if (line.startsWith('failed')) throw new Error(`The Java client ${line}`);
      else return JSON.parse(line);
    }
    throw new Error('The Java client gave no result');
  }
}
