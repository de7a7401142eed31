import { defineApi } from '../schema/api.js';
import { array, bool, int8, int16, int32, int64, list, records, uuid } from '../schema/fields.js';
import { currentLeader, errorCode, nodeEndpoints, optionalString, throttleTimeMs } from './common.js';

// Share groups (KIP-932). Version 0 was for early access only, and no release since 4.1 speaks it.

const versions = { minVersion: 1, maxVersion: 2, flexibleSince: 0 };
const member = { groupId: optionalString, memberId: optionalString, shareSessionEpoch: int32 };
const isRenewAck = bool.since(2);
const outcome = { errorCode, errorMessage: optionalString };
const topics = list({
  topicId: uuid,
  partitions: list({
    partitionIndex: int32,
    acknowledgementBatches: list({ firstOffset: int64, lastOffset: int64, acknowledgeTypes: array(int8) }),
  }),
});

export const ShareFetch = defineApi('ShareFetch', {
  ...versions,
  request: {
    ...member,
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: int32.default(0x7fffffff),
    maxRecords: int32,
    batchSize: int32,
    shareAcquireMode: int8.since(2),
    isRenewAck,
    topics,
    forgottenTopicsData: list({ topicId: uuid, partitions: array(int32) }),
  },
  response: {
    throttleTimeMs,
    ...outcome,
    acquisitionLockTimeoutMs: int32,
    responses: list({
      topicId: uuid,
      partitions: list({
        partitionIndex: int32,
        ...outcome,
        acknowledgeErrorCode: errorCode,
        acknowledgeErrorMessage: optionalString,
        currentLeader,
        records,
        acquiredRecords: list({ firstOffset: int64, lastOffset: int64, deliveryCount: int16 }),
      }),
    }),
    nodeEndpoints,
  },
});

export const ShareAcknowledge = defineApi('ShareAcknowledge', {
  ...versions,
  request: { ...member, isRenewAck, topics },
  response: {
    throttleTimeMs,
    ...outcome,
    acquisitionLockTimeoutMs: int32.since(2),
    responses: list({
      topicId: uuid,
      partitions: list({ partitionIndex: int32, ...outcome, currentLeader }),
    }),
    nodeEndpoints,
  },
});
