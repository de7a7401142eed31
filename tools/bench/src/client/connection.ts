import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import {
  type Api,
  decodeResponse,
  encodeRequest,
  Metadata,
  type RequestInputOf,
  type ResponseOf,
} from '@hedgerow/protocol';

export const LOOPBACK = '127.0.0.1';
const PREFIX_BYTES = 4;
const SILENCE_MS = 60_000;

/**
 * The least that a Kafka client can cost: one request at a time, with the kernel writing each response straight
 * into one reused buffer. A response's byte fields are valid until the next request.
 */
export class Connection {
  readonly #socket: Socket;
  #buffer = Buffer.allocUnsafeSlow(64 * 1024);
  #filled = 0;
  #waiter: Readonly<{ resolve(frame: Buffer): void; reject(error: Error): void }> | undefined;
  #failure: Error | undefined;

  private constructor(port: number) {
    this.#socket = connect({
      port,
      host: LOOPBACK,
      noDelay: true,
      timeout: SILENCE_MS,
      onread: {
        buffer: () => this.#buffer.subarray(this.#filled),
        callback: (bytes) => this.#receive(bytes),
      },
    });
    const fail = (error: Error): void => {
      this.#failure ??= error;
      this.#waiter?.reject(this.#failure);
    };
    this.#socket
      .on('error', fail)
      .on('timeout', () => fail(new Error(`The server was silent for ${SILENCE_MS} ms`)))
      .on('close', () => fail(new Error('The connection was closed')));
  }

  static async open(port: number): Promise<Connection> {
    const connection = new Connection(port);
    await once(connection.#socket, 'connect');
    return connection;
  }

  async request<A extends Api>(api: A, apiVersion: number, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    const slices = encodeRequest(api, { apiVersion, correlationId: 1, clientId: 'bench' }, body);
    const frame = await this.exchange(Buffer.concat(slices));
    return decodeResponse(api, apiVersion, frame.subarray(PREFIX_BYTES));
  }

  /** Both frames include their length prefix. */
  exchange(request: Buffer): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#waiter = { resolve, reject };
      this.#socket.write(request);
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #receive(bytes: number): boolean {
    this.#filled += bytes;
    if (this.#filled < PREFIX_BYTES) return true;
    const size = PREFIX_BYTES + this.#buffer.readInt32BE(0);
    if (this.#filled === size) {
      this.#filled = 0;
      this.#waiter?.resolve(this.#buffer.subarray(0, size));
    } else if (size > this.#buffer.length) {
      const larger = Buffer.allocUnsafeSlow(2 * size);
      this.#buffer.copy(larger, 0, 0, this.#filled);
      this.#buffer = larger;
    }
    return true;
  }
}

export async function withConnection<T>(
  port: number,
  use: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = await Connection.open(port);
  return use(connection).finally(() => connection.close());
}

/** Where a client that bootstraps at this port is sent. Every cluster here has one broker. */
export async function brokerPortOf(bootstrapPort: number): Promise<number> {
  const { brokers } = await withConnection(bootstrapPort, (connection) =>
    connection.request(Metadata, 9, { topics: [] }),
  );
  if (!brokers[0]) throw new Error('The metadata names no broker');
  return brokers[0].port;
}
