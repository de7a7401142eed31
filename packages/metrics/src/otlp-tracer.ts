import type { TraceExport } from './otlp-export.js';

/** Tracing is on when the standard `OTEL_*` variables name an endpoint or the `otlp` exporter. */
export async function startTracing(env: NodeJS.ProcessEnv): Promise<TraceExport | null> {
  const setting = (name: string): string => env[name]?.trim().toLowerCase() ?? '';
  const exporter = setting('OTEL_TRACES_EXPORTER');
  const endpoint = setting('OTEL_EXPORTER_OTLP_TRACES_ENDPOINT') || setting('OTEL_EXPORTER_OTLP_ENDPOINT');
  if (setting('OTEL_SDK_DISABLED') === 'true' || exporter === 'none' || !(exporter || endpoint)) return null;

  const protocol = setting('OTEL_EXPORTER_OTLP_TRACES_PROTOCOL') || setting('OTEL_EXPORTER_OTLP_PROTOCOL');
  if ((exporter && exporter !== 'otlp') || (protocol && protocol !== 'http/protobuf')) {
    throw new Error(
      'Traces go out as OTLP over http/protobuf only. Change OTEL_TRACES_EXPORTER or OTEL_EXPORTER_OTLP_PROTOCOL, ' +
        'or set OTEL_TRACES_EXPORTER=none',
    );
  }

  const { exportTraces } = await import('./otlp-export.js');
  return exportTraces(setting);
}
