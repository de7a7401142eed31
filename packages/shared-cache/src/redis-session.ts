import type { HostPort, RedisSettings } from '@hedgerow/config';
import { type Clock, DeadlineError, reasonOf } from '@hedgerow/runtime';
import { Cluster, type Redis } from 'ioredis';
import { type BlockLayout, type Chunk, layoutOf, sealedBytes } from './block-layout.js';
import { type Client, createCluster, createNode } from './redis-client.js';

/** Nothing waits on a connection attempt but start-up, so it gets longer than a command does. */
const CONNECT_TIMEOUT_MS = 3000;
const CLUSTER_SLOTS = 16_384;

/** KEYS: the lease, then the chunks. ARGV: token, lease time (0 takes none). */
const CLAIM = `
if redis.call('EXISTS', unpack(KEYS, 2)) == #KEYS - 1 then return 'stored' end
local holder = redis.pcall('GET', KEYS[1])
if type(holder) == 'string' and holder ~= ARGV[1] and redis.call('PTTL', KEYS[1]) >= 0 then return 'taken' end
if ARGV[2] ~= '0' then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 'ours'`;

/** KEYS: the lease. ARGV: token, channel. */
const RELEASE = `
if redis.pcall('GET', KEYS[1]) == ARGV[1] then redis.call('UNLINK', KEYS[1]) end
redis.pcall('PUBLISH', ARGV[2], KEYS[1])`;

export type Claim = 'stored' | 'taken' | 'ours';

export type SessionOptions = Readonly<{
  clock: Clock;
  /** Marks this reader's leases. */
  token: string;
  /** Where readers announce the end of a lease, by its key. */
  channel: string;
  onLeaseEnded: (leaseKey: string) => void;
}>;

/** Redis has reached `maxmemory` and evicts nothing. What it holds can still be read. */
export function isFull(error: unknown): boolean {
  return /\bOOM\b/.test(reasonOf(error));
}

export function isWrongType(error: unknown): boolean {
  return reasonOf(error).startsWith('WRONGTYPE');
}

/** A primary answers PING while it refuses keys, as for two seconds after a restart, and one key tries one slot. */
async function checkServesKeys(node: Redis): Promise<void> {
  const info = await node.cluster('INFO');
  if (info.includes('cluster_state:ok') && info.includes(`cluster_slots_assigned:${CLUSTER_SLOTS}`)) return;
  throw new Error(
    `${node.options.host}:${node.options.port} says that the cluster does not serve every slot`,
  );
}

/**
 * One set of connections, used until the first failure. A timeout alone would leave the command's buffers
 * queued on a frozen socket, so any failure ends the session and fails all that is in flight.
 */
export class RedisSession {
  /** Resolves with the failure that ended the session. */
  readonly ended: Promise<unknown>;
  readonly #ending = new AbortController();
  readonly #inFlight = new Set<(error: unknown) => void>();
  /** Leases never wait behind blocks. */
  readonly #small: Client;
  readonly #bulk: Client;
  #notices: Client | undefined;
  readonly #onError = (error: unknown): void => this.end(error);
  readonly #onClosed = (): void => this.end(new Error('a connection was closed'));

