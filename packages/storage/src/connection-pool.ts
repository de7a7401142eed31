import http, { type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import type { OnReadOpts, Socket } from 'node:net';
import { reasonOf } from '@hedgerow/runtime';
import { StoreError } from './object-store.js';
import { codeOf } from './store-call.js';

/** Firewalls forget idle connections without telling either end. */
const IDLE_SOCKET_MS = 15_000;
const SOCKET_READ_BYTES = 256 * 1024;
const UNTRUSTED_CERTIFICATE = /CERT|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/;

export type HttpCall = Readonly<{
  method: string;
  protocol: string;
  hostname: string;
  port: number | string | undefined;
  /** Sent as it is, with its query: a signature covers it. */
  path: string;
  headers: OutgoingHttpHeaders;
  body?: readonly Uint8Array[];
}>;

export function targetOf(url: string): Pick<HttpCall, 'protocol' | 'hostname' | 'port' | 'path'> {
  const { protocol, hostname, port, pathname, search } = new URL(url);
  return { protocol, hostname, port, path: pathname + search };
}

/**
 * One store's connections. The SDKs build and sign requests, and this sends them, so that all stores abort
 * alike and none follows a redirect, retries, decompresses or shares a socket with another lane.
 */
export class ConnectionPool {
  readonly #plain: http.Agent;
  readonly #secure: https.Agent;
  #closed = false;

  constructor(maxConnections: number, verifyCertificates = true) {
    const options = {
      keepAlive: true,
      maxSockets: maxConnections,
      maxFreeSockets: maxConnections,
      timeout: IDLE_SOCKET_MS,
      onread: readIntoOneBuffer(),
    };
    this.#plain = new http.Agent(options);
    this.#secure = new https.Agent({ ...options, rejectUnauthorized: verifyCertificates });
  }

  /** Resolves once the headers are in. The caller must read the body to its end, or destroy it. */
  send({ body = [], hostname, ...call }: HttpCall, signal: AbortSignal): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#closed) throw new StoreError('transient', 'The store is closed');
      const secure = call.protocol === 'https:';
      const request = (secure ? https : http).request({
        ...call,
        hostname: hostname.replace(/^\[|\]$/g, ''),
        agent: secure ? this.#secure : this.#plain,
      });
      // With no error: Node would emit it on a socket that may by then have no listener.
      const abort = (): unknown => request.destroy();
      signal.addEventListener('abort', abort);
      request.on('close', () => signal.removeEventListener('abort', abort));
      request.on('error', (error) => reject(explainNetworkError(hostname, error)));
      request.on('response', resolve);
      for (const part of body) request.write(part);
      request.end();
    });
  }

  close(): void {
    this.#closed = true;
    for (const agent of [this.#plain, this.#secure]) {
      for (const queued of Object.values(agent.requests).flat()) queued?.destroy();
      agent.destroy();
    }
  }
}

/**
 * Node would allocate a buffer for each socket read, only for its HTTP parser to copy the body out of it at
 * once. Reusing one saves about a third of a large read's CPU.
 */
function readIntoOneBuffer(): OnReadOpts {
  const buffer = Buffer.allocUnsafeSlow(SOCKET_READ_BYTES);
  return {
    buffer,
    callback(this: Socket, bytes: number): boolean {
      this.emit('data', buffer.subarray(0, bytes));
      return true;
    },
  };
}

function explainNetworkError(hostname: string, error: unknown): StoreError {
  return UNTRUSTED_CERTIFICATE.test(codeOf(error))
    ? new StoreError(
        'denied',
        `The certificate of ${hostname} is not trusted (${codeOf(error)}): check the endpoint, or name its ` +
          'authority in NODE_EXTRA_CA_CERTS',
      )
    : new StoreError('transient', `The request to ${hostname} failed: ${reasonOf(error)}`);
}

/** A URL with nothing that could be a secret, spelled the same way however it was written. */
export function publicUrl(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname.replace(/\/+$/, '');
}
