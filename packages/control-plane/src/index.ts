export * from './archive-index.js';
export * from './batch-index.js';
export { type IndexedTopic, type InspectedIndex, inspectIndex, type StoredRange } from './inspect.js';
export { openBatchIndexPatiently } from './late-index.js';
export { openBatchIndex, openOwnIndex } from './open.js';
export { comparePartitions, partitionKey } from './own/log-appender.js';
export * from './own-index.js';
export { RewindGuard, type Standing } from './rewind-guard.js';
export { type IndexDependencies, IndexSetupError } from './sql/database.js';
