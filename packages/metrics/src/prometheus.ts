import type { Meter } from '@opentelemetry/api';
import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';

export type PrometheusMeter = Readonly<{ meter: Meter; scrape: () => Promise<string> }>;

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
  return {
    meter: provider.getMeter('hedgerow'),
    scrape: async () => serializer.serialize((await exporter.collect()).resourceMetrics),
  };
}
