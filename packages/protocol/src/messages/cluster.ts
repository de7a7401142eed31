import { defineApi } from '../schema/api.js';
import { array, bool, int8, int32, list, string, struct, uuid } from '../schema/fields.js';
import { authorizedOperations, epoch, errorCode, optionalString, throttleTimeMs } from './common.js';

export const Metadata = defineApi('Metadata', {
  minVersion: 0,
  maxVersion: 13,
  flexibleSince: 9,
  request: {
    /** Null asks for all topics. So does an empty list, in version 0 only. */
    topics: list({ topicId: uuid.since(10), name: string.nullable(10) }).nullable(1),
    allowAutoTopicCreation: bool.since(4).default(true),
    includeClusterAuthorizedOperations: bool.since(8).until(10),
    includeTopicAuthorizedOperations: bool.since(8),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(3),
    brokers: list({ nodeId: int32, host: string, port: int32, rack: optionalString.since(1) }),
    clusterId: optionalString.since(2),
    controllerId: int32.since(1).default(-1),
    topics: list({
      errorCode,
      name: string.nullable(12),
      topicId: uuid.since(10),
      isInternal: bool.since(1),
      partitions: list({
        errorCode,
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: epoch.since(7),
        replicaNodes: array(int32),
        isrNodes: array(int32),
        offlineReplicas: array(int32).since(5),
      }),
      topicAuthorizedOperations: authorizedOperations.since(8),
    }),
    clusterAuthorizedOperations: authorizedOperations.since(8).until(10),
    errorCode: errorCode.since(13),
  },
});

const partitionCursor = struct({ topicName: string, partitionIndex: int32 }).nullable().default(null);

/** KIP-966. Unlike Metadata, it can describe a topic without listing all its partitions. */
export const DescribeTopicPartitions = defineApi('DescribeTopicPartitions', {
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: {
    topics: list({ name: string }),
    responsePartitionLimit: int32.default(2000),
    cursor: partitionCursor,
  },
  response: {
    throttleTimeMs,
    topics: list({
      errorCode,
      name: string.nullable(),
      topicId: uuid,
      isInternal: bool,
      partitions: list({
        errorCode,
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: epoch,
        replicaNodes: array(int32),
        isrNodes: array(int32),
        eligibleLeaderReplicas: array(int32).nullable().default(null),
        lastKnownElr: array(int32).nullable().default(null),
        offlineReplicas: array(int32),
      }),
      topicAuthorizedOperations: authorizedOperations,
    }),
    nextCursor: partitionCursor,
  },
});

export const FindCoordinator = defineApi('FindCoordinator', {
  minVersion: 0,
  maxVersion: 6,
  flexibleSince: 3,
  request: { key: string.until(3), keyType: int8.since(1), coordinatorKeys: array(string).since(4) },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    errorCode: errorCode.until(3),
    errorMessage: optionalString.since(1).until(3),
    nodeId: int32.until(3),
    host: string.until(3),
    port: int32.until(3),
    coordinators: list({
      key: string,
      nodeId: int32,
      host: string,
      port: int32,
      errorCode,
      errorMessage: optionalString,
    }).since(4),
  },
});

export const DescribeCluster = defineApi('DescribeCluster', {
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 0,
  request: {
    includeClusterAuthorizedOperations: bool.default(false),
    endpointType: int8.since(1).default(1),
    includeFencedBrokers: bool.since(2),
  },
  response: {
    throttleTimeMs,
    errorCode,
    errorMessage: optionalString,
    endpointType: int8.since(1).default(1),
    clusterId: string,
    controllerId: int32.default(-1),
    brokers: list({
      brokerId: int32,
      host: string,
      port: int32,
      rack: optionalString,
      isFenced: bool.since(2),
    }),
    clusterAuthorizedOperations: authorizedOperations,
  },
});
