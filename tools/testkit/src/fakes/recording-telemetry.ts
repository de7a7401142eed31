import type { Telemetry } from '@hedgerow/metrics';
import type { Attributes, Meter, ObservableCallback } from '@opentelemetry/api';

/** Remembers every measurement, for tests to ask about. */
export class RecordingTelemetry implements Telemetry {
  readonly tracer = null;
  readonly meter: Meter;
  readonly #points: { name: string; value: number; labels: Attributes }[] = [];
  readonly #gauges = new Map<string, ObservableCallback>();

  constructor() {
    const instrument = (name: string): object => {
      const record = (value: number, labels: Attributes = {}): void =>
        void this.#points.push({ name, value, labels });
      return {
        record,
        addCallback: (callback: ObservableCallback) => this.#gauges.set(name, callback),
      };
    };
    this.meter = {
      createObservableCounter: instrument,
      createHistogram: instrument,
      createObservableGauge: instrument,
    } as Meter;
  }

  /** The sum of a counter's or a histogram's values, or of a gauge's present ones, with these labels. */
  sum(name: string, wanted: Attributes = {}): number {
    const points = this.#points.filter((point) => point.name === name);
    this.#gauges.get(name)?.({ observe: (value, labels = {}) => points.push({ name, value, labels }) });
    return points
      .filter(({ labels }) => Object.entries(wanted).every(([label, value]) => labels[label] === value))
      .reduce((sum, { value }) => sum + value, 0);
  }
}
