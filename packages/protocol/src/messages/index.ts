export * from './admin.js';
export * from './api-versions.js';
export * from './cluster.js';
export * from './fetch.js';
export * from './group-offsets.js';
export * from './groups.js';
export { ListOffsets, OffsetForLeaderEpoch } from './offsets.js';
export * from './produce.js';
export * from './sasl.js';
