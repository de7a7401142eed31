import type { Socket } from 'node:net';
import {
  ApiKey,
  apiName,
  FrameReader,
  ProtocolError,
  readRequestHeader,
  UNBUDGETED_BYTES,
  writeSlices,
} from '@hedgerow/protocol';
import { type Clock, type Logger, type MemoryBudget, reasonOf, withDeadline } from '@hedgerow/runtime';
import type { Accepted, Route } from './routes.js';

type ConnectionContext = Readonly<{
  routes: ReadonlyMap<number, Route>;
  /** Bounds the large frames of all connections together. */
  budget: MemoryBudget;
  maxRequestBytes: number;
  clock: Clock;
  logger: Logger;
}>;

const MAX_PIPELINED_REQUESTS = 256;
const FRAME_TIMEOUT_MS = 30_000;

/**
 * Serves one client, replying in order. Produce requests overlap, so that a pipeline of them shares one
 * commit. Any other request first waits for those before it, and so sees what they wrote.
 */
export class Connection {
  readonly #socket: Socket;
  readonly #context: ConnectionContext;
  readonly #disconnected = new AbortController();
  /** Each settles, and never rejects, once its reply is written. */
  readonly #pipeline: Promise<void>[] = [];
  #closed = false;

  constructor(socket: Socket, context: ConnectionContext) {
    this.#socket = socket;
    this.#context = context;
    socket.once('close', () => this.#disconnected.abort());
  }

  /** Resolves when the client has gone and its requests have finished. */
  async serve(): Promise<void> {
    const frames = new FrameReader(this.#socket);
    try {
      for (
        let size = await frames.nextSize();
        size !== null && !this.#closed;
        size = await frames.nextSize()
      ) {
        await this.#serveFrame(frames, size);
        if (this.#pipeline.length >= MAX_PIPELINED_REQUESTS) await this.#pipeline[0];
      }
    } catch (error) {
      this.#fail(error);
    }
    await this.#pipeline.at(-1);
    this.#socket.destroy();
  }

  /** Hangs up. Requests that have been accepted still finish. */
  close(): void {
    this.#closed = true;
    this.#socket.destroy();
  }

  async #serveFrame(frames: FrameReader, size: number): Promise<void> {
    const { budget, clock, maxRequestBytes } = this.#context;
    if (size > maxRequestBytes) {
      throw new ProtocolError(`A request of ${size} bytes is over the limit of ${maxRequestBytes}`);
    }
    const reservedBytes = size > UNBUDGETED_BYTES ? Math.min(size, budget.limitBytes) : 0;
    // Not aborted by a disconnect: a producer with acks=0 may leave before its last requests are read.
    if (reservedBytes > 0) await budget.reserve(reservedBytes, new AbortController().signal);
    const release = (): void => budget.release(reservedBytes);
    let reply: Promise<Buffer[]>;
    try {
      const frame = await withDeadline(clock, FRAME_TIMEOUT_MS, 'Reading a request', () => frames.read(size));
      ({ reply } = await this.#accept(frame));
    } catch (error) {
      release();
      throw error;
    }
    reply.then(release, release);
    this.#pipeline.push(this.#replyAfter(this.#pipeline.at(-1), reply));
  }

  async #accept(frame: Buffer): Promise<Accepted> {
    const header = readRequestHeader(frame);
    const route = this.#context.routes.get(header.apiKey);
    if (!route) throw new ProtocolError(`The dev broker does not support ${apiName(header.apiKey)}`);
    if (header.apiKey !== ApiKey.Produce) await this.#pipeline.at(-1);
    const clientHost = `/${this.#socket.remoteAddress}`;
    return route.accept(frame, { header, clientHost, disconnected: this.#disconnected.signal });
  }

  async #replyAfter(previous: Promise<void> | undefined, reply: Promise<Buffer[]>): Promise<void> {
    try {
      await previous;
      const slices = await reply;
      if (this.#socket.writable) {
        await withDeadline(this.#context.clock, FRAME_TIMEOUT_MS, 'Writing a response', () =>
          writeSlices(this.#socket, slices),
        );
      }
    } catch (error) {
      this.#fail(error);
    }
    this.#pipeline.shift();
  }

  #fail(error: unknown): void {
    if (this.#closed) return;
    // A client that vanishes is routine. One that we hang up on needs a reason in the log.
    const level = this.#socket.destroyed && !(error instanceof ProtocolError) ? 'debug' : 'warn';
    this.#context.logger[level]({ reason: reasonOf(error) }, 'The dev broker closed a connection');
    this.close();
  }
}
