export {
  ConfigError,
  defaultPlannerSettings,
  defaultReaderSettings,
  type IndexSettings,
  loadConfig,
  type PlannerSettings,
  type ReaderSettings,
  type StorageSettings,
} from '@hedgerow/config';
export {
  type BatchIndex,
  type BatchQuery,
  type BatchRow,
  type FoundBatches,
  type IndexedTopic,
  type InspectedIndex,
  inspectIndex,
  openBatchIndex,
  type PartitionId,
  type PartitionLog,
} from '@hedgerow/control-plane';
export {
  type Consumer,
  FetchPlanner,
  type FetchPlannerOptions,
  type Lease,
  type PlannedRead,
  type PlanPolicy,
  planReads,
  type SharedTier,
  type Span,
  type Track,
} from '@hedgerow/fetch-planner';
export type { Telemetry } from '@hedgerow/metrics';
export { type DecodedRecord, decodeRecords, forEachBatch, OffsetTime } from '@hedgerow/protocol';
export {
  type FetchRequest,
  type FetchResult,
  type OffsetAnswer,
  Reader,
  type ReaderOptions,
  type Session,
} from '@hedgerow/reader';
export { type Clock, type Logger, MemoryBudget, silentLogger, systemClock } from '@hedgerow/runtime';
export {
  type ByteRange,
  type ObjectSource,
  type ObjectStore,
  openStore,
  StoreError,
} from '@hedgerow/storage';
