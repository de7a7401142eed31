/** Kafka measures a rate over 11 samples of a second, the last of them unfinished. */
const WINDOW_MS = 10_500;
const SAMPLE_MS = 250;

type Sample = { bytes: number; expiresAt: number };

/**
 * Counts bytes as a broker does: a client may take a whole window's worth at once, and each byte stops counting a
 * window later. The rate is an argument, so that a changed quota applies at once.
 */
export class RateMeter {
  /** The oldest first. */
  readonly #samples: Sample[] = [];

  isIdle(now: number): boolean {
    return this.#counted(now) === 0;
  }

  /** The bytes that fit now. */
  room(byteRate: number, now: number): number {
    return Math.max(0, Math.ceil((byteRate * WINDOW_MS) / 1000) - this.#counted(now));
  }

  /** How long until there may be room. */
  waitMs(byteRate: number, now: number): number {
    return this.room(byteRate, now) > 0 ? 0 : Math.ceil((this.#samples[0]?.expiresAt ?? now) - now);
  }

  charge(bytes: number, byteRate: number, now: number): void {
    const fitting = Math.min(bytes, this.room(byteRate, now));
    const expiresAt = now + WINDOW_MS;
    const newest = this.#samples.at(-1);
    if (newest && expiresAt - newest.expiresAt < SAMPLE_MS) newest.bytes += fitting;
    else if (fitting > 0) this.#samples.push({ bytes: fitting, expiresAt });
    // A broker would never send a batch that does not fit. We do, and stretch the window by what the excess costs.
    const excessMs = ((bytes - fitting) / byteRate) * 1000;
    if (excessMs > 0) for (const sample of this.#samples) sample.expiresAt += excessMs;
  }

  #counted(now: number): number {
    while ((this.#samples[0]?.expiresAt ?? Infinity) <= now) this.#samples.shift();
    return this.#samples.reduce((sum, { bytes }) => sum + bytes, 0);
  }
}
