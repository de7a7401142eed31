export { BulkRead, deferRead, hurryRead, wasPaused } from './bulk-read.js';
export { type Cancel, type Clock, DeadlineError, sleep, systemClock, withDeadline } from './clock.js';
export { freeBytes } from './free-bytes.js';
export { inSteps } from './in-steps.js';
export { type Logger, reasonOf, silentLogger, throttled } from './logger.js';
export { MemoryBudget } from './memory-budget.js';
export { repeat } from './repeat.js';
export { SHARE_BYTES, Turns } from './turns.js';
