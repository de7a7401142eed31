import { defineApi } from '../schema/api.js';
import { array, int8, int32, int64, list, string } from '../schema/fields.js';
import { epoch, errorCode, offset, throttleTimeMs } from './common.js';

/** Kafka's special timestamps. */
export const OffsetTime = {
  latest: -1n,
  earliest: -2n,
  greatestTime: -3n,
  earliestLocal: -4n,
  latestTiered: -5n,
};

export const ListOffsets = defineApi('ListOffsets', {
  minVersion: 0,
  maxVersion: 11,
  flexibleSince: 6,
  request: {
    replicaId: int32.default(-1),
    isolationLevel: int8.since(2),
    topics: list({
      name: string,
      partitions: list({
        partitionIndex: int32,
        currentLeaderEpoch: epoch.since(4),
        timestamp: int64,
        maxNumOffsets: int32.until(0).default(1),
      }),
    }),
    timeoutMs: int32.since(10),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(2),
    topics: list({
      name: string,
      partitions: list({
        partitionIndex: int32,
        errorCode,
        oldStyleOffsets: array(int64).until(0),
        timestamp: int64.since(1).default(-1n),
        offset: offset.since(1),
        leaderEpoch: epoch.since(4),
      }),
    }),
  },
});

export const OffsetForLeaderEpoch = defineApi('OffsetForLeaderEpoch', {
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 4,
  request: {
    replicaId: int32.since(3).default(-2),
    topics: list({
      topic: string,
      partitions: list({ partition: int32, currentLeaderEpoch: epoch.since(2), leaderEpoch: int32 }),
    }),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(2),
    topics: list({
      topic: string,
      partitions: list({ errorCode, partition: int32, leaderEpoch: epoch.since(1), endOffset: offset }),
    }),
  },
});
