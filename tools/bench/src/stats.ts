export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** A percentile is quoted only when this many samples lie beyond it. */
const TAIL_SAMPLES = 10;

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function sortedCopy(samples: ArrayLike<number>): Float64Array {
  return Float64Array.from(samples).sort();
}

/** By nearest rank. NaN when there are too few samples, which then spreads to any figure made from it. */
export function percentileOfSorted(sorted: Float64Array, percent: number): number {
  const beyond = Math.floor((sorted.length * (100 - percent)) / 100 + 1e-6);
  return beyond < TAIL_SAMPLES ? Number.NaN : (sorted[sorted.length - beyond - 1] ?? Number.NaN);
}

export function percentile(samples: ArrayLike<number>, percent: number): number {
  return percentileOfSorted(sortedCopy(samples), percent);
}

export type CurvePoint = Readonly<{ percent: number; ms: number }>;

/** From the median to as far into the tail as the samples reach, evenly spaced on a scale of nines. */
export function tailCurve(samples: readonly number[]): CurvePoint[] {
  const sorted = sortedCopy(samples);
  return times(100, (step) => 100 - 50 * 0.9 ** step)
    .map((percent) => ({ percent, ms: percentileOfSorted(sorted, percent) }))
    .filter(({ ms }) => !Number.isNaN(ms));
}

export function shuffled<T>(items: readonly T[], random: () => number): T[] {
  return items
    .map((item) => ({ item, place: random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}

/** Three significant digits, or the whole number if it has more. */
export function figure(value: number): string {
  if (Number.isNaN(value)) return 'n/a';
  const rounded = Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3));
  return rounded.toLocaleString('en-US', { maximumFractionDigits: 4 });
}