  constructor(
    private readonly settings: RedisSettings,
    private readonly seed: HostPort,
    private readonly options: SessionOptions,
  ) {
    const { signal } = this.#ending;
    this.ended = new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));
    const create = settings.cluster ? createCluster : createNode;
    this.#small = create(settings, seed, this.#onError);
    this.#bulk = create(settings, seed, this.#onError);
  }

  get live(): boolean {
    return !this.#ending.signal.aborted;
  }

  /** Resolves with the addresses of a cluster's nodes. */
  connect(): Promise<HostPort[]> {
    return this.#run(async () => {
      // A cluster relays messages to all its nodes, so any one will do.
      const notices = createNode(this.settings, this.seed, this.#onError);
      this.#notices = notices;
      notices.on('message', (_channel: string, leaseKey: string) => this.options.onLeaseEnded(leaseKey));
      const clients = [this.#small, this.#bulk, notices];
      await Promise.all(clients.map((client) => client.connect()));
      await this.#checkEveryNode();
      // A cluster client forgets a node that it has lost, and would then look healthy.
      for (const client of clients) client.on('end', this.#onClosed).on('-node', this.#onClosed);
      // A user with no right to the channel still works: its waiters poll.
      await notices.subscribe(this.options.channel).catch(() => {});
      const nodes = this.#small instanceof Cluster ? this.#small.nodes() : [];
      return nodes.map(({ options }) => ({ host: String(options.host), port: Number(options.port) }));
    }, CONNECT_TIMEOUT_MS);
  }

  /** Uses every command that lookups need, so that a replica or a missing permission does not pass. */
  async probe(): Promise<void> {
    const { keyPrefix, cluster } = this.settings;
    const layout = layoutOf(keyPrefix, 'probe', {
      objectKey: this.options.token,
      range: { start: 0, end: 1 },
    });
    await this.#run(() => this.#checkEveryNode());
    // A cluster node answers for its own keys only, but always refuses two from different slots.
    if (!cluster) await this.#run(() => this.#small.exists(`${keyPrefix}:a`, `${keyPrefix}:b`));
    await this.claim(layout, 1000).catch((error: unknown) => {
      if (!isFull(error)) throw error;
    });
    await Promise.all([
      this.release(layout),
      this.remove(layout),
      ...layout.chunks.map((chunk) => this.get(chunk)),
    ]);
  }

  claim({ leaseKey, chunks }: BlockLayout, leaseMs: number): Promise<Claim> {
    const keys = [leaseKey, ...chunks.map((chunk) => chunk.key)];
    const { token } = this.options;
    return this.#run(() => this.#small.eval(CLAIM, keys.length, ...keys, token, leaseMs) as Promise<Claim>);
  }

  /** Ends the lease if it is ours, and wakes those who wait for the block. */
  release({ leaseKey }: BlockLayout): Promise<unknown> {
    return this.#run(() => this.#small.eval(RELEASE, 1, leaseKey, this.options.token, this.options.channel));
  }

  /** Takes at most one byte more than the chunk should have, whatever the key holds. Empty when it is absent. */
  get(chunk: Chunk): Promise<Buffer> {
    return this.#run(() => this.#bulk.getrangeBuffer(chunk.key, 0, sealedBytes(chunk)));
  }

  set(chunk: Chunk, value: Buffer): Promise<unknown> {
    return this.#run(() => this.#bulk.set(chunk.key, value, 'PX', this.settings.ttlMs));
  }

  /** On the bulk connection, so that it follows any chunk already sent and precedes any later read. */
  remove({ chunks }: BlockLayout): Promise<unknown> {
    return this.#run(() => this.#bulk.unlink(chunks.map((chunk) => chunk.key)));
  }

  end(cause: unknown): void {
    if (!this.live) return;
    this.#ending.abort(cause);
    for (const fail of this.#inFlight) fail(cause);
    for (const client of [this.#small, this.#bulk, this.#notices]) {
      if (client?.status !== 'end') client?.disconnect();
    }
  }

  #checkEveryNode(): Promise<unknown> {
    const checks = [this.#small, this.#bulk].flatMap<Promise<unknown>>((client) =>
      client instanceof Cluster ? client.nodes('master').map(checkServesKeys) : client.ping(),
    );
    return Promise.all(checks);
  }

  #run<T>(command: () => Promise<T>, timeoutMs: number = this.settings.timeoutMs): Promise<T> {
    const { clock } = this.options;
    return new Promise((resolve, reject) => {
      this.#ending.signal.throwIfAborted();
      const reply = command();
      // After a pause of our own, timers run before sockets are read. Let a reply that has come be seen first.
      let cancel = clock.after(timeoutMs, () => {
        cancel = clock.after(10, () => this.end(new DeadlineError('a command', timeoutMs)));
      });
      const settle = (): void => {
        cancel();
        this.#inFlight.delete(fail);
      };
      const fail = (error: unknown): void => {
        settle();
        reject(error);
        if (!isFull(error) && !isWrongType(error)) this.end(error);
      };
      this.#inFlight.add(fail);
      reply.then((result) => {
        settle();
        resolve(result);
      }, fail);
    });
  }
}
