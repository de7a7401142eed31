import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { Socket } from 'node:net';
import { LOOPBACK } from '../services/ports.js';
import { asWholeObject, damage } from './damage.js';
import { Delivery } from './delivery.js';
import { type Fault, type FaultRule, FaultScript, type StoreRequest } from './faults.js';
import { MemoryBucket } from './memory-bucket.js';
import { errorReply, NO_BYTES, type Origin, proxyTo, type Reply, rangeOf, readBody } from './origin.js';
import { drawTiming, type LatencyProfile, PROFILES, type ProfileName, seededRandom } from './profiles.js';

export type Counters = {
  /** Reads of objects; listings are not among them. */
  gets: number;
  puts: number;
  deletes: number;
  /** Of the bodies of `gets`. */
  bytesSent: number;
  /** Of the bodies of uploads. */
  bytesReceived: number;
  /** `gets` whose client left before the last byte. */
  aborted: number;
  faults: number;
  /** This and the next are levels, which a reset leaves alone. */
  getsInFlight: number;
  openSockets: number;
  peakGetsInFlight: number;
};

export type TlsIdentity = Readonly<{ cert: string; key: string }>;

export type LoggedRead = StoreRequest & {
  /** Since the counters were reset. */
  atMs: number;
  fault?: Fault['kind'];
  sentBytes: number;
  outcome: 'open' | 'complete' | 'aborted' | 'cut';
};

/** `refuse` resets every connection; `hang` accepts requests and never answers; 503 answers that. */
export type Outage = 'refuse' | 'hang' | 503;

const OUTAGE_FAULTS: Record<Outage, Fault> = {
  refuse: { kind: 'reset' },
  hang: { kind: 'stall' },
  503: { kind: 'status', status: 503 },
};
const MAX_LOGGED_READS = 200_000;
/** A listing on S3, Azure or GCS. */
const LISTING = /[?&](list-type=|comp=list)|\/b\/[^/]+\/o\/?(\?|$)/;
const ZEROED = {
  gets: 0,
  puts: 0,
  deletes: 0,
  bytesSent: 0,
  bytesReceived: 0,
  aborted: 0,
  faults: 0,
  peakGetsInFlight: 0,
};

export interface SlowStoreControls {
  /** Also restarts the profile's clock and the random sequence, from `seed` or the last one. */
  setProfile(profile: ProfileName | LatencyProfile, seed?: number): Promise<void>;
  inject(...rules: FaultRule[]): Promise<void>;
  clearFaults(): Promise<void>;
  /** Strikes requests of every method, until `endOutage`. */
  startOutage(outage?: Outage): Promise<void>;
  /** Also drops the connections that a `hang` is holding. */
  endOutage(): Promise<void>;
  counters(): Promise<Counters>;
  /** The first 200,000 reads since the counters were reset, in their order of arrival. */
  reads(): Promise<LoggedRead[]>;
  resetCounters(): Promise<void>;
  stop(): Promise<void>;
}

export class SlowStoreServer implements SlowStoreControls {
  private readonly origin: Origin;
  private readonly script = new FaultScript();
  private readonly sockets = new Set<Socket>();
  private server: Server | undefined;
  private profile: LatencyProfile = PROFILES.instant;
  private profileSetAtMs = 0;
  private seed = 1;
  private random = seededRandom(this.seed);
  private outage: Outage | undefined;
  private totals = { ...ZEROED };
  private getsInFlight = 0;
  private log: LoggedRead[] = [];
  private resetAtMs = performance.now();

  constructor(upstream: string | undefined) {
    this.origin = upstream ? proxyTo(upstream) : new MemoryBucket();
  }

  async listen(port: number, tls?: TlsIdentity): Promise<void> {
    const server: Server = tls ? createSecureServer(tls) : createServer();
    server.keepAliveTimeout = 0;
    server.on('request', (incoming, response) => {
      this.serve(incoming, response).catch(() => response.destroy());
    });
    server.on('connection', (socket) => {
      this.sockets.add(socket);
      socket.once('close', () => this.sockets.delete(socket));
    });
    this.server = server;
    await once(server.listen({ port, host: LOOPBACK, backlog: 4096 }), 'listening');
  }

