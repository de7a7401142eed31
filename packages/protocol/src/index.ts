export { ApiKey, apiName } from './api-keys.js';
export * from './client/index.js';
export {
  type DecodeOptions,
  decodeRequest,
  decodeResponse,
  encodeRequest,
  encodeResponse,
  openMetadataBrokers,
  produceAcks,
  type RequestHeader,
  readRequestHeader,
} from './codec.js';
export { ErrorCode, errorName } from './error-codes.js';
export { ProtocolError, TooManyElements } from './errors.js';
export { MAX_TOPIC_NAME_LENGTH, READ_COMMITTED, TOPIC_RESOURCE } from './messages/common.js';
export * from './messages/index.js';
export { OffsetTime } from './messages/offsets.js';
export { FrameReader, UNBUDGETED_BYTES, withLengthPrefix, writeSlices } from './net/frames.js';
export {
  KafkaConnection,
  type KafkaConnectionOptions,
  type RawReply,
  type Reply,
  type ReserveReply,
  reserveIn,
} from './net/kafka-connection.js';
export {
  attributes,
  BATCH_HEADER_BYTES,
  baseOffset,
  baseSequence,
  baseTimestamp,
  batchSize,
  Compression,
  codec,
  crc32c,
  forEachBatch,
  Header,
  hasValidCrc,
  isControl,
  isLogAppendTime,
  isTransactional,
  lastOffset,
  lastOffsetDelta,
  leaderEpoch,
  magic,
  maxTimestamp,
  producerEpoch,
  producerId,
  recordCount,
  setBaseOffset,
  setLeaderEpoch,
  setLogAppendTime,
  setMaxTimestamp,
  updateCrc,
  wholeBatchSize,
} from './records/batch.js';
export {
  controlType,
  type DecodedRecord,
  decodeRecords,
  type RecordTime,
  recordTimes,
} from './records/decode-records.js';
export { type BatchOptions, encodeBatch, type NewRecord } from './records/encode-batch.js';
export type { Api, RequestInputOf, RequestOf, ResponseInputOf, ResponseOf } from './schema/api.js';
export { ZERO_UUID } from './schema/fields.js';
export { totalBytes } from './schema/wire-writer.js';
