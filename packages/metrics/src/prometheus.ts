import type { Meter } from '@opentelemetry/api';
import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { BucketCounts } from './bucket-counts.js';

export type PrometheusMeter = Readonly<{ meter: Meter; scrape: () => Promise<string> }>;

const SCOPE = { name: 'hedgerow' };
const UNIT_SUFFIXES: Readonly<Record<string, string>> = { s: 'seconds', By: 'bytes' };

/** OpenTelemetry's rule for Prometheus names. The exporter applies all of it but this. */
export function withUnitSuffix(name: string, unit: string | undefined): string {
  const suffix = UNIT_SUFFIXES[unit ?? ''];
  return !suffix || name.endsWith(suffix) ? name : `${name}_${suffix}`;
}

export function createPrometheusMeter(): PrometheusMeter {
  const exporter = new PrometheusExporter({ preventServerStart: true });
  const provider = new MeterProvider({ readers: [exporter] });
  const withoutTargetInfo = true;
  const withoutScopeInfo = true;
  const serializer = new PrometheusSerializer(
    undefined,
    false,
    undefined,
    withoutTargetInfo,
    withoutScopeInfo,
  );
  const meter = provider.getMeter(SCOPE.name);
  const histograms = new Map<string, BucketCounts>();
  meter.createHistogram = (name, options = {}) =>
    histograms.getOrInsert(name, new BucketCounts(name, options));
  return {
    meter,
    async scrape() {
      const { resource, scopeMetrics } = (await exporter.collect()).resourceMetrics;
      const counted = [...histograms.values()].map((histogram) => histogram.read());
      const metrics = [...scopeMetrics.flatMap(({ metrics }) => metrics), ...counted]
        .filter(({ dataPoints }) => dataPoints.length > 0)
        .map(({ descriptor, ...metric }) => ({
          ...metric,
          descriptor: { ...descriptor, name: withUnitSuffix(descriptor.name, descriptor.unit) },
        }));
      return serializer.serialize({ resource, scopeMetrics: [{ scope: SCOPE, metrics }] });
    },
  };
}
