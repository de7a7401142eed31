import type { PlannerContext } from './context.js';
import { StoreModel } from './store-model.js';

export type Trigger = 'new_object' | 'first_byte' | 'total_time' | 'stalled_body';

type Progress = Readonly<{
  startedAt: number;
  firstByteAt: number | null;
  lastByteAt: number;
  receivedBytes: number;
  pausedMs: number;
}>;

type Due = Readonly<{ at: number; trigger: Trigger }>;

/** How many hedges, or retries, may go in a burst. */
const BURST = 20;
/** After a 503 the store gets no hedges for this long. */
const THROTTLE_PAUSE_MS = 1000;
/** Nobody waits for read-ahead yet, so it is hedged only when it has plainly stalled. */
const READ_AHEAD_PATIENCE = 2.5;
/** A body is trickling once it has taken this many times the usual. */
const TRICKLE_FACTOR = 4;
/** A busy event loop leaves gaps this long in a healthy body. */
const SHORTEST_STALL_MS = 20;
/** Consumers at the end of the log wait for an object this young. The margin is for clocks that disagree. */
const NEW_OBJECT_AGE_MS = 2000;
const MAX_RETRIES = 3;
const BACKOFF_MS = { transient: 10, throttled: 50 };

/** Extra requests, earned as a percentage of the primaries. */
class Allowance {
  #tokens = BURST;

  constructor(private readonly percent: () => number) {}

  earn(): void {
    this.#tokens = Math.min(BURST, this.#tokens + this.percent() / 100);
  }

  spend(): boolean {
    // At 100% every read may have one, however many start at once.
    if (this.percent() >= 100) return true;
    if (this.percent() === 0 || this.#tokens < 1) return false;
    this.#tokens--;
    return true;
  }
}

/** When to hedge and when to retry, for all reads of one store. */
export class ReadPolicy {
  readonly model: StoreModel;
  readonly #hedges = new Allowance(() => this.context.settings.hedge.budgetPercent);
  readonly #retries = new Allowance(() => this.context.settings.retryBudgetPercent);
  /** When the last second's hedges of new objects were sent. */
  #newObjectHedges: number[] = [];
  #throttledUntil = Number.NEGATIVE_INFINITY;

  constructor(private readonly context: PlannerContext) {
    this.model = new StoreModel(context.clock);
  }

  get firstByteThresholdMs(): number {
    const { fixed, budgetPercent } = this.context.settings.hedge;
    if (budgetPercent === 0) return 0;
    return fixed ? fixed.firstByteMs : this.model.thresholdMs(budgetPercent);
  }

  /** When a read that makes no more progress should be hedged. */
  hedgeDue(progress: Progress, urgent: boolean): Due | null {
    const { startedAt, firstByteAt, lastByteAt, receivedBytes, pausedMs } = progress;
    const { fixed, budgetPercent } = this.context.settings.hedge;
    if (budgetPercent === 0) return null;
    if (fixed) {
      if (fixed.firstByteMs > 0 && firstByteAt === null) {
        return { at: startedAt + fixed.firstByteMs, trigger: 'first_byte' };
      }
      return fixed.totalMs > 0 ? { at: startedAt + pausedMs + fixed.totalMs, trigger: 'total_time' } : null;
    }
    const patience = urgent ? 1 : READ_AHEAD_PATIENCE;
    if (firstByteAt === null)
      return { at: startedAt + this.firstByteThresholdMs * patience, trigger: 'first_byte' };
    const onScheduleUntil = firstByteAt + pausedMs + this.model.transferMs(receivedBytes) * TRICKLE_FACTOR;
    // Waiting about as long as a new request would take to answer is never far wrong.
    const stallMs = Math.max(SHORTEST_STALL_MS, 1.5 * this.model.medianFirstByteMs) * patience;
    return { at: Math.min(lastByteAt, onScheduleUntil) + stallMs, trigger: 'stalled_body' };
  }

  /** How long a read of this size takes when its hedge has to rescue it. */
  hedgedReadMs(bytes: number): number {
    const thresholdMs = this.firstByteThresholdMs || this.model.thresholdMs(5);
    return (
      thresholdMs + this.model.medianFirstByteMs + 1.5 * this.model.transferMs(bytes) + SHORTEST_STALL_MS
    );
  }

  notePrimary(): void {
    this.#hedges.earn();
    this.#retries.earn();
  }

  noteThrottled(): void {
    this.#throttledUntil = this.context.clock.now() + THROTTLE_PAUSE_MS;
  }

  /**
   * New objects are few, and everyone at the end of the log waits for them, so some are hedged from the start
   * and outside the budget. Says whether this one is, and if so counts it.
   */
  hedgesAtOnce(committedAtMs: number): boolean {
    const { clock, settings } = this.context;
    const { fixed, budgetPercent, newObjectsPerSecond = 0 } = settings.hedge;
    const now = clock.now();
    if (fixed || budgetPercent === 0 || now < this.#throttledUntil) return false;
    if (Math.abs(clock.epochMs() - committedAtMs) > NEW_OBJECT_AGE_MS) return false;
    this.#newObjectHedges = this.#newObjectHedges.filter((sentAt) => now - sentAt < 1000);
    if (this.#newObjectHedges.length >= newObjectsPerSecond) return false;
    this.#newObjectHedges.push(now);
    return true;
  }

  /** Spends a hedge, or says why not. */
  refuseHedge(): 'throttled' | 'no_budget' | null {
    if (this.context.clock.now() < this.#throttledUntil) return 'throttled';
    return this.#hedges.spend() ? null : 'no_budget';
  }

  /** Spends a retry and gives its jittered delay, or `null` to give up. */
  retryDelayMs(kind: keyof typeof BACKOFF_MS, retriesSoFar: number): number | null {
    if (retriesSoFar >= MAX_RETRIES || !this.#retries.spend()) return null;
    return BACKOFF_MS[kind] * 3 ** retriesSoFar * (0.5 + this.context.random());
  }
}
