export type Labels = Readonly<Record<string, string>>;
export type Sample = Readonly<{ name: string; labels: Labels; value: number }>;

export type Metrics = Readonly<{
  text: string;
  samples: readonly Sample[];
  /** Adds up the series of that name that carry all these labels; 0 when there are none. */
  sum(name: string, labels?: Labels): number;
}>;

const SAMPLE = /^([a-zA-Z_:][\w:]*)(?:\{(.*)\})? (\S+)/gm;
const LABEL = /(\w+)=("(?:[^"\\]|\\.)*")/g;

export function parseMetrics(text: string): Metrics {
  const samples = [...text.matchAll(SAMPLE)].map(
    ([, name = '', labels = '', value = '']): Sample => ({
      name,
      labels: Object.fromEntries(
        [...labels.matchAll(LABEL)].map(([, key, quoted = '']) => [key, JSON.parse(quoted)]),
      ),
      value: Number(value.replace('Inf', 'Infinity')),
    }),
  );
  return {
    text,
    samples,
    sum: (name, labels = {}) =>
      samples
        .filter((sample) => sample.name === name)
        .filter((sample) => Object.entries(labels).every(([key, value]) => sample.labels[key] === value))
        .reduce((total, sample) => total + sample.value, 0),
  };
}
