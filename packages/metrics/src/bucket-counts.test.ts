import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { createPrometheusMeter } from './prometheus.js';

it('is scraped as the SDK’s own histogram is', async () => {
  const exporter = new PrometheusExporter({ preventServerStart: true });
  const { meter, scrape } = createPrometheusMeter();
  for (const each of [meter, new MeterProvider({ readers: [exporter] }).getMeter('sdk')]) {
    const options = { description: 'Sizes', advice: { explicitBucketBoundaries: [1, 2, 4] } };
    each.createHistogram('unused', options);
    for (const value of [0, 1, 1.5, 2, 4, 9, -1, Number.NaN]) {
      each.createHistogram('plain', options).record(value);
      each
        .createHistogram('labelled', options)
        .record(value, { path: value > 1 ? 'hot' : 'cold', role: 'a' });
    }
  }
  const serializer = new PrometheusSerializer(undefined, false, undefined, true, true);
  const expected = serializer.serialize((await exporter.collect()).resourceMetrics);
  expect(expected).toContain('labelled_bucket{path="hot",role="a",le="2"} 2');
  expect(await scrape()).toBe(expected);
});
