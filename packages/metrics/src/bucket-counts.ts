import type { Attributes, Histogram, HrTime, MetricOptions } from '@opentelemetry/api';
import { ValueType } from '@opentelemetry/api';
import { AggregationTemporality, DataPointType, type HistogramMetricData } from '@opentelemetry/sdk-metrics';
import { ByLabels } from './by-labels.js';

type Series = { readonly attributes: Attributes; readonly counts: number[]; count: number; sum: number };

/** Prometheus takes the time of the scrape. */
const NO_TIME: HrTime = [0, 0];

/** A histogram that only counts. A fetch records seven values, and for each the SDK would sort and serialize labels. */
export class BucketCounts implements Histogram {
  readonly #series = new ByLabels<Series>();
  readonly #boundaries: number[];

  constructor(
    private readonly name: string,
    private readonly options: MetricOptions,
  ) {
    this.#boundaries = options.advice?.explicitBucketBoundaries ?? [];
  }

  record(value: number, attributes: Attributes = {}): void {
    if (!(value >= 0)) return;
    const boundaries = this.#boundaries;
    const series =
      this.#series.get(attributes) ??
      this.#series.add(attributes, { attributes, counts: [0, ...boundaries].fill(0), count: 0, sum: 0 });
    let bucket = 0;
    while (bucket < boundaries.length && value > (boundaries[bucket] as number)) bucket++;
    (series.counts[bucket] as number)++;
    series.count++;
    series.sum += value;
  }

  read(): HistogramMetricData {
    const { description = '', unit = '' } = this.options;
    return {
      descriptor: { name: this.name, description, unit, valueType: ValueType.DOUBLE },
      aggregationTemporality: AggregationTemporality.CUMULATIVE,
      dataPointType: DataPointType.HISTOGRAM,
      dataPoints: this.#series.values.map(({ attributes, counts, count, sum }) => ({
        attributes,
        startTime: NO_TIME,
        endTime: NO_TIME,
        value: { buckets: { boundaries: this.#boundaries, counts }, count, sum },
      })),
    };
  }
}
