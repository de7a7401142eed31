import type { Duplex } from 'node:stream';
import { type Cancel, type Clock, DeadlineError, type MemoryBudget, Turns } from '@hedgerow/runtime';
import { apiName } from '../api-keys.js';
import { decodeResponse, encodeRequest } from '../codec.js';
import { ProtocolError } from '../errors.js';
import type { Api, RequestInputOf, ResponseOf } from '../schema/api.js';
import { FrameReader, UNBUDGETED_BYTES, writeSlices } from './frames.js';

export type KafkaConnectionOptions = Readonly<{
  clock: Clock;
  clientId?: string;
  /** The responses to `request` that are above 64 KiB are reserved against it until they are released. */
  budget?: MemoryBudget;
  /** A larger response closes the connection. The default is 128 MiB. */
  maxResponseBytes?: number;
}>;

/** A response frame without its length prefix. Releasing twice is harmless. */
export type RawReply = Readonly<{ frame: Buffer; release(): void }>;

/** Byte fields of `body` are views of the frame, so release it only once they have been used. */
export type Reply<Body> = RawReply & Readonly<{ body: Body }>;

/** Resolves once there is memory for a reply of this size, with the function that gives it back. */
export type ReserveReply = (bytes: number, signal: AbortSignal) => Promise<() => void>;

type Exchange = Readonly<{
  correlationId: number;
  name: string;
  timeoutMs: number;
  reserve: ReserveReply | null;
  resolve(reply: RawReply): void;
  reject(error: Error): void;
}>;

const DEFAULT_MAX_RESPONSE_BYTES = 128 * 1024 * 1024;
/** Length prefix, API key, version and correlation id. */
const REQUEST_START_BYTES = 12;

/** Of all connections, since they share one event loop. */
const replies = new Turns();

const nothingToRelease = (): void => {};

export function reserveIn(budget: MemoryBudget): ReserveReply {
  return async (bytes, signal) => {
    await budget.reserve(bytes, signal);
    return () => budget.release(bytes);
  };
}

/**
 * A Kafka client over one socket, which may still be connecting. Requests may be pipelined. Replies come in
 * order, so a missed deadline or a stray reply closes the connection and fails everything in flight.
 */
export class KafkaConnection {
  /** Resolves with the reason once the connection is unusable. It never rejects. */
  readonly closed: Promise<Error>;
  readonly #socket: Duplex;
  readonly #options: KafkaConnectionOptions;
  readonly #exchanges: Exchange[] = [];
  readonly #closing = new AbortController();
  #correlationId = 0;
  #cancelDeadline: Cancel | null = null;

  constructor(socket: Duplex, options: KafkaConnectionOptions) {
    this.#socket = socket;
    this.#options = options;
    const { signal } = this.#closing;
    this.closed = new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));
    this.#receive(FrameReader.of(socket)).catch((error: Error) => this.destroy(error));
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  async request<A extends Api>(
    api: A,
    apiVersion: number,
    body: RequestInputOf<A>,
    timeoutMs: number,
  ): Promise<Reply<ResponseOf<A>>> {
    this.#correlationId = (this.#correlationId + 1) & 0x7fffffff;
    const correlationId = this.#correlationId;
    const { clientId = 'hedgerow', budget } = this.#options;
    const slices = encodeRequest(api, { apiVersion, correlationId, clientId }, body);
    const { frame, release } = await this.forward(slices, timeoutMs, budget ? reserveIn(budget) : null);
    try {
      return { body: decodeResponse(api, apiVersion, frame), frame, release };
    } catch (error) {
      release();
      this.destroy(error as Error);
      throw error;
    }
  }

  /** Sends an encoded request, length prefix included, under the correlation id that it carries. */
  forward(
    slices: readonly Buffer[],
    timeoutMs: number,
    reserve: ReserveReply | null = null,
  ): Promise<RawReply> {
    const [first] = slices;
    const start =
      first && first.length >= REQUEST_START_BYTES ? first : Buffer.concat(slices, REQUEST_START_BYTES);
    const [name, correlationId] = [apiName(start.readInt16BE(4)), start.readInt32BE(8)];
    return new Promise((resolve, reject) => {
      this.#closing.signal.throwIfAborted();
      if (this.#exchanges.push({ correlationId, name, timeoutMs, reserve, resolve, reject }) === 1)
        this.#startDeadline();
      // A failed write also ends the receiving loop, which first delivers the replies that have arrived.
      writeSlices(this.#socket, slices).catch(() => {});
    });
  }

  /** Sends a frame that gets no reply, such as Produce with acks=0. It settles when flushed. */
  async send(slices: readonly Buffer[]): Promise<void> {
    this.#closing.signal.throwIfAborted();
    await writeSlices(this.#socket, slices);
  }

  /** Flushes what has been sent and lets the broker close, or destroys the socket after `timeoutMs`. */
  async end(timeoutMs = 5000): Promise<void> {
    if (this.isClosed) return;
    const cancel = this.#options.clock.after(timeoutMs, () => this.destroy());
    this.#socket.end();
    await this.closed;
    cancel();
  }

  destroy(reason: Error = new Error('The connection to the broker was closed from this side')): void {
    if (this.isClosed) return;
    this.#closing.abort(reason);
    this.#socket.destroy();
    this.#cancelDeadline?.();
    for (const exchange of this.#exchanges.splice(0)) exchange.reject(reason);
  }

  /** A broker takes one request at a time, so each one's time starts when the one before it has been answered. */
  #startDeadline(): void {
    const [next] = this.#exchanges;
    this.#cancelDeadline?.();
    this.#cancelDeadline = next
      ? this.#options.clock.after(next.timeoutMs, () =>
          this.destroy(new DeadlineError(`The ${next.name} request to the broker`, next.timeoutMs)),
        )
      : null;
  }

  async #receive(frames: FrameReader): Promise<never> {
    for (;;) {
      const size = await frames.nextSize();
      if (size === null) throw new Error('The broker closed the connection');
      await this.#receiveReply(frames, size);
    }
  }

  /** Apart from the loop, whose variables would keep the last reply in memory for as long as the connection idles. */
  async #receiveReply(frames: FrameReader, size: number): Promise<void> {
    const { maxResponseBytes = DEFAULT_MAX_RESPONSE_BYTES } = this.#options;
    if (size > maxResponseBytes) {
      throw new ProtocolError(
        `The broker's response of ${size} bytes is over the limit of ${maxResponseBytes}`,
      );
    }
    const exchange = this.#exchanges[0];
    if (!exchange) throw new ProtocolError('The broker sent a response to no request');
    const { reserve, correlationId } = exchange;
    const release =
      reserve && size > UNBUDGETED_BYTES ? await this.#reserve(reserve, size) : nothingToRelease;
    try {
      const frame = await frames.read(size, replies);
      this.#closing.signal.throwIfAborted();
      if (size < 4 || frame.readInt32BE(0) !== correlationId) {
        throw new ProtocolError(`The broker's response does not carry correlation id ${correlationId}`);
      }
      this.#exchanges.shift();
      this.#startDeadline();
      exchange.resolve({ frame, release });
    } catch (error) {
      release();
      throw error;
    }
  }

  async #reserve(reserve: ReserveReply, bytes: number): Promise<() => void> {
    this.#cancelDeadline?.(); // Waiting for memory is not the broker's doing.
    let release: (() => void) | null = await reserve(bytes, this.#closing.signal);
    this.#startDeadline();
    return () => {
      release?.();
      release = null;
    };
  }
}
