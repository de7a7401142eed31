import type { Attributes, Counter, Histogram, Meter, Observable } from '@opentelemetry/api';
import { ByLabels } from './by-labels.js';

type Description = Readonly<{
  name: string;
  unit?: 's' | 'By';
  description: string;
  /** Each label with its values, or with what bounds them. No label may be unbounded. */
  labels?: Readonly<Record<string, string>>;
  /** Inkless's metrics that this one stands for, each with the labels that select it. */
  inkless?: Readonly<Record<string, string>>;
}>;

type CounterDefinition = Description & Readonly<{ kind: 'counter' }>;
type GaugeDefinition = Description & Readonly<{ kind: 'gauge' }>;
type TotalDefinition = Description & Readonly<{ kind: 'total' }>;
type HistogramDefinition = Description & Readonly<{ kind: 'histogram'; buckets: readonly number[] }>;

export type Definition = CounterDefinition | GaugeDefinition | TotalDefinition | HistogramDefinition;

/** One table gives a package its instruments and the reference page its rows. */
export type InstrumentTable = Readonly<Record<string, Definition>>;

export type Instruments<Table extends InstrumentTable> = {
  readonly [Key in keyof Table]: {
    counter: Counter;
    gauge: Observable;
    total: Observable;
    histogram: Histogram;
  }[Table[Key]['kind']];
};

const SECONDS = [
  0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10,
];
const BYTES = [10, 14, 16, 18, 20, 22, 24, 26].map((power) => 2 ** power);
const COUNTS = [1, 2, 4, 8, 16, 64, 256, 1024, 4096];

export function counter(description: Description): CounterDefinition {
  return { ...description, kind: 'counter' };
}

/** Read when scraped: register a callback on the instrument. */
export function gauge(description: Description): GaugeDefinition {
  return { ...description, kind: 'gauge' };
}

/** A counter that is read when scraped, like a gauge. */
export function total(description: Description): TotalDefinition {
  return { ...description, kind: 'total' };
}

export function histogram(description: Description): HistogramDefinition {
  const buckets = description.unit ? { s: SECONDS, By: BYTES }[description.unit] : COUNTS;
  return { ...description, kind: 'histogram', buckets };
}

/** Sums here and reports when scraped: the SDK sorts and serializes the labels at every `add`. */
function tally(observable: Observable): Counter {
  const sums = new ByLabels<{ labels: Attributes; value: number }>();
  observable.addCallback((result) => {
    for (const { value, labels } of sums.values) result.observe(value, labels);
  });
  return {
    add(value: number, labels: Attributes = {}): void {
      const sum = sums.get(labels) ?? sums.add(labels, { labels, value: 0 });
      sum.value += value;
    },
  };
}

export function createInstruments<Table extends InstrumentTable>(
  meter: Meter,
  table: Table,
): Instruments<Table> {
  const create = (definition: Definition): Counter | Observable | Histogram => {
    const { name, description, unit } = definition;
    const options = { description, unit };
    if (definition.kind === 'counter') return tally(meter.createObservableCounter(name, options));
    if (definition.kind === 'total') return meter.createObservableCounter(name, options);
    if (definition.kind === 'gauge') return meter.createObservableGauge(name, options);
    return meter.createHistogram(name, {
      ...options,
      advice: { explicitBucketBoundaries: [...definition.buckets] },
    });
  };
  const entries = Object.entries(table).map(([key, definition]) => [key, create(definition)]);
  return Object.fromEntries(entries) as Instruments<Table>;
}
