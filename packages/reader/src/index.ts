export type { FetchRequest, FetchResult, Forwarded, PartitionRequest, Route, Served } from './fetch-types.js';
export { type ForwardReason, firstServedOffset, forwardReason } from './known-log.js';
export { type OffsetAnswer, type OffsetQuery, OffsetTime } from './offset-lookup.js';
export { Reader, type ReaderOptions } from './reader.js';
export type { Session } from './session.js';
export type { FoundOffset } from './time-search.js';
