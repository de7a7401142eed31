import { randomUUID } from 'node:crypto';
import type { ClientTls, RedisSettings } from '@hedgerow/config';
import type { BlockId, SharedTier } from '@hedgerow/fetch-planner';
import {
  createInstruments,
  type Instruments,
  noTelemetry,
  sharedCacheInstruments,
  type Telemetry,
} from '@hedgerow/metrics';
import { type Clock, type Logger, type MemoryBudget, sleep } from '@hedgerow/runtime';
import { type BlockLayout, digestOf, freeUnsealed, layoutOf } from './block-layout.js';
import { BlockTransfers } from './block-transfers.js';
import { LeaseWaiters } from './lease-waiters.js';
import { RedisLink } from './redis-link.js';
import { type Claim, isFull, type RedisSession } from './redis-session.js';

/** No lookup takes longer, whatever Redis and the leaseholder do. */
const MAX_LOOKUP_MS = 950;
const MIN_LEASE_MS = 100;
/** Waiters are told when a lease ends. They also ask this often, in case it expired or the notice was lost. */
const POLL_MS = 20;
/** How long a full Redis is offered nothing. */
const FULL_PAUSE_MS = 1000;
/** A full Redis takes a few blocks whenever others expire. That is not yet worth a log line. */
const FULL_FORGOTTEN_MS = 60_000;

export type SharedCacheOptions = Readonly<{
  /** The store's identity. Readers share blocks only within a namespace. */
  namespace: string;
  clock: Clock;
  logger: Logger;
  memory: MemoryBudget;
  telemetry?: Telemetry;
}>;

export interface SharedCache extends SharedTier {
  /** Tries every command that the tier needs. Rejects with the cause of a failure. */
  ping(): Promise<void>;
  /** For connections from now on. */
  useTls(tls: ClientTls | null): void;
  close(): void;
}

type Lookup = Readonly<{
  outcome:
    | 'hit'
    | 'waited_hit'
    | 'miss'
    | 'wait_expired'
    | 'damaged'
    | 'no_room'
    | 'unavailable'
    | 'cancelled';
  parts?: readonly Uint8Array[];
}>;

/** Resolves after the first attempt to connect, whether or not it succeeds. */
export async function openSharedCache(
  settings: RedisSettings,
  options: SharedCacheOptions,
): Promise<SharedCache> {
  const cache = new RedisCache(settings, options);
  await cache.ping().catch(() => {}); // The link has logged it, and keeps trying.
  return cache;
}

