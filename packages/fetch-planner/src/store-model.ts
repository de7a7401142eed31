import type { Clock } from '@hedgerow/runtime';
import { SampleWindow } from './sample-window.js';

/** Before there are samples: near S3 Standard's median and p99, and a modest connection. */
const ASSUMED = { medianMs: 30, thresholdMs: 120, bytesPerMs: 50_000 };
/** Below this, a timer measures the event loop and not the store. */
const LOWEST_THRESHOLD_MS = 5;
/** The share of the hedge budget aimed at slow first bytes. The rest is for stalled bodies and bad luck. */
const FIRST_BYTE_SHARE = 0.7;
/** Hedging more than this buys little, however large the budget. */
const HIGHEST_HEDGE_RATE = 0.1;
/** A shorter body arrives in a burst, which says nothing about the rate. */
const LEAST_BYTES_FOR_RATE = 256 * 1024;

/** What one store's reads have lately been like. */
export class StoreModel {
  readonly #firstByteMs = new SampleWindow();
  readonly #bytesPerMs = new SampleWindow();

  constructor(private readonly clock: Clock) {}

  /**
   * Also for a primary that was cancelled, still silent, after its hedge fired: the time it had waited puts it
   * in the tail, where it belongs. Leaving such reads out would drag the threshold ever lower.
   */
  observeFirstByte(elapsedMs: number): void {
    this.#firstByteMs.add(elapsedMs, this.clock.now());
  }

  observeBody(bytes: number, elapsedMs: number): void {
    if (bytes >= LEAST_BYTES_FOR_RATE && elapsedMs > 0)
      this.#bytesPerMs.add(bytes / elapsedMs, this.clock.now());
  }

  /** The first-byte time that so few reads exceed that hedging them all fits the budget. */
  thresholdMs(budgetPercent: number): number {
    const hedgeRate = Math.min(HIGHEST_HEDGE_RATE, (budgetPercent / 100) * FIRST_BYTE_SHARE);
    const learnt = this.#firstByteMs.quantile(1 - hedgeRate, this.clock.now());
    // With few samples the quantile can land on a stall; no healthy store's tail is this far from its median.
    return Math.max(
      LOWEST_THRESHOLD_MS,
      Math.min(learnt ?? ASSUMED.thresholdMs, 10 * this.medianFirstByteMs),
    );
  }

  get medianFirstByteMs(): number {
    return this.#firstByteMs.quantile(0.5, this.clock.now()) ?? ASSUMED.medianMs;
  }

  transferMs(bytes: number): number {
    return bytes / (this.#bytesPerMs.quantile(0.5, this.clock.now()) ?? ASSUMED.bytesPerMs);
  }
}
