import type { ClientTls, HostPort, RedisSettings } from '@hedgerow/config';
import type { Cancel, Logger } from '@hedgerow/runtime';
import { addressIn, explainFailure } from './redis-client.js';
import { RedisSession, type SessionOptions } from './redis-session.js';

/** Also while Redis is up: it keeps idle connections open, and finds an outage before a lookup does. */
const PROBE_INTERVAL_MS = 1000;

/** Knows whether Redis is usable. Only a background probe, never a lookup, finds out that it is back. */
export class RedisLink {
  #latest: RedisSession | undefined;
  #state: 'starting' | 'up' | 'down' | 'closed' = 'starting';
  #clusterNodes: HostPort[] = [];
  #attemptsSinceConnected = 0;
  #probing: Promise<void> | undefined;
  #cancelProbe: Cancel | undefined;

  constructor(
    private settings: RedisSettings,
    private readonly options: SessionOptions,
    private readonly logger: Logger,
  ) {}

  /** Absent while Redis should be skipped. */
  get session(): RedisSession | undefined {
    return this.#state === 'up' && this.#latest?.live ? this.#latest : undefined;
  }

  /** Connects if need be. Rejects with the cause of a failure. */
  probe(): Promise<void> {
    if (this.#state === 'closed') return Promise.reject(new Error('The shared cache is closed'));
    this.#cancelProbe?.();
    this.#probing ??= this.#probeOnce().finally(() => {
      this.#probing = undefined;
      if (this.#state === 'closed') return;
      this.#cancelProbe = this.options.clock.after(PROBE_INTERVAL_MS, () => this.probe().catch(() => {}));
    });
    return this.#probing;
  }

  useTls(tls: ClientTls | null): void {
    this.settings = { ...this.settings, tls };
  }

  close(): void {
    this.#state = 'closed';
    this.#cancelProbe?.();
    this.#latest?.end(new Error('the shared cache is closed'));
  }

  async #probeOnce(): Promise<void> {
    try {
      await (await this.#connected()).probe();
    } catch (error) {
      this.#latest?.end(error);
      this.#markDown(error);
      throw new Error(explainFailure(this.settings, error));
    }
    if (this.#state === 'up' || this.#state === 'closed') return;
    this.#state = 'up';
    this.logger.info({ address: new URL(this.settings.url).host }, 'Sharing hot blocks through Redis');
  }

  async #connected(): Promise<RedisSession> {
    if (this.#latest?.live) return this.#latest;
    const session = new RedisSession(this.settings, this.#nextSeed(), this.options);
    this.#latest = session;
    void session.ended.then((cause) => this.#markDown(cause));
    this.#clusterNodes = await session.connect();
    this.#attemptsSinceConnected = 0;
    return session;
  }

  /** The URL's node may be the one that is gone, so the others take turns with it. */
  #nextSeed(): HostPort {
    const turn = this.#attemptsSinceConnected++ % (this.#clusterNodes.length + 1);
    return this.#clusterNodes[turn - 1] ?? addressIn(this.settings);
  }

  #markDown(cause: unknown): void {
    if (this.#state === 'down' || this.#state === 'closed') return;
    this.#state = 'down';
    this.logger.warn(
      { reason: explainFailure(this.settings, cause) },
      'Skipping Redis until it answers again',
    );
  }
}
