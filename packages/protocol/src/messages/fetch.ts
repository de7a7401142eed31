import { defineApi } from '../schema/api.js';
import { array, int8, int32, int64, list, records, string, struct, uuid } from '../schema/fields.js';
import {
  currentLeader,
  epoch,
  errorCode,
  nodeEndpoints,
  offset,
  optionalString,
  throttleTimeMs,
} from './common.js';

export const Fetch = defineApi('Fetch', {
  minVersion: 4,
  maxVersion: 18,
  flexibleSince: 12,
  request: {
    clusterId: optionalString.since(12).tag(0),
    replicaId: int32.until(14).default(-1),
    replicaState: struct({ replicaId: int32.default(-1), replicaEpoch: int64.default(-1n) })
      .since(15)
      .tag(1),
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: int32.default(0x7fffffff),
    isolationLevel: int8.default(0),
    sessionId: int32.since(7),
    sessionEpoch: epoch.since(7),
    topics: list({
      topic: string.until(12),
      topicId: uuid.since(13),
      partitions: list({
        partition: int32,
        currentLeaderEpoch: epoch.since(9),
        fetchOffset: int64,
        lastFetchedEpoch: epoch.since(12),
        logStartOffset: offset.since(5),
        partitionMaxBytes: int32,
        replicaDirectoryId: uuid.since(17).tag(0),
        highWatermark: int64
          .since(18)
          .tag(1)
          .default(2n ** 63n - 1n),
      }),
    }),
    forgottenTopicsData: list({
      topic: string.until(12),
      topicId: uuid.since(13),
      partitions: array(int32),
    }).since(7),
    rackId: string.since(11),
  },
  response: {
    throttleTimeMs,
    errorCode: errorCode.since(7),
    sessionId: int32.since(7),
    responses: list({
      topic: string.until(12),
      topicId: uuid.since(13),
      partitions: list({
        partitionIndex: int32,
        errorCode,
        highWatermark: int64,
        lastStableOffset: offset,
        logStartOffset: offset.since(5),
        divergingEpoch: struct({ epoch, endOffset: offset }).since(12).tag(0),
        currentLeader: currentLeader.since(12).tag(1),
        snapshotId: struct({ endOffset: offset, epoch }).since(12).tag(2),
        abortedTransactions: list({ producerId: int64, firstOffset: int64 }).nullable().default(null),
        preferredReadReplica: int32.since(11).default(-1),
        records,
      }),
    }),
    nodeEndpoints: nodeEndpoints.since(16).tag(0),
  },
});
