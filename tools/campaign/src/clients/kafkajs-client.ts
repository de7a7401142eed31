import type { Socket } from 'node:net';
import { decodeRequest, Fetch, readRequestHeader } from '@hedgerow/protocol';
import { systemClock, withDeadline } from '@hedgerow/runtime';
import kafkajs, { type Kafka } from 'kafkajs';
import { openSocket } from './wire.js';

const GOODBYE_MS = 2000;
const LENGTH_BYTES = 4;

/** kafkajs can leave connections open after a failure, which would look like the reader's leak. This one cannot. */
export class KafkajsClient {
  readonly kafka: Kafka;
  readonly #sockets = new Set<Socket>();
  /** By partition: a client reads one topic. */
  readonly #fetchOffsets = new Map<number, number>();
  #closed = false;

  constructor(port: number, onOutOfRange?: (partition: number, offset: number) => void) {
    this.kafka = new kafkajs.Kafka({
      brokers: [`127.0.0.1:${port}`],
      connectionTimeout: 10_000,
      retry: { initialRetryTime: 50, maxRetryTime: 300, retries: 2 },
      logLevel: kafkajs.logLevel.ERROR,
      // kafkajs has no event for this, and does not say which offset it had asked for.
      logCreator:
        () =>
        ({ log: { message, partition } }) => {
          if (message.includes('Offset out of range'))
            onOutOfRange?.(partition, this.#fetchOffsets.get(partition) ?? 0);
        },
      socketFactory: ({ port, onConnect }) => {
        if (this.#closed) throw new Error('The client is closed.');
        const socket = openSocket(port).once('connect', onConnect);
        const write = socket.write.bind(socket);
        socket.write = (request: Buffer): boolean => {
          this.#noteFetchOffsets(request.subarray(LENGTH_BYTES));
          return write(request);
        };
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

  #noteFetchOffsets(frame: Buffer): void {
    if (readRequestHeader(frame).apiKey !== Fetch.key) return;
    for (const asked of decodeRequest(Fetch, frame).topics.flatMap(({ partitions }) => partitions)) {
      this.#fetchOffsets.set(asked.partition, Number(asked.fetchOffset));
    }
  }
}
