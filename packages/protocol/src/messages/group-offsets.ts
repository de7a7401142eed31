import { defineApi } from '../schema/api.js';
import { array, bool, int32, int64, list, string } from '../schema/fields.js';
import { epoch, errorCode, optionalString, throttleTimeMs } from './common.js';

export const OffsetCommit = defineApi('OffsetCommit', {
  minVersion: 2,
  maxVersion: 8,
  flexibleSince: 8,
  request: {
    groupId: string,
    generationIdOrMemberEpoch: epoch,
    memberId: string.default(''),
    groupInstanceId: optionalString.since(7),
    retentionTimeMs: int64.until(4).default(-1n),
    topics: list({
      name: string,
      partitions: list({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: epoch.since(6),
        committedMetadata: optionalString,
      }),
    }),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    topics: list({ name: string, partitions: list({ partitionIndex: int32, errorCode }) }),
  },
});

export const OffsetFetch = defineApi('OffsetFetch', {
  minVersion: 1,
  maxVersion: 7,
  flexibleSince: 6,
  request: {
    groupId: string,
    topics: list({ name: string, partitionIndexes: array(int32) }).nullable(2),
    requireStable: bool.since(7),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    topics: list({
      name: string,
      partitions: list({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: epoch.since(5),
        metadata: optionalString,
        errorCode,
      }),
    }),
    errorCode: errorCode.since(2),
  },
});
