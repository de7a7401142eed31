import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import {
  type Api,
  ApiVersions,
  decodeResponse,
  encodeRequest,
  Metadata,
  type RequestInputOf,
  type ResponseOf,
} from '@hedgerow/protocol';

export const LOOPBACK = '127.0.0.1';
const PREFIX_BYTES = 4;
const PACED_READ_BYTES = 64 * 1024;

/** It speaks TLS if there is an authority to trust. */
export type Endpoint = Readonly<{ port: number; trust?: Readonly<{ ca: string; caFile: string }> }>;

/** A process that answers fetches. */
export type Server = Endpoint & Readonly<{ pid: number }>;

export function frameOf<A extends Api>(api: A, apiVersion: number, body: RequestInputOf<A>): Buffer {
  return Buffer.concat(encodeRequest(api, { apiVersion, correlationId: 1, clientId: 'bench' }, body));
}

export function decodeFrame<A extends Api>(api: A, apiVersion: number, frame: Buffer): ResponseOf<A> {
  return decodeResponse(api, apiVersion, frame.subarray(PREFIX_BYTES));
}

/**
 * The least that a Kafka client can cost: one request at a time, with each response read straight into one
 * reused buffer. A response's byte fields are valid until the next request.
 */
export class Connection {
  static readonly #open = new Set<Connection>();
  receivedBytes = 0;
  readonly #socket: Socket;
  #buffer = Buffer.allocUnsafeSlow(16 * 1024);
  #filled = 0;
  #waiter: Readonly<{ resolve(frame: Buffer): void; reject(error: Error): void }> | undefined;
  #failure: Error | undefined;

  private constructor(
    { port, trust }: Endpoint,
    private readonly bytesPerSecond: number,
  ) {
    const readBytes = bytesPerSecond === Infinity ? Infinity : PACED_READ_BYTES;
    const options = {
      port,
      host: LOOPBACK,
      onread: {
        buffer: () => this.#buffer.subarray(this.#filled, this.#filled + readBytes),
        callback: (bytes: number) => this.#receive(bytes),
      },
    };
    this.#socket = trust ? connectSecurely({ ...options, ca: trust.ca }) : connect(options);
    const fail = (error: Error): void => {
      this.#failure ??= error;
      this.#waiter?.reject(this.#failure);
    };
    this.#socket
      .setNoDelay()
      .on('error', fail)
      .on('close', () => fail(new Error('The connection was closed')));
    Connection.#open.add(this);
  }

  /** With `bytesPerSecond` it takes its answers no faster, like a consumer on a thin link. */
  static async open(endpoint: Endpoint, bytesPerSecond = Infinity): Promise<Connection> {
    const connection = new Connection(endpoint, bytesPerSecond);
    await once(connection.#socket, endpoint.trust ? 'secureConnect' : 'connect');
    return connection;
  }

  static closeAll(): void {
    for (const connection of Connection.#open) connection.close();
  }

  async request<A extends Api>(api: A, apiVersion: number, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    return decodeFrame(api, apiVersion, await this.exchange(frameOf(api, apiVersion, body)));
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
    Connection.#open.delete(this);
    this.#socket.destroy();
  }

  /** Returns whether to go on reading at once. */
  #receive(bytes: number): boolean {
    this.receivedBytes += bytes;
    this.#filled += bytes;
    const size = this.#filled < PREFIX_BYTES ? PREFIX_BYTES : PREFIX_BYTES + this.#buffer.readInt32BE(0);
    if (this.#filled === size) {
      this.#filled = 0;
      this.#waiter?.resolve(this.#buffer.subarray(0, size));
    } else if (size > this.#buffer.length) {
      const larger = Buffer.allocUnsafeSlow(2 * size);
      this.#buffer.copy(larger, 0, 0, this.#filled);
      this.#buffer = larger;
    }
    if (this.bytesPerSecond === Infinity) return true;
    setTimeout(() => this.#socket.resume(), (1000 * bytes) / this.bytesPerSecond);
    return false;
  }
}

export async function withConnection<T>(
  endpoint: Endpoint,
  use: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = await Connection.open(endpoint);
  return use(connection).finally(() => connection.close());
}

/** Opens them one after another, each with the greeting that every client starts with. */
export async function withConnections<T>(
  endpoint: Endpoint,
  count: number,
  use: (connections: readonly Connection[]) => Promise<T>,
  bytesPerSecond?: number,
): Promise<T> {
  const connections: Connection[] = [];
  try {
    while (connections.length < count) {
      const connection = await Connection.open(endpoint, bytesPerSecond);
      connections.push(connection);
      await connection.request(ApiVersions, 0, {});
    }
    return await use(connections);
  } finally {
    for (const connection of connections) connection.close();
  }
}

/** Where a client that bootstraps here is sent. Every cluster here has one broker. */
export async function brokerPortOf(bootstrap: Endpoint): Promise<number> {
  const { brokers } = await withConnection(bootstrap, (connection) =>
    connection.request(Metadata, 9, { topics: [] }),
  );
  if (!brokers[0]) throw new Error('The metadata names no broker');
  return brokers[0].port;
}
