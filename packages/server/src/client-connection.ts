import type { Socket } from 'node:net';
import {
  apiName,
  KafkaConnection,
  ProtocolError,
  readRequestHeader,
  UNBUDGETED_BYTES,
} from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import { Authorizer } from './authorizer.js';
import { brokerPort } from './broker-port.js';
import type { Client } from './context.js';
import { ClientSession } from './fetch/client-session.js';
import { Pace } from './fetch/pace.js';
import { HangUp } from './hang-up.js';
import { ReplyQueue } from './reply-queue.js';
import { type RequestFrame, RequestReader } from './request-reader.js';
import type { Route } from './routes.js';
import { SaslRelay } from './sasl-relay.js';
import type { SharedContext } from './shared-context.js';
import { Upstream } from './upstream.js';

export type ConnectionOptions = Readonly<{
  server: SharedContext;
  /** Opens a socket to the broker that the client's port stands for. */
  dial: () => Promise<Socket>;
  accountFor: Client['accountFor'];
  brokerUsesSasl: boolean;
  /** Runs before the first request that follows a login is taken. */
  afterLogin?: (upstream: Upstream) => Promise<void>;
  /** Throttled, since every client reconnects without end while its broker is down. */
  reportUnreachable: (fields: Record<string, unknown>) => void;
}>;

/** Java's producer keeps five requests in flight. */
const MAX_PIPELINED = 32;
/** How long a stalled socket may hold memory that others are waiting for. */
const STALL_UNDER_PRESSURE_MS = { response: 3000, frame: 10_000 };
/** If deadlines are checked later than this, the process was held up, and could not have read a socket either. */
const LONGEST_CHECK_INTERVAL_MS = 1000;
/** Closing a socket with unread input resets it, which can destroy a response that the client has yet to read. */
const GOODBYE_MS = 1000;
const GONE = new Error('The connection is closing');

/** One client's socket: takes its requests in order, and hangs up when it or its broker misbehaves. */
export class ClientConnection {
  readonly #peer: string;
  readonly #stop = new AbortController();
  readonly #requests: RequestReader;
  readonly #replies: ReplyQueue;
  #client: Client | null = null;
  #activeAt: number;
  #checkedAt: number;
  #takingAlone = false;
  /** `finishing` answers what has been asked. `cut` answers nothing more. */
  #state: 'open' | 'finishing' | 'cut' = 'open';

