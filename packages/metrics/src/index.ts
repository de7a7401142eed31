export { archiveInstruments } from './archive-instruments.js';
export { createInstruments, type Instruments } from './instrument-table.js';
export { startTracing } from './otlp-tracer.js';
export { plannerInstruments } from './planner-instruments.js';
export { createPrometheusMeter } from './prometheus.js';
export { readerInstruments } from './reader-instruments.js';
export { processInstruments, serverInstruments } from './server-instruments.js';
export { sharedCacheInstruments } from './shared-cache-instruments.js';
export { noTelemetry, type Telemetry, TraceSpan } from './telemetry.js';
