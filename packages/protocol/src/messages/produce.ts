import { defineApi } from '../schema/api.js';
import { int16, int32, int64, list, records, string, uuid } from '../schema/fields.js';
import { currentLeader, errorCode, nodeEndpoints, offset, optionalString, throttleTimeMs } from './common.js';

export const Produce = defineApi('Produce', {
  minVersion: 0,
  maxVersion: 13,
  flexibleSince: 9,
  request: {
    transactionalId: optionalString.since(3),
    acks: int16,
    timeoutMs: int32,
    topicData: list({
      name: string.until(12),
      topicId: uuid.since(13),
      partitionData: list({ index: int32, records }),
    }),
  },
  response: {
    responses: list({
      name: string.until(12),
      topicId: uuid.since(13),
      partitionResponses: list({
        index: int32,
        errorCode,
        baseOffset: int64,
        logAppendTimeMs: int64.since(2).default(-1n),
        logStartOffset: offset.since(5),
        recordErrors: list({ batchIndex: int32, batchIndexErrorMessage: optionalString }).since(8),
        errorMessage: optionalString.since(8),
        currentLeader: currentLeader.since(10).tag(0),
      }),
    }),
    throttleTimeMs: throttleTimeMs.since(1),
    nodeEndpoints: nodeEndpoints.since(10).tag(0),
  },
});

export const InitProducerId = defineApi('InitProducerId', {
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 2,
  request: {
    transactionalId: optionalString,
    transactionTimeoutMs: int32,
    producerId: int64.since(3).default(-1n),
    producerEpoch: int16.since(3).default(-1),
  },
  response: { throttleTimeMs, errorCode, producerId: int64.default(-1n), producerEpoch: int16 },
});