  constructor(
    private readonly socket: Socket,
    private readonly options: ConnectionOptions,
  ) {
    const { server } = options;
    this.#peer = `${socket.remoteAddress}:${socket.remotePort}`;
    this.#activeAt = this.#checkedAt = server.clock.now();
    this.#requests = new RequestReader(socket, server, this.#stop.signal, (route) => this.#turnOf(route));
    this.#replies = new ReplyQueue(socket, server.clock, (error) => this.#hangUp(error));
    this.#stop.signal.addEventListener('abort', () => this.#client?.session.stop());
    socket.setNoDelay(true).once('close', () => {
      this.#stop.abort(GONE);
      this.#client?.session.close();
      // Or the broker's long poll would keep its socket long after the client has gone.
      if (this.#takingAlone) void this.#client?.upstream.connection.end();
    });
  }

  /** Resolves once the connection has closed and all that it held is free. */
  async serve(): Promise<void> {
    try {
      while (this.#isOpen && (await this.#takeNext()));
    } catch (error) {
      // A request that was cut short by `finish` must not cost the earlier ones their replies.
      if (this.#state !== 'finishing') this.#hangUp(error);
    }
    if (this.#state !== 'finishing') this.#client?.session.close();
    // Not `destroy`: the last frames of a producer with acks=0 may still be on their way to the broker.
    if (this.#state !== 'finishing') await this.#client?.upstream.connection.end();
    await this.#replies.drained;
    if (this.#state === 'finishing') await this.#sayGoodbye();
    this.socket.destroy();
    this.#client?.session.close();
    await this.#client?.upstream.connection.end();
  }

  /** Answers what has been asked, ending long polls early, and then closes. */
  finish(): void {
    if (this.#isOpen) this.#state = 'finishing';
    this.#stop.abort(GONE);
    void this.#replies.drained.then(() => this.#sayGoodbye());
  }

  destroy(): void {
    this.#state = 'cut';
    this.socket.destroy();
    this.#client?.upstream.connection.destroy();
  }

  /** Hangs up on a client that is idle, trickles a frame, or has stopped reading. */
  enforceDeadlines(now: number): void {
    const { limits, memory, frameRoom, replyRoom } = this.options.server;
    const { readingSince } = this.#requests;
    const { writingSince, length: unanswered } = this.#replies;
    const patienceMs = (what: 'response' | 'frame', waiters: number): number =>
      waiters > 0 ? Math.min(STALL_UNDER_PRESSURE_MS[what], limits.socketStallMs) : limits.socketStallMs;
    const frameStalledMs = this.#requests.stalledMs(
      Math.min(now - this.#checkedAt, LONGEST_CHECK_INTERVAL_MS),
    );
    this.#checkedAt = now;
    if (unanswered > 0) this.#activeAt = now;
    if (
      writingSince !== null &&
      now - writingSince >= patienceMs('response', memory.waiting + replyRoom.waiting)
    ) {
      this.#hangUp(new HangUp('stalled', 'The client stopped reading its response (reader.socket.stall.ms)'));
    } else if (
      now - (readingSince ?? now) >= limits.socketStallMs ||
      frameStalledMs >= patienceMs('frame', memory.waiting + frameRoom.waiting)
    ) {
      this.#hangUp(
        new HangUp('stalled', 'The client took too long to send a frame (reader.socket.stall.ms)'),
      );
    } else if (now - this.#activeAt >= limits.maxIdleMs) {
      this.#hangUp(new HangUp('idle', 'The client was idle (reader.connections.max.idle.ms)'));
    }
  }

  get #isOpen(): boolean {
    return this.#state === 'open';
  }

  /** Says whether there was one. Apart from the loop, which would keep the last request while the client idles. */
  async #takeNext(): Promise<boolean> {
    const sasl = this.#client?.sasl;
    const request = await this.#requests.next({
      bareToken: sasl?.expectsBareToken ?? false,
      loggedIn: !this.options.brokerUsesSasl || (sasl?.loggedIn ?? false),
    });
    if (!request) return false;
    try {
      if (this.#isOpen) await this.#take(request);
    } finally {
      request.release();
    }
    this.#activeAt = this.options.server.clock.now();
    return true;
  }

  #turnOf(route: Route | null): Promise<void> | undefined {
    this.#takingAlone = route?.exclusive ?? true;
    const mustWait = this.#takingAlone ? !this.#stop.signal.aborted : this.#replies.length >= MAX_PIPELINED;
    return mustWait ? this.#replies.drained : undefined;
  }

  async #take({ frame, route }: RequestFrame): Promise<void> {
    const header = route && readRequestHeader(frame);
    this.#client ??= await this.#connect();
    const client = this.#client;
    const alone = route?.exclusive ?? true;
    await this.#turnOf(route);
    if (!this.#isOpen || (alone && this.#stop.signal.aborted)) return;

    const hadLoggedIn = client.sasl.isComplete;
    if (route && header) {
      client.server.instruments.requests.add(1, { api: apiName(header.apiKey) });
      client.upstream.clientId = header.clientId;
      this.#replies.push(route.handle(client, header, frame));
    } else {
      this.#replies.push(client.sasl.bareToken(frame));
    }
    if (alone) await this.#replies.drained;
    else if (frame.length > UNBUDGETED_BYTES) await client.upstream.flushed();
    if (!hadLoggedIn && client.sasl.isComplete) await this.options.afterLogin?.(client.upstream);
    this.#takingAlone = false;
  }

  /** Not until the first sound request, so that health checks and garbage never reach the broker. */
  async #connect(): Promise<Client> {
    const { server, dial, accountFor } = this.options;
    const { clock, memory, catalog, replyRoom } = server;
    const socket = await dial().catch((error: unknown) => {
      throw new HangUp('broker', reasonOf(error));
    });
    const connection = new KafkaConnection(socket, { clock });
    // After the replies that have come: a refused login is answered, and then closed.
    void connection.closed.then(async (error) => {
      this.#stop.abort(GONE);
      await this.#replies.drained;
      this.#hangUp(new HangUp('broker', reasonOf(error)));
    });
    const upstream = new Upstream(connection, clock, server.limits.socketStallMs, replyRoom.reserve);
    const authorizer = new Authorizer(upstream, server);
    const sasl = new SaslRelay(upstream, authorizer, clock);
    const port = brokerPort(upstream, authorizer, catalog);
    const [session, pace] = [new ClientSession(server, port), new Pace(memory)];
    return { server, upstream, authorizer, sasl, port, session, pace, accountFor, stop: this.#stop.signal };
  }

  /** Ends our side, and discards what the client still sends until it ends its own. */
  async #sayGoodbye(): Promise<void> {
    const { socket } = this;
    if (socket.destroyed) return;
    const cancel = this.options.server.clock.after(GOODBYE_MS, () => socket.destroy());
    socket.removeAllListeners('data').resume().end();
    await new Promise((resolve) => socket.once('close', resolve));
    cancel();
  }

  #hangUp(error: unknown): void {
    const malformed = error instanceof ProtocolError;
    const clientLeft = this.socket.destroyed || this.socket.readableEnded;
    this.socket.destroy();
    // What else fails after a client has left is no news, unless it left in the middle of a frame.
    if (!this.#isOpen || (clientLeft && !malformed)) return;
    const { logger, instruments } = this.options.server;
    const cause = error instanceof HangUp ? error.why : malformed ? 'malformed' : 'internal';
    const stack = cause === 'internal' && error instanceof Error ? error.stack : undefined;
    const level = cause === 'internal' ? 'error' : cause === 'idle' ? 'debug' : 'warn';
    instruments.dropped.add(1, { cause });
    const fields = { client: this.#peer, cause, reason: reasonOf(error), stack };
    if (cause === 'broker' && !this.#client) this.options.reportUnreachable(fields);
    else logger[level](fields, 'Closed a client connection');
    this.destroy();
  }
}