  async setProfile(profile: ProfileName | LatencyProfile, seed: number = this.seed): Promise<void> {
    this.profile = typeof profile === 'string' ? PROFILES[profile] : profile;
    this.profileSetAtMs = performance.now();
    this.seed = seed;
    this.random = seededRandom(seed);
  }

  async inject(...rules: FaultRule[]): Promise<void> {
    for (const rule of rules) this.script.add(rule);
  }

  async clearFaults(): Promise<void> {
    this.script.clear();
  }

  async startOutage(outage: Outage = 'refuse'): Promise<void> {
    this.outage = outage;
    if (outage === 'refuse') this.dropConnections();
  }

  async endOutage(): Promise<void> {
    if (this.outage === 'hang') this.dropConnections();
    this.outage = undefined;
  }

  async counters(): Promise<Counters> {
    return { ...this.totals, getsInFlight: this.getsInFlight, openSockets: this.sockets.size };
  }

  async reads(): Promise<LoggedRead[]> {
    return this.log.map((read) => ({ ...read }));
  }

  async resetCounters(): Promise<void> {
    this.totals = { ...ZEROED };
    this.log = [];
    this.resetAtMs = performance.now();
  }

  async stop(): Promise<void> {
    const closed = this.server && once(this.server.close(), 'close');
    this.dropConnections();
    this.origin.close();
    await closed;
  }

  private dropConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url = '' } = incoming;
    const request = { method, path: decodeURIComponent(url.split('?')[0] ?? ''), range: rangeOf(incoming) };
    const isRead = method === 'GET' && !LISTING.test(url);
    const timing = drawTiming(this.profile, this.random, performance.now() - this.profileSetAtMs);
    const outage = this.outage ?? (timing.slowDown ? 503 : undefined);
    const fault = outage ? OUTAGE_FAULTS[outage] : this.script.pick(request, isRead, this.random);
    // A request stays with the counters that it began under, so that a reset starts clean.
    const { totals } = this;
    const delivery = new Delivery(response, timing, fault, (bytes) => {
      if (isRead) totals.bytesSent += bytes;
    });
    if (fault) totals.faults++;
    if (method === 'PUT') totals.puts++;
    if (method === 'DELETE') totals.deletes++;
    if (isRead) this.trackRead(request, fault, delivery, response);

    const body = method === 'GET' ? NO_BYTES : await readBody(incoming);
    totals.bytesReceived += body.length;
    // Nothing takes effect in an outage. A scripted reset or stall loses only the reply.
    const reply = outage ? errorReply(503) : await this.replyTo(incoming, body, fault);
    await delivery.send(reply, body.length);
  }

  private async replyTo(incoming: IncomingMessage, body: Buffer, fault: Fault | undefined): Promise<Reply> {
    if (fault?.kind === 'status') return errorReply(fault.status);
    if (fault?.kind !== 'whole-object') return damage(await this.origin.answer(incoming, body), fault);
    if (this.origin instanceof MemoryBucket) delete incoming.headers.range;
    return asWholeObject(await this.origin.answer(incoming, body));
  }

  private trackRead(
    request: StoreRequest,
    fault: Fault | undefined,
    delivery: Delivery,
    response: ServerResponse,
  ): void {
    const { totals } = this;
    const atMs = performance.now() - this.resetAtMs;
    const read: LoggedRead = { ...request, atMs, fault: fault?.kind, sentBytes: 0, outcome: 'open' };
    if (this.log.length < MAX_LOGGED_READS) this.log.push(read);
    totals.gets++;
    totals.peakGetsInFlight = Math.max(totals.peakGetsInFlight, ++this.getsInFlight);
    response.once('close', () => {
      this.getsInFlight--;
      read.sentBytes = delivery.sentBytes;
      if (delivery.cut) read.outcome = 'cut';
      else read.outcome = response.writableEnded ? 'complete' : 'aborted';
      if (read.outcome === 'aborted') totals.aborted++;
    });
  }
}
