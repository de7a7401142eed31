import {
  type Attributes,
  createNoopMeter,
  type Meter,
  ROOT_CONTEXT,
  type Span,
  type Tracer,
  trace,
} from '@opentelemetry/api';

/** `tracer` is `null` when tracing is off, so that callers skip even building attributes. */
export type Telemetry = Readonly<{ meter: Meter; tracer: Tracer | null }>;

export const noTelemetry: Telemetry = { meter: createNoopMeter(), tracer: null };

/** A span with the means to start its children. Parents are passed by hand: async hooks would slow every promise. */
export class TraceSpan {
  private constructor(
    private readonly tracer: Tracer,
    readonly span: Span,
  ) {}

  static root({ tracer }: Telemetry, name: string): TraceSpan | undefined {
    return tracer ? new TraceSpan(tracer, tracer.startSpan(name, { root: true })) : undefined;
  }

  child(name: string, attributes?: Attributes): TraceSpan {
    const parent = trace.setSpan(ROOT_CONTEXT, this.span);
    return new TraceSpan(this.tracer, this.tracer.startSpan(name, { attributes }, parent));
  }

  end(attributes: Attributes = {}): void {
    this.span.setAttributes(attributes).end();
  }
}
