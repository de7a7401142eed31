import type { Cancel } from '@hedgerow/runtime';
import type { PlannerContext } from './context.js';
import type { Path } from './plan.js';

export type Job = Readonly<{
  /** Jobs of different consumers take turns. */
  consumer: object;
  /** Called with a slot held, which `finish` gives back. */
  start: () => void;
}>;

const QUEUED_PER_SLOT = 100;

/** Hedges have slots of their own, so they never queue behind primaries. */
export function hedgeSlotsFor(concurrency: number): number {
  return Math.ceil(concurrency / 2);
}

/** First in, first out for each consumer; round robin between them. */
class FairQueue {
  readonly #byConsumer = new Map<object, Set<Job>>();
  size = 0;

  add(job: Job): void {
    const jobs = this.#byConsumer.get(job.consumer) ?? new Set();
    this.#byConsumer.set(job.consumer, jobs.add(job));
    this.size++;
  }

  delete(job: Job): boolean {
    const jobs = this.#byConsumer.get(job.consumer);
    if (!jobs?.delete(job)) return false;
    if (jobs.size === 0) this.#byConsumer.delete(job.consumer);
    this.size--;
    return true;
  }

  take(): Job | undefined {
    const jobs = this.#byConsumer.values().next().value;
    const job = jobs?.values().next().value;
    if (!jobs || !job) return undefined;
    this.delete(job);
    if (this.#byConsumer.delete(job.consumer)) this.#byConsumer.set(job.consumer, jobs);
    return job;
  }
}

/** Decides when a read starts: within the path's concurrency and rate, and demand before read-ahead. */
export class Lane {
  readonly #demand = new FairQueue();
  readonly #ahead = new FairQueue();
  #tokens = Number.POSITIVE_INFINITY;
  #refilledAt = 0;
  #tokenWait: Readonly<{ since: number; cancel: Cancel }> | null = null;
  running = 0;
  hedging = 0;

  constructor(
    private readonly path: Path,
    private readonly context: PlannerContext,
  ) {}

  get queued(): number {
    return this.#demand.size + this.#ahead.size;
  }

  /** Read-ahead gets half of the queue, so that it can't crowd out fetches. */
  hasRoom(urgent: boolean): boolean {
    return this.queued < this.#concurrency * QUEUED_PER_SLOT * (urgent ? 1 : 0.5);
  }

  submit(job: Job, urgent: boolean): void {
    (urgent ? this.#demand : this.#ahead).add(job);
    this.dispatch();
  }

  promote(job: Job): void {
    if (this.#ahead.delete(job)) this.#demand.add(job);
  }

  withdraw(job: Job): void {
    if (!this.#demand.delete(job)) this.#ahead.delete(job);
    if (this.queued === 0) this.#endTokenWait();
  }

  finish(): void {
    this.running--;
    // Not now: a consumer that leaves cancels its reads one by one, and must not start the next in between.
    queueMicrotask(() => this.dispatch());
  }

  get hasHedgeSlot(): boolean {
    return this.hedging < hedgeSlotsFor(this.#concurrency);
  }

  dispatch(): void {
    while (this.queued > 0 && this.running < this.#concurrency && this.#takeToken()) {
      this.running++;
      (this.#demand.take() ?? this.#ahead.take())?.start();
    }
  }

  get #concurrency(): number {
    return this.context.settings[this.path].concurrency;
  }

  #takeToken(): boolean {
    const perSecond = this.path === 'cold' ? this.context.settings.cold.requestsPerSecond : 0;
    if (perSecond === 0) return true;
    const { clock, instruments } = this.context;
    const now = clock.now();
    const since = this.#tokenWait?.since ?? now;
    this.#endTokenWait();
    this.#tokens = Math.min(perSecond, this.#tokens + ((now - this.#refilledAt) * perSecond) / 1000);
    this.#refilledAt = now;
    if (this.#tokens >= 1) {
      this.#tokens--;
      instruments.rateLimitWait.record((now - since) / 1000);
      return true;
    }
    const waitMs = Math.ceil(((1 - this.#tokens) * 1000) / perSecond);
    this.#tokenWait = { since, cancel: clock.after(waitMs, () => this.dispatch()) };
    return false;
  }

  #endTokenWait(): void {
    this.#tokenWait?.cancel();
    this.#tokenWait = null;
  }
}
