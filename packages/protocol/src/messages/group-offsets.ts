import { defineApi } from '../schema/api.js';
import { array, bool, int32, int64, list, string } from '../schema/fields.js';
import { epoch, errorCode, optionalString, throttleTimeMs } from './common.js';

export const OffsetCommit = defineApi('OffsetCommit', {
  minVersion: 2,
  maxVersion: 9,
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

const askedTopics = list({ name: string, partitionIndexes: array(int32) });
const committedTopics = list({
  name: string,
  partitions: list({
    partitionIndex: int32,
    committedOffset: int64,
    committedLeaderEpoch: epoch.since(5),
    metadata: optionalString,
    errorCode,
  }),
});

/** From version 8 a request names several groups (KIP-709). */
export const OffsetFetch = defineApi('OffsetFetch', {
  minVersion: 1,
  maxVersion: 9,
  flexibleSince: 6,
  request: {
    groupId: string.until(7),
    topics: askedTopics.nullable(2).until(7),
    groups: list({
      groupId: string,
      memberId: optionalString.since(9),
      memberEpoch: epoch.since(9),
      topics: askedTopics.nullable(),
    }).since(8),
    requireStable: bool.since(7),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    topics: committedTopics.until(7),
    errorCode: errorCode.since(2).until(7),
    groups: list({ groupId: string, topics: committedTopics, errorCode }).since(8),
  },
});
