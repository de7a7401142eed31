export type { Answer, Delivery } from './answer.js';
export { UNKNOWN_BOUNDS } from './bounds.js';
export type {
  ArchivePolicy,
  BrokerOffsets,
  BrokerPort,
  Grant,
  NamedPartition,
  TopicsBy,
} from './broker-port.js';
export { nextEpoch } from './broker-session.js';
export type { FetchSession } from './fetch-session.js';
export type { FetchRequest, FetchResult, PartitionRequest } from './fetch-types.js';
export { type ForwardReason, firstServedOffset } from './locate.js';
export type { OffsetAnswer } from './offset-lookup.js';
export type { Bounds, PartitionStream } from './partition-stream.js';
export { Reader, type ReaderOptions } from './reader.js';
export type { Session } from './session.js';
export type { FetchTerms } from './session-parts.js';
export type { FoundOffset } from './time-search.js';
