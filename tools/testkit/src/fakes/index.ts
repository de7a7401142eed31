export { ManualClock, settle } from './manual-clock.js';
export { type ManualRead, ManualStore, patternBytes } from './manual-store.js';
export { RecordingTelemetry } from './recording-telemetry.js';
