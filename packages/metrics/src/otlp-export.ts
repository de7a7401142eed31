import type { Tracer } from '@opentelemetry/api';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import {
  BatchSpanProcessor,
  ParentBasedSampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from '@opentelemetry/sdk-trace';

export type TraceExport = Readonly<{ tracer: Tracer; shutdown: () => Promise<void> }>;

/** The SDK leaves the variables for sampling and batching to its caller. */
export function exportTraces(setting: (name: string) => string): TraceExport {
  const number = (name: string): number | undefined => {
    const value = Number(setting(name));
    if (!(value >= 0)) throw new Error(`${name} must be a number, 0 or more`);
    return setting(name) ? value : undefined;
  };
  const sampler = setting('OTEL_TRACES_SAMPLER') || 'parentbased_always_on';
  const [, byParent, rule] = /^(parentbased_)?(always_on|always_off|traceidratio)$/.exec(sampler) ?? [];
  if (!rule) {
    throw new Error(
      'OTEL_TRACES_SAMPLER must be always_on, always_off or traceidratio, each with or without parentbased_',
    );
  }
  const root = new TraceIdRatioBasedSampler(
    rule === 'traceidratio' ? (number('OTEL_TRACES_SAMPLER_ARG') ?? 1) : Number(rule === 'always_on'),
  );
  const provider = new TracerProvider({
    resource: resourceFromAttributes({ 'service.name': 'hedgerow' }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    sampler: byParent ? new ParentBasedSampler({ root }) : root,
    spanProcessors: [
      new BatchSpanProcessor({
        exporter: new OTLPTraceExporter(),
        scheduledDelayMillis: number('OTEL_BSP_SCHEDULE_DELAY'),
        exportTimeoutMillis: number('OTEL_BSP_EXPORT_TIMEOUT'),
        maxQueueSize: number('OTEL_BSP_MAX_QUEUE_SIZE'),
        maxExportBatchSize: number('OTEL_BSP_MAX_EXPORT_BATCH_SIZE'),
      }),
    ],
  });
  return { tracer: provider.getTracer('hedgerow'), shutdown: () => provider.shutdown() };
}
