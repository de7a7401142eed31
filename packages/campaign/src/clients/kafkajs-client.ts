import type { Socket } from 'node:net';
import { systemClock, withDeadline } from '@hedgerow/runtime';
import kafkajs, { type Kafka, type LogEntry } from 'kafkajs';
import { openSocket } from './wire.js';

const GOODBYE_MS = 2000;

/** kafkajs can leave connections open after a failure, which would look like the reader's leak. This one cannot. */
export class KafkajsClient {
  readonly kafka: Kafka;
  readonly #sockets = new Set<Socket>();
  #closed = false;

  constructor(port: number, onError: (entry: LogEntry['log']) => void = () => {}) {
    this.kafka = new kafkajs.Kafka({
      brokers: [`127.0.0.1:${port}`],
      connectionTimeout: 10_000,
      retry: { initialRetryTime: 50, maxRetryTime: 300, retries: 2 },
      logLevel: kafkajs.logLevel.ERROR,
      logCreator:
        () =>
        ({ log }) =>
          onError(log),
      socketFactory: ({ port, onConnect }) => {
        if (this.#closed) throw new Error('The client is closed.');
        const socket = openSocket(port).once('connect', onConnect);
        this.#sockets.add(socket);
        return socket.once('close', () => this.#sockets.delete(socket));
      },
    });
  }

  async close(user: Readonly<{ disconnect(): Promise<void> }>): Promise<void> {
    await withDeadline(systemClock, GOODBYE_MS, 'Leaving', () => user.disconnect()).catch(() => {});
    this.#closed = true;
    // With an error, or kafkajs keeps the connection's timers.
    for (const socket of this.#sockets) socket.destroy(new Error('The client is closed.'));
  }
}
