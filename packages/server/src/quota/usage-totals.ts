import type { Instruments, quotaInstruments } from '@hedgerow/metrics';
import type { Usage } from './account.js';

type Observable = Instruments<typeof quotaInstruments>['topicBytes'];
type Labels = Readonly<Record<string, string>>;
type Totals = { readonly labels: Labels; bytes: number; gets: number; throttledSeconds: number };

const MAX_SERIES = 500;
const OTHER = '(other)';

/** Sums usage by labels that clients choose, in a bounded number of series. */
export class UsageTotals {
  readonly #series = new Map<string, Totals>();

  constructor(instruments: Readonly<Record<'bytes' | 'gets' | 'throttledSeconds', Observable>>) {
    for (const measure of ['bytes', 'gets', 'throttledSeconds'] as const) {
      instruments[measure].addCallback((result) => {
        for (const totals of this.#series.values()) result.observe(totals[measure], totals.labels);
      });
    }
  }

  add(labels: Labels, { bytes = 0, gets = 0, throttledMs = 0 }: Usage): void {
    const totals = this.#totalsFor(labels, MAX_SERIES);
    totals.bytes += bytes;
    totals.gets += gets;
    totals.throttledSeconds += throttledMs / 1000;
  }

  #totalsFor(labels: Labels, maxSeries: number): Totals {
    const key = JSON.stringify(labels);
    const known = this.#series.get(key);
    if (known) return known;
    if (this.#series.size >= maxSeries) {
      return this.#totalsFor(Object.fromEntries(Object.keys(labels).map((name) => [name, OTHER])), Infinity);
    }
    const totals = { labels, bytes: 0, gets: 0, throttledSeconds: 0 };
    this.#series.set(key, totals);
    return totals;
  }
}
