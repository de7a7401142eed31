import type { Socket } from 'node:net';
import { apiName, FrameReader, UNBUDGETED_BYTES } from '@hedgerow/protocol';
import { freeBytes } from '@hedgerow/runtime';
import { HangUp } from './hang-up.js';
import { ROUTES, type Route } from './routes.js';
import type { SharedContext } from './shared-context.js';

export type RequestFrame = Readonly<{ frame: Buffer; route: Route | null; release: () => void }>;

type Expectation = Readonly<{ bareToken: boolean; loggedIn: boolean }>;

const PROGRESS_BYTES = 512 * 1024;
/** API key, version, correlation id and the length of the client id. */
const SHORTEST_REQUEST_BYTES = 10;
const TLS_HANDSHAKE_PREFIX = 0x1603;

/** Reads a client's frames, refusing a bad one before it has cost any memory. */
export class RequestReader {
  readonly #frames: FrameReader;
  /** When the frame now arriving began. */
  readingSince: number | null = null;
  #step: { stalledMs: number; readonly bytesRead: number } | null = null;

  constructor(
    private readonly socket: Socket,
    private readonly server: SharedContext,
    private readonly gone: AbortSignal,
    /** Settles once a request could be taken. A broker may hold an earlier one for hours. */
    private readonly turnOf: (route: Route | null) => Promise<void> | undefined,
  ) {
    this.#frames = new FrameReader(socket);
  }

  /** `null` once the client has closed. `route` is `null` for a bare SASL token. */
  async next({ bareToken, loggedIn }: Expectation): Promise<RequestFrame | null> {
    const { clock } = this.server;
    const size = await this.#frames.nextSize();
    if (size === null) return null;
    this.#checkSize(size, loggedIn && !bareToken);
    this.readingSince = clock.now();
    if (!bareToken && size < SHORTEST_REQUEST_BYTES)
      throw new HangUp('malformed', `A frame of ${size} bytes can't be a request`);
    const route = bareToken ? null : routeFor(await this.#frames.peekInt32());
    let release: (() => void) | null = null;
    try {
      const reserved = size > UNBUDGETED_BYTES ? await this.#reserve(size, route) : this.#charge(size);
      release = reserved;
      const frame = await this.#frames.read(size);
      const free = (): void => {
        if (size > UNBUDGETED_BYTES) freeBytes(frame);
        reserved();
      };
      return { frame, route, release: free };
    } catch (error) {
      release?.();
      throw error;
    } finally {
      this.readingSince = null;
      this.#step = null;
    }
  }

  /** Adds `elapsedMs` to the time that a frame which holds memory has gone without real progress, and gives that time. */
  stalledMs(elapsedMs: number): number {
    if (!this.#step) return 0;
    const { bytesRead } = this.socket;
    if (bytesRead - this.#step.bytesRead >= PROGRESS_BYTES) this.#step = { stalledMs: 0, bytesRead };
    else this.#step.stalledMs += elapsedMs;
    return this.#step.stalledMs;
  }

  #charge(size: number): () => void {
    const { memory } = this.server;
    memory.charge(size);
    return () => memory.refund(size);
  }

  async #reserve(size: number, route: Route | null): Promise<() => void> {
    const { clock, frameRoom } = this.server;
    this.readingSince = null; // Waiting for memory is not the client's doing.
    await this.turnOf(route);
    const release = await frameRoom.reserve(size, this.gone);
    this.readingSince = clock.now();
    this.#step = { stalledMs: 0, bytesRead: this.socket.bytesRead };
    return release;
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
}

/** A request starts with two bytes each of API key and version. */
function routeFor(start: number): Route {
  const apiKey = start >> 16;
  const version = (start << 16) >> 16;
  const route = ROUTES.get(apiKey);
  if (!route || version < route.minVersion || version > route.maxVersion) {
    throw new HangUp('malformed', `${apiName(apiKey)} version ${version} is not offered`);
  }
  return route;
}
