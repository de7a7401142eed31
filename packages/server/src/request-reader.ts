import type { Socket } from 'node:net';
import { apiName, FrameReader } from '@hedgerow/protocol';
import type { ServerContext } from './context.js';
import { HangUp } from './hang-up.js';
import { ROUTES, type Route } from './routes.js';

export type RequestFrame = Readonly<{ frame: Buffer; route: Route | null; release: (() => void) | null }>;

export type Expectation = Readonly<{ bareToken: boolean; loggedIn: boolean }>;

/** Smaller frames cost no more than the socket's own buffer. */
const UNBUDGETED_BYTES = 64 * 1024;
/** API key, version, correlation id and the length of the client id. */
const SHORTEST_REQUEST_BYTES = 10;
const TLS_HANDSHAKE_PREFIX = 0x1603;

/** Reads a client's frames, refusing a bad one before it has cost any memory. */
export class RequestReader {
  readonly #frames: FrameReader;
  /** When the frame now arriving began. */
  readingSince: number | null = null;
  holdsMemory = false;

  constructor(
    socket: Socket,
    private readonly server: ServerContext,
    private readonly gone: AbortSignal,
  ) {
    this.#frames = new FrameReader(socket);
  }

  /** `null` once the client has closed. `route` is `null` for a bare SASL token. */
  async next({ bareToken, loggedIn }: Expectation): Promise<RequestFrame | null> {
    const { clock, memory } = this.server;
    const size = await this.#frames.nextSize();
    if (size === null) return null;
    this.#checkSize(size, loggedIn && !bareToken);
    this.readingSince = clock.now();
    const route = bareToken ? null : await this.#route(size);
    let release: (() => void) | null = null;
    try {
      if (size > UNBUDGETED_BYTES) {
        this.readingSince = null; // Waiting for memory is not the client's doing.
        if (!memory.tryReserve(size)) await memory.reserve(size, this.gone);
        release = () => memory.release(size);
        this.holdsMemory = true;
        this.readingSince = clock.now();
      }
      return { frame: await this.#frames.read(size), route, release };
    } catch (error) {
      release?.();
      throw error;
    } finally {
      this.readingSince = null;
      this.holdsMemory = false;
    }
  }

  #checkSize(size: number, loggedIn: boolean): void {
    const { maxRequestBytes, maxUnauthenticatedBytes } = this.server.limits;
    if (size >>> 16 === TLS_HANDSHAKE_PREFIX) {
      throw new HangUp('malformed', 'The client speaks TLS, but reader.listeners does not');
    }
    const [limit, key] = loggedIn
      ? [maxRequestBytes, 'reader.socket.request.max.bytes']
      : [maxUnauthenticatedBytes, 'reader.socket.unauthenticated.max.bytes'];
    if (size > limit) throw new HangUp('limit', `A frame claims ${size} bytes; ${key} is ${limit}`);
  }

  async #route(size: number): Promise<Route> {
    if (size < SHORTEST_REQUEST_BYTES)
      throw new HangUp('malformed', `A frame of ${size} bytes can't be a request`);
    const start = await this.#frames.peek(4);
    const apiKey = start.readInt16BE(0);
    const version = start.readInt16BE(2);
    const route = ROUTES.get(apiKey);
    if (!route || version < route.minVersion || version > route.maxVersion) {
      throw new HangUp('malformed', `${apiName(apiKey)} version ${version} is not offered`);
    }
    return route;
  }
}
