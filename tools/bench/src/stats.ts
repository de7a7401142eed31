export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** By nearest rank. NaN without samples, which then spreads to any figure made from it. */
export function percentile(samples: readonly number[], percent: number): number {
  const beyond = Math.floor((samples.length * (100 - percent)) / 100 + 1e-6);
  return Float64Array.from(samples).sort()[samples.length - beyond - 1] ?? Number.NaN;
}

export function shuffled<T>(items: readonly T[], random: () => number): T[] {
  return items
    .map((item) => ({ item, place: random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}

/** Three significant digits, or the whole number if it has more. */
export function rounded(value: number): string {
  if (Number.isNaN(value)) return 'n/a';
  const shown = Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3));
  return shown.toLocaleString('en-US', { maximumFractionDigits: 4 });
}
