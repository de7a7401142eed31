const MAX_SAMPLES = 2048;
/** Older samples go, so that the window forgets a brownout. */
const MAX_AGE_MS = 20_000;
/** Kept whatever their age, so that a quiet reader still has something to go by. */
const KEPT_SAMPLES = 64;
const FEWEST_SAMPLES = 20;

/** Quantiles over the recent past. */
export class SampleWindow {
  #samples: Readonly<{ value: number; at: number }>[] = [];
  #sorted: Float64Array = new Float64Array();
  #unsorted = 0;
  #sortedAt = 0;

  add(value: number, now: number): void {
    this.#samples.push({ value, at: now });
    this.#unsorted++;
    // Sorting only after a sixteenth has changed keeps a sample's cost constant.
    if (this.#unsorted * 16 >= this.#sorted.length) this.#sort(now);
  }

  /** `undefined` until there are enough samples to mean something. */
  quantile(fraction: number, now: number): number | undefined {
    if (now - this.#sortedAt >= 1000) this.#sort(now);
    const { length } = this.#sorted;
    return length < FEWEST_SAMPLES
      ? undefined
      : this.#sorted[Math.min(length - 1, Math.floor(fraction * length))];
  }

  #sort(now: number): void {
    const firstKept = this.#samples.length - KEPT_SAMPLES;
    this.#samples = this.#samples
      .filter(({ at }, index) => index >= firstKept || now - at <= MAX_AGE_MS)
      .slice(-MAX_SAMPLES);
    this.#sorted = new Float64Array(this.#samples.map(({ value }) => value)).sort();
    this.#unsorted = 0;
    this.#sortedAt = now;
  }
}
