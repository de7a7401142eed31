import type { OnReadOpts, Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { BulkRead, inSteps, reasonOf, type Turns } from '@hedgerow/runtime';
import { StoreError } from '../object-store.js';
import { codeOf } from '../store-call.js';
import { type ResponseHead, ResponseParser, type ResponseReceiver } from './response-parser.js';

/** Firewalls forget idle connections without telling either end. */
const IDLE_MS = 15_000;
const UPLOAD_STEP_BYTES = 512 * 1024;
const UNTRUSTED_CERTIFICATE = /CERT|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/;
const NOT_HEADER_TEXT = /[^\t\x20-\x7e]/;

/** All sockets can read into one buffer, because each read is used up before the next begins. */
const readBuffer = Buffer.allocUnsafeSlow(256 * 1024);

export type HttpRequest = Readonly<{
  method: string;
  /** The encoded path and query. It is sent as it is, since a signature covers it. */
  target: string;
  /** By lower-case name. A body needs its `content-length` here. */
  headers: Readonly<Record<string, string>>;
  body?: readonly Uint8Array[];
}>;

export type Exchange = {
  readonly head: string;
  readonly request: HttpRequest;
  readonly receiver: ResponseReceiver;
  readonly signal: AbortSignal;
  connection: Connection | null;
  succeed(): void;
  fail(error: unknown): void;
};

type InFlight = {
  exchange: Exchange;
  parser: ResponseParser;
  head: ResponseHead | null;
  bodyBytes: number;
  bulk: BulkRead;
  /** The rest of the request's body. */
  unsent: Iterator<Uint8Array[], undefined>;
  unsentBytes: number;
};

type Events = Readonly<{ onIdle(): void; onGone(): void }>;

export function encodeHead({ method, target, headers }: HttpRequest, host: string): string {
  let head = `${method} ${target} HTTP/1.1\r\nhost: ${host}\r\n`;
  for (const [name, value] of Object.entries(headers)) {
    if (NOT_HEADER_TEXT.test(value)) {
      throw new StoreError(
        'denied',
        `The ${name} header would hold a line break or the like: check the credentials`,
      );
    }
    if (name !== 'host') head += `${name}: ${value}\r\n`;
  }
  return `${head}\r\n`;
}

/** One socket, which carries one request at a time. Any failure ends it. */
export class Connection {
  readonly established: Promise<void>;
  readonly #socket: Socket;
  #inFlight: InFlight | null = null;
  #failToEstablish: (error: unknown) => void = () => {};

  constructor(
    private readonly hostname: string,
    dial: (onread: OnReadOpts) => Socket,
    private readonly turns: Turns,
    private readonly events: Events,
  ) {
    const socket = dial({
      buffer: readBuffer,
      callback: (bytes) => this.#receive(readBuffer.subarray(0, bytes)),
    });
    this.#socket = socket;
    socket.setNoDelay().setTimeout(IDLE_MS);
    socket.on('timeout', () => this.#inFlight || this.destroy(this.#failure('it did not answer')));
    socket.on('error', (error) => this.destroy(this.#explain(error)));
    socket.on('end', () => this.#receiveEnd());
    this.established = new Promise((resolve, reject) => {
      this.#failToEstablish = reject;
      socket.once(socket instanceof TLSSocket ? 'secureConnect' : 'connect', () => {
        if (!this.#inFlight) socket.unref();
        resolve();
      });
    });
    this.established.catch(() => {}); // The request that is waiting reports it.
  }

  start(exchange: Exchange): void {
    const { receiver } = exchange;
    const { body = [] } = exchange.request;
    const inFlight: InFlight = {
      exchange,
      head: null,
      bodyBytes: 0,
      bulk: new BulkRead(this.turns, () => this.#socket.resume(), exchange.signal),
      unsent: inSteps(body, () => UPLOAD_STEP_BYTES),
      unsentBytes: body.reduce((sum, part) => sum + part.length, 0),
      parser: new ResponseParser({
        onHead: (head) => {
          inFlight.head = head;
          receiver.onHead(head);
        },
        onBody: (bytes) => {
          inFlight.bodyBytes += bytes.length;
          // The receiver may have aborted the request at an earlier part of the same read.
          if (this.#inFlight === inFlight) receiver.onBody(bytes);
        },
      }),
    };
    this.#inFlight = inFlight;
    exchange.connection = this;
    this.#socket.ref().cork();
    this.#socket.write(exchange.head, 'latin1');
    this.#sendBody(inFlight);
    this.#socket.uncork();
  }

  /** A step at a time: TLS would otherwise encrypt the whole body into a new buffer, and block while it did. */
  #sendBody(inFlight: InFlight): void {
    if (this.#inFlight !== inFlight) return;
    const step = inFlight.unsent.next().value ?? [];
    for (const part of step) inFlight.unsentBytes -= part.length;
    const last = step.pop();
    this.#socket.cork();
    for (const part of step) this.#socket.write(part);
    if (last) this.#socket.write(last, (error) => error || this.#sendBody(inFlight));
    this.#socket.uncork();
  }

  /** Fails the request in flight, if there is one, with `reason`. */
  destroy(reason: unknown): void {
    const inFlight = this.#inFlight;
    this.#inFlight = null;
    this.#socket.destroy();
    this.#failToEstablish(reason);
    this.events.onGone();
    inFlight?.exchange.fail(reason);
  }

  /** Says whether the socket should be read on. */
  #receive(bytes: Buffer): boolean {
    const inFlight = this.#inFlight;
    try {
      if (!inFlight) throw new Error('it spoke unasked');
      const usedBytes = inFlight.parser.push(bytes);
      if (inFlight.parser.done && this.#inFlight) this.#finish(inFlight, usedBytes === bytes.length);
      else return inFlight.bulk.mayGoOn(bytes.length);
    } catch (error) {
      this.destroy(error instanceof StoreError ? error : this.#failure(reasonOf(error)));
    }
    return true;
  }

  #receiveEnd(): void {
    const inFlight = this.#inFlight;
    if (inFlight?.parser.endsAtClose) this.#finish(inFlight, false);
    else this.destroy(this.#failure('the server closed the connection'));
  }

  #finish({ exchange, head, unsentBytes }: InFlight, endedCleanly: boolean): void {
    this.#inFlight = null;
    exchange.succeed();
    // A server can refuse an upload unread. MinIO then hangs up, and does not say that it will.
    const allTaken =
      !exchange.request.body ||
      (Number(head?.status) < 300 && unsentBytes + this.#socket.writableLength === 0);
    const idleMs = head?.keepAlive ? idleLimitMs(head) : 0;
    if (!endedCleanly || !allTaken || idleMs <= 0) {
      this.destroy(null);
      return;
    }
    if (idleMs !== this.#socket.timeout) this.#socket.setTimeout(idleMs);
    this.#socket.unref();
    this.events.onIdle();
  }

  #explain(error: Error): StoreError {
    if (!UNTRUSTED_CERTIFICATE.test(codeOf(error))) return this.#failure(reasonOf(error));
    return new StoreError(
      'denied',
      `The certificate of ${this.hostname} is not trusted (${codeOf(error)}): check the endpoint, or name its ` +
        'authority in NODE_EXTRA_CA_CERTS',
    );
  }

  #failure(reason: string): StoreError {
    const progress = this.#inFlight?.head ? ` after ${this.#inFlight.bodyBytes} bytes of the body` : '';
    return new StoreError('transient', `The request to ${this.hostname} failed${progress}: ${reason}`);
  }
}

/** A second short of the server's own limit, if it names one, so that a request never crosses its close. */
function idleLimitMs({ headers }: ResponseHead): number {
  const seconds = headers.get('keep-alive')?.match(/timeout=(\d+)/)?.[1];
  return seconds ? Math.min(IDLE_MS, (Number(seconds) - 1) * 1000) : IDLE_MS;
}