class RedisCache implements SharedCache {
  readonly #link: RedisLink;
  readonly #metrics: Instruments<typeof sharedCacheInstruments>;
  readonly #transfers: BlockTransfers;
  readonly #waiters = new LeaseWaiters();
  #lastFullAtMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly settings: RedisSettings,
    private readonly options: SharedCacheOptions,
  ) {
    const { namespace, clock, logger, memory, telemetry = noTelemetry } = options;
    this.#metrics = createInstruments(telemetry.meter, sharedCacheInstruments);
    const channel = `${settings.keyPrefix}:${digestOf(namespace)}`;
    const onLeaseEnded = (leaseKey: string): void => this.#waiters.wake(leaseKey);
    this.#link = new RedisLink(settings, { clock, token: randomUUID(), channel, onLeaseEnded }, logger);
    this.#transfers = new BlockTransfers(settings.maxBytesInFlight, memory);
    this.#metrics.available.addCallback((result) => result.observe(this.#link.session ? 1 : 0));
    this.#metrics.bytesInFlight.addCallback((result) => result.observe(this.#transfers.bytesInFlight));
  }

  async lookup(
    block: BlockId,
    patienceMs: number,
    signal: AbortSignal,
  ): Promise<readonly Uint8Array[] | null> {
    const { clock } = this.options;
    const startedAtMs = clock.now();
    const layout = this.#layoutOf(block);
    const { outcome, parts } = await this.#findInTime(layout, Math.min(patienceMs, MAX_LOOKUP_MS), signal);
    this.#metrics.lookups.add(1, { outcome });
    this.#metrics.lookupDuration.record((clock.now() - startedAtMs) / 1000, { outcome });
    if (parts) this.#metrics.bytes.add(layout.bytes, { direction: 'read' });
    return parts ?? null;
  }

  free(parts: readonly Uint8Array[]): void {
    for (const part of parts) freeUnsealed(part);
  }

  publish(block: BlockId, bytes: Uint8Array): void {
    const layout = this.#layoutOf(block);
    void this.#store(layout, bytes).then((outcome) => {
      this.#metrics.publishes.add(1, { outcome });
      if (outcome === 'stored') this.#metrics.bytes.add(layout.bytes, { direction: 'written' });
      this.#release(layout);
    });
  }

  abandon(block: BlockId): void {
    this.#release(this.#layoutOf(block));
  }

  discard(block: BlockId): void {
    const { session } = this.#link;
    const layout = this.#layoutOf(block);
    if (session && this.#transfers.canEverMove(layout))
      this.#transfers.remove(session, layout).catch(() => {});
  }

  ping(): Promise<void> {
    return this.#link.probe();
  }

  useTls(tls: ClientTls | null): void {
    this.#link.useTls(tls);
  }

  close(): void {
    this.#link.close();
  }

  /** The caller leaves at its abort or at the deadline. Commands already sent finish behind it. */
  async #findInTime(layout: BlockLayout, patienceMs: number, signal: AbortSignal): Promise<Lookup> {
    const { session } = this.#link;
    if (signal.aborted) return { outcome: 'cancelled' };
    if (!session) return { outcome: 'unavailable' };
    if (!this.#transfers.canEverMove(layout)) return { outcome: 'no_room' };
    return new Promise((resolve) => {
      const left = new AbortController();
      const finish = (lookup: Lookup): void => {
        cancelDeadline();
        signal.removeEventListener('abort', cancel);
        left.abort(lookup.outcome);
        resolve(lookup);
      };
      const cancel = (): void => finish({ outcome: 'cancelled' });
      const cancelDeadline = this.options.clock.after(MAX_LOOKUP_MS, () =>
        finish({ outcome: 'wait_expired' }),
      );
      signal.addEventListener('abort', cancel);
      this.#find(session, layout, patienceMs, left.signal).then(finish, (error: unknown) =>
        finish({ outcome: this.#noteFailure(error) === 'full' ? 'miss' : 'unavailable' }),
      );
    });
  }

  async #find(
    session: RedisSession,
    layout: BlockLayout,
    patienceMs: number,
    signal: AbortSignal,
  ): Promise<Lookup> {
    const { clock } = this.options;
    const giveUpAtMs = clock.now() + patienceMs;
    // Nobody should wait for a block that Redis will refuse.
    const leaseMs = this.#recentlyFull() ? 0 : Math.max(MIN_LEASE_MS, Math.ceil(2 * patienceMs));
    for (let waited = false; ; waited = true) {
      const claim = await this.#claimOrWait(session, layout, leaseMs, giveUpAtMs);
      signal.throwIfAborted();
      if (claim === 'ours') return { outcome: 'miss' };
      if (claim === 'stored') {
        const parts = await this.#transfers.read(session, layout, signal);
        if (typeof parts !== 'string') return { outcome: waited ? 'waited_hit' : 'hit', parts };
        if (parts === 'damaged') {
          await this.#transfers.remove(session, layout);
          signal.throwIfAborted();
          await session.claim(layout, leaseMs);
        }
        return { outcome: parts };
      }
      if (clock.now() >= giveUpAtMs) return { outcome: 'wait_expired' };
    }
  }

  /** When another reader has the lease, resolves once it is worth asking again. */
  async #claimOrWait(
    session: RedisSession,
    layout: BlockLayout,
    leaseMs: number,
    untilMs: number,
  ): Promise<Claim> {
    const { clock } = this.options;
    // Listen first: the notice comes on another connection, and may overtake the reply.
    const notice = new AbortController();
    const stopListening = this.#waiters.add(layout.leaseKey, () => notice.abort('ended'));
    try {
      const claim = await session.claim(layout, leaseMs);
      if (claim === 'taken') {
        await sleep(clock, Math.min(POLL_MS, untilMs - clock.now()), notice.signal).catch(() => {});
      }
      return claim;
    } finally {
      stopListening();
    }
  }

  async #store(layout: BlockLayout, bytes: Uint8Array): Promise<string> {
    const { session } = this.#link;
    if (!session) return 'unavailable';
    if (this.#recentlyFull()) return 'full';
    if (bytes.length !== layout.bytes) return 'discarded';
    return this.#transfers.write(session, layout, bytes).catch((error: unknown) => this.#noteFailure(error));
  }

  #release(layout: BlockLayout): void {
    this.#link.session?.release(layout).catch(() => {}); // It expires anyway.
  }

  /** The link logs outages. A full Redis is not one, since it still serves hits. */
  #noteFailure(error: unknown): 'full' | 'unavailable' {
    if (!isFull(error)) return 'unavailable';
    const now = this.options.clock.now();
    if (now - this.#lastFullAtMs > FULL_FORGOTTEN_MS) {
      this.options.logger.warn(
        {},
        'Redis is full and refuses new blocks: set its maxmemory-policy to volatile-ttl',
      );
    }
    this.#lastFullAtMs = now;
    return 'full';
  }

  #recentlyFull(): boolean {
    return this.options.clock.now() - this.#lastFullAtMs < FULL_PAUSE_MS;
  }

  #layoutOf(block: BlockId): BlockLayout {
    return layoutOf(this.settings.keyPrefix, this.options.namespace, block);
  }
}
