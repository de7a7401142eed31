import { defineApi } from '../schema/api.js';
import { array, bool, int8, int16, int32, int64, list, string, uuid, ZERO_UUID } from '../schema/fields.js';
import { errorCode, optionalString, throttleTimeMs } from './common.js';

export const CreateTopics = defineApi('CreateTopics', {
  minVersion: 0,
  maxVersion: 7,
  flexibleSince: 5,
  request: {
    topics: list({
      name: string,
      numPartitions: int32,
      replicationFactor: int16,
      assignments: list({ partitionIndex: int32, brokerIds: array(int32) }),
      configs: list({ name: string, value: optionalString }),
    }),
    timeoutMs: int32.default(60_000),
    validateOnly: bool.since(1),
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(2),
    topics: list({
      name: string,
      topicId: uuid.since(7),
      errorCode,
      errorMessage: optionalString.since(1),
      topicConfigErrorCode: errorCode.since(5).tag(0),
      numPartitions: int32.since(5).default(-1),
      replicationFactor: int16.since(5).default(-1),
      configs: list({
        name: string,
        value: optionalString,
        readOnly: bool,
        configSource: int8.default(-1),
        isSensitive: bool,
      })
        .since(5)
        .nullable(),
    }),
  },
});

export const DeleteTopics = defineApi('DeleteTopics', {
  minVersion: 0,
  maxVersion: 6,
  flexibleSince: 4,
  request: {
    topics: list({ name: optionalString, topicId: uuid.default(ZERO_UUID) }).since(6),
    topicNames: array(string).until(5),
    timeoutMs: int32,
  },
  response: {
    throttleTimeMs: throttleTimeMs.since(1),
    responses: list({
      name: string.nullable(6),
      topicId: uuid.since(6),
      errorCode,
      errorMessage: optionalString.since(5),
    }),
  },
});

export const DeleteRecords = defineApi('DeleteRecords', {
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: {
    topics: list({ name: string, partitions: list({ partitionIndex: int32, offset: int64 }) }),
    timeoutMs: int32,
  },
  response: {
    throttleTimeMs,
    topics: list({
      name: string,
      partitions: list({ partitionIndex: int32, lowWatermark: int64, errorCode }),
    }),
  },
});

export const DescribeConfigs = defineApi('DescribeConfigs', {
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 4,
  request: {
    resources: list({
      resourceType: int8,
      resourceName: string,
      configurationKeys: array(string).nullable(),
    }),
    includeSynonyms: bool.since(1),
    includeDocumentation: bool.since(3),
  },
  response: {
    throttleTimeMs,
    results: list({
      errorCode,
      errorMessage: optionalString,
      resourceType: int8,
      resourceName: string,
      configs: list({
        name: string,
        value: optionalString,
        readOnly: bool,
        isDefault: bool.until(0),
        configSource: int8.since(1).default(-1),
        isSensitive: bool,
        synonyms: list({ name: string, value: optionalString, source: int8 }).since(1),
        configType: int8.since(3),
        documentation: optionalString.since(3),
      }),
    }),
  },
});

export const CreatePartitions = defineApi('CreatePartitions', {
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 2,
  request: {
    topics: list({ name: string, count: int32, assignments: list({ brokerIds: array(int32) }).nullable() }),
    timeoutMs: int32,
    validateOnly: bool,
  },
  response: { throttleTimeMs, results: list({ name: string, errorCode, errorMessage: optionalString }) },
});

const alteredResources = {
  throttleTimeMs,
  responses: list({ errorCode, errorMessage: optionalString, resourceType: int8, resourceName: string }),
};

export const AlterConfigs = defineApi('AlterConfigs', {
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: {
    resources: list({
      resourceType: int8,
      resourceName: string,
      configs: list({ name: string, value: optionalString }),
    }),
    validateOnly: bool,
  },
  response: alteredResources,
});

export const IncrementalAlterConfigs = defineApi('IncrementalAlterConfigs', {
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 1,
  request: {
    resources: list({
      resourceType: int8,
      resourceName: string,
      configs: list({ name: string, configOperation: int8, value: optionalString }),
    }),
    validateOnly: bool,
  },
  response: alteredResources,
});

export const DescribeLogDirs = defineApi('DescribeLogDirs', {
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 2,
  request: { topics: list({ topic: string, partitions: array(int32) }).nullable() },
  response: {
    throttleTimeMs,
    errorCode: errorCode.since(3),
    results: list({
      errorCode,
      logDir: string,
      topics: list({
        name: string,
        partitions: list({
          partitionIndex: int32,
          partitionSize: int64,
          offsetLag: int64,
          isFutureKey: bool,
        }),
      }),
      totalBytes: int64.since(4).default(-1n),
      usableBytes: int64.since(4).default(-1n),
    }),
  },
});
