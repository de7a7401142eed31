export type { FetchRequest, FetchResult, PartitionRequest, Route } from './fetch-types.js';
export { type ForwardReason, firstServedOffset } from './known-log.js';
export type { OffsetAnswer } from './offset-lookup.js';
export { Reader, type ReaderOptions } from './reader.js';
export type { Session } from './session.js';
export type { FoundOffset } from './time-search.js';
