import { ByLabels, type Instruments, type quotaInstruments } from '@hedgerow/metrics';
import type { Usage } from './account.js';

type Observable = Instruments<typeof quotaInstruments>['topicBytes'];
type Labels = Readonly<Record<string, string>>;
type Totals = { readonly labels: Labels; bytes: number; gets: number; throttledSeconds: number };

const MAX_SERIES = 500;
const OTHER = '(other)';

/** Sums usage by labels that clients choose, in a bounded number of series. */
export class UsageTotals {
  readonly #series = new ByLabels<Totals>();

  constructor(instruments: Readonly<Record<'bytes' | 'gets' | 'throttledSeconds', Observable>>) {
    for (const measure of ['bytes', 'gets', 'throttledSeconds'] as const) {
      instruments[measure].addCallback((result) => {
        for (const totals of this.#series.values) result.observe(totals[measure], totals.labels);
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
    const known = this.#series.get(labels);
    if (known) return known;
    if (this.#series.values.length >= maxSeries) {
      return this.#totalsFor(Object.fromEntries(Object.keys(labels).map((name) => [name, OTHER])), Infinity);
    }
    return this.#series.add(labels, { labels, bytes: 0, gets: 0, throttledSeconds: 0 });
  }
}
