import {
  type Api,
  type DecodeOptions,
  decodeResponse,
  encodeRequest,
  type KafkaConnection,
  type RawReply,
  type Reply,
  type RequestInputOf,
  type ReserveReply,
  type ResponseOf,
  TooManyElements,
  withLengthPrefix,
} from '@hedgerow/protocol';
import { type Clock, DeadlineError, freeBytes, reasonOf } from '@hedgerow/runtime';
import { HangUp } from './hang-up.js';

/** For the requests that the reader makes up itself. Clients give the request that caused them 30 s. */
export const OWN_REQUEST_TIMEOUT_MS = 20_000;

const NOTHING = [Buffer.alloc(0)];
const ignore = (): void => {};

function brokerFailure(error: unknown): never {
  throw new HangUp('broker', reasonOf(error));
}

/** A client's own connection to its broker. Any failure ends the client's connection too. */
export class Upstream {
  /** The client's own id, so that the broker's quotas and logs see it on the requests that we rebuild. */
  clientId: string | null = null;
  #correlationId = 0;
  #lastOwnRequest: Promise<unknown> | null = null;

  constructor(
    readonly connection: KafkaConnection,
    private readonly clock: Clock,
    private readonly stallMs: number,
    /** For large replies, unless a call says otherwise. */
    private readonly reserve: ReserveReply,
  ) {}

  forward(frame: Buffer, timeoutMs: number, reserve: ReserveReply = this.reserve): Promise<RawReply> {
    return this.#exchange(withLengthPrefix(frame), timeoutMs, reserve);
  }

  /** For a frame that gets no reply. */
  send(frame: Buffer): Promise<void> {
    return this.#write(withLengthPrefix(frame));
  }

  /** Rejects with the reason once the broker has hung up, as it does on a client whose login has lapsed. */
  async failure(): Promise<never> {
    return brokerFailure(await this.connection.closed);
  }

  /** Resolves once our own requests, and those that follow from their answers, have been answered. */
  async settled(): Promise<void> {
    for (let last = this.#lastOwnRequest; last; last = this.#lastOwnRequest) {
      this.#lastOwnRequest = null;
      await last;
      await new Promise((resolve) => setImmediate(resolve));
    }
  }

  /** Resolves once all that was sent has left the process. */
  flushed(): Promise<void> {
    return this.#write(NOTHING);
  }

  request<A extends Api>(
    api: A,
    apiVersion: number,
    body: RequestInputOf<A>,
    timeoutMs: number = OWN_REQUEST_TIMEOUT_MS,
    reserve: ReserveReply | null = this.reserve,
  ): Promise<Reply<ResponseOf<A>>> {
    this.#correlationId = (this.#correlationId + 1) & 0x7fffffff;
    const header = { apiVersion, correlationId: this.#correlationId, clientId: this.clientId };
    const exchange = this.#exchange(encodeRequest(api, header, body), timeoutMs, reserve);
    this.#lastOwnRequest = exchange.then(ignore, ignore); // Not the reply itself, which it would keep in memory.
    return exchange.then((reply) => ({
      frame: reply.frame,
      release: reply.release,
      body: decodeReply(api, apiVersion, reply),
    }));
  }

  /** For a response with no byte fields, whose frame can go at once. It never waits for memory. */
  async ask<A extends Api>(api: A, apiVersion: number, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    const reply = await this.request(api, apiVersion, body, OWN_REQUEST_TIMEOUT_MS, null);
    reply.release();
    return reply.body;
  }

  /** A broker that has stopped reading must not keep a frame's memory. */
  #write(slices: readonly Buffer[]): Promise<void> {
    const cancel = this.clock.after(this.stallMs, () =>
      this.connection.destroy(new DeadlineError('A write to the broker', this.stallMs)),
    );
    return this.connection.send(slices).catch(brokerFailure).finally(cancel);
  }

  #exchange(slices: readonly Buffer[], timeoutMs: number, reserve: ReserveReply | null): Promise<RawReply> {
    return this.connection.forward(slices, timeoutMs, reserve).then(freedOnRelease, brokerFailure);
  }
}

function freedOnRelease({ frame, release }: RawReply): RawReply {
  const free = (): void => {
    freeBytes(frame);
    release();
  };
  return { frame, release: free };
}

export function decodeReply<A extends Api>(
  api: A,
  apiVersion: number,
  reply: RawReply,
  options?: DecodeOptions,
): ResponseOf<A> {
  return openReply(api, reply, (frame) => decodeResponse(api, apiVersion, frame, options));
}

/** A reply that can't be opened is released, and ends the connection. */
export function openReply<T>({ name }: Api, reply: RawReply, open: (frame: Buffer) => T): T {
  try {
    return open(reply.frame);
  } catch (error) {
    reply.release();
    throw error instanceof TooManyElements
      ? new HangUp('limit', `The ${name} response is too large to rewrite: ${reasonOf(error)}`)
      : new HangUp('broker', `The broker's ${name} response is malformed: ${reasonOf(error)}`);
  }
}
