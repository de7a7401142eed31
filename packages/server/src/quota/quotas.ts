import type { QuotaSettings } from '@hedgerow/config';
import { createInstruments, quotaInstruments, type Telemetry } from '@hedgerow/metrics';
import { type Clock, type Logger, reasonOf } from '@hedgerow/runtime';
import { type Account, UNMETERED } from './account.js';
import type { Quota, QuotaTable } from './quota-table.js';
import { RateMeter } from './rate-meter.js';
import { UsageTotals } from './usage-totals.js';

type QuotasOptions = Readonly<{
  /** Asked each time, since a reload may change them. */
  settings: () => QuotaSettings | undefined;
  read: () => Promise<QuotaTable>;
  clock: Clock;
  logger: Logger;
  telemetry: Telemetry;
}>;

/** Kafka's quotas hold at each broker by itself, so `broker` tells them apart. */
export type Payer = Readonly<{ broker: number | 'bootstrap'; user: string; clientId: string }>;

/** A client that is told to wait longer would miss heartbeats, and a quota that has been raised. */
const LONGEST_THROTTLE_MS = 1000;
/** Clients choose their ids, so these bound what they can make us keep. */
const MAX_METERS = 20_000;
const MAX_NAME_LENGTH = 256;

/** Holds each client to the broker's `consumer_byte_rate`, over all its connections to this reader. */
export class Quotas {
  readonly #meters = new Map<string, RateMeter>();
  readonly #byTopic: UsageTotals;
  readonly #byClient: UsageTotals;
  /** The last that was read. It stays in force while the broker does not answer. */
  #table: QuotaTable | null = null;
  #lastRead: 'untried' | 'worked' | 'failed' = 'untried';

  constructor(private readonly options: QuotasOptions) {
    const { readable, topicBytes, topicGets, topicThrottled, clientBytes, clientGets, clientThrottled } =
      createInstruments(options.telemetry.meter, quotaInstruments);
    this.#byTopic = new UsageTotals({ bytes: topicBytes, gets: topicGets, throttledSeconds: topicThrottled });
    this.#byClient = new UsageTotals({
      bytes: clientBytes,
      gets: clientGets,
      throttledSeconds: clientThrottled,
    });
    readable.addCallback((result) => {
      if (options.settings()?.enabled) result.observe(Number(this.#lastRead === 'worked'));
    });
  }

  /** Reads the broker's quotas again, and forgets idle clients. It never rejects. */
  async refresh(): Promise<void> {
    const { settings, read, clock, logger } = this.options;
    for (const [key, meter] of this.#meters) if (meter.isIdle(clock.now())) this.#meters.delete(key);
    if (!settings()?.enabled) return;
    try {
      this.#table = await read();
      if (this.#lastRead === 'failed') logger.info({}, "The broker's quotas can be read again");
      this.#lastRead = 'worked';
    } catch (error) {
      const inForce = this.#table ? 'the last that were read' : 'reader.quota.consumer.byte.rate';
      if (this.#lastRead !== 'failed') {
        logger.warn({ reason: reasonOf(error), inForce }, "The broker's quotas cannot be read");
      }
      this.#lastRead = 'failed';
    }
  }

  /** For one fetch: ask again for the next, so that a changed quota applies. */
  accountFor({ broker, user: name, clientId }: Payer): Account {
    const user = this.#table?.userOf(name) ?? name;
    const labels = { user: user.slice(0, MAX_NAME_LENGTH), client_id: clientId.slice(0, MAX_NAME_LENGTH) };
    const record: Account['record'] = (usage) => {
      this.#byTopic.add({ topic: usage.topic }, usage);
      this.#byClient.add(labels, usage);
    };
    const quota = this.#quotaFor(user, clientId);
    if (!quota) return { ...UNMETERED, record };

    const { clock } = this.options;
    const { byteRate } = quota;
    const meter = (): RateMeter =>
      this.#meterFor(`${broker} ${quota.group.slice(0, 2 * MAX_NAME_LENGTH)}`, user);
    const throttleMs = (): number => Math.min(LONGEST_THROTTLE_MS, meter().waitMs(byteRate, clock.now()));
    return {
      byteRate,
      throttleMs,
      maxBytes: () => meter().room(byteRate, clock.now()),
      charge: (bytes) => {
        meter().charge(bytes, byteRate, clock.now());
        return throttleMs();
      },
      record,
    };
  }

  #quotaFor(user: string, clientId: string): Quota | null {
    const settings = this.options.settings();
    if (!settings?.enabled) return null;
    if (this.#table) return this.#table.quotaFor(user, clientId);
    const byteRate = settings.fallbackByteRate;
    return byteRate === Infinity ? null : { byteRate, group: JSON.stringify([user, clientId]) };
  }

  /** Once there are too many, a user's new client ids share one. */
  #meterFor(group: string, user: string): RateMeter {
    const key = this.#meters.has(group) || this.#meters.size < MAX_METERS ? group : `overflow ${user}`;
    const meter = this.#meters.get(key) ?? new RateMeter();
    this.#meters.set(key, meter);
    return meter;
  }
}
