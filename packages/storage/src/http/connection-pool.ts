import net, { type OnReadOpts, type Socket } from 'node:net';
import tls from 'node:tls';
import { Turns } from '@hedgerow/runtime';
import { StoreError } from '../object-store.js';
import { Connection, type Exchange, encodeHead, type HttpRequest } from './connection.js';
import type { ResponseReceiver } from './response-parser.js';

/**
 * An HTTP/1.1 client for one origin. It never follows a redirect, retries or decompresses. It is our own because
 * `node:http` and undici allocate and copy at each read of a socket: see docs/contributing.md for what that costs.
 */
export class ConnectionPool {
  readonly #connections = new Set<Connection>();
  readonly #idle: Connection[] = [];
  readonly #queue = new Set<Exchange>();
  /** Its own, so that the hot path's reads never queue behind a backfill's. */
  readonly #turns = new Turns();
  readonly #dial: (onread: OnReadOpts) => Socket;
  #closed = false;

  constructor(
    private readonly origin: URL,
    private readonly maxConnections: number,
    verifyCertificate: boolean,
  ) {
    this.#dial = dialerFor(origin, verifyCertificate);
  }

  /** Resolves at the end of the response. What `receiver` throws ends the request, as an abort does. */
  send(request: HttpRequest, signal: AbortSignal, receiver: ResponseReceiver): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#closed) throw closedError();
      const abort = (): void => {
        if (this.#queue.delete(exchange)) exchange.fail(signal.reason);
        else exchange.connection?.destroy(signal.reason);
      };
      const exchange: Exchange = {
        head: encodeHead(request, this.origin.host),
        request,
        receiver,
        signal,
        connection: null,
        succeed() {
          signal.removeEventListener('abort', abort);
          resolve();
        },
        fail(error) {
          signal.removeEventListener('abort', abort);
          reject(error);
        },
      };
      signal.addEventListener('abort', abort);
      this.#queue.add(exchange);
      this.#dispatch();
    });
  }

  /** Resolves once this many connections are up, or as many as are allowed. */
  async connect(count: number): Promise<void> {
    if (this.#closed) throw closedError();
    while (this.#connections.size < Math.min(count, this.maxConnections)) this.#idle.push(this.#open());
    await Promise.all([...this.#connections].map(({ established }) => established));
  }

  close(): void {
    this.#closed = true;
    for (const exchange of this.#queue) exchange.fail(closedError());
    this.#queue.clear();
    for (const connection of this.#connections) connection.destroy(closedError());
  }

  #dispatch(): void {
    for (const exchange of this.#queue) {
      if (this.#idle.length === 0 && this.#connections.size >= this.maxConnections) return;
      this.#queue.delete(exchange);
      // The last used is the least likely to have been closed by the server.
      (this.#idle.pop() ?? this.#open()).start(exchange);
    }
  }

  #open(): Connection {
    const connection: Connection = new Connection(this.origin.hostname, this.#dial, this.#turns, {
      onIdle: () => {
        this.#idle.push(connection);
        this.#dispatch();
      },
      onGone: () => {
        this.#connections.delete(connection);
        const index = this.#idle.indexOf(connection);
        if (index >= 0) this.#idle.splice(index, 1);
        // Not now: one signal may be about to abort the queued requests too.
        queueMicrotask(() => this.#dispatch());
      },
    });
    this.#connections.add(connection);
    return connection;
  }
}

function dialerFor(
  { protocol, hostname, port }: URL,
  verifyCertificate: boolean,
): (onread: OnReadOpts) => Socket {
  const host = hostname.replace(/^\[|\]$/g, '');
  if (protocol === 'http:') return (onread) => net.connect({ host, port: Number(port || 80), onread });
  const options: tls.ConnectionOptions = {
    host,
    port: Number(port || 443),
    servername: net.isIP(host) ? undefined : host,
    secureContext: tls.createSecureContext(),
    rejectUnauthorized: verifyCertificate,
  };
  // Resuming makes a new connection cheap, and every hedge costs one.
  let session: Buffer | undefined;
  return (onread) =>
    tls
      .connect({ ...options, session, onread } as tls.ConnectionOptions)
      .on('session', (ticket) => {
        session = ticket;
      })
      .on('error', () => {
        session = undefined;
      });
}

function closedError(): StoreError {
  return new StoreError('transient', 'The store is closed');
}
