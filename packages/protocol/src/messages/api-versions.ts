import { defineApi } from '../schema/api.js';
import { bool, int16, int32, int64, list, string } from '../schema/fields.js';
import { errorCode, optionalString, throttleTimeMs } from './common.js';

export const ApiVersions = defineApi('ApiVersions', {
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: {
    clientSoftwareName: string.since(3),
    clientSoftwareVersion: string.since(3),
    /** Whom the client meant to reach (KIP-1242). */
    clusterId: optionalString.since(5),
    nodeId: int32.since(5).default(-1),
  },
  response: {
    errorCode,
    apiKeys: list({ apiKey: int16, minVersion: int16, maxVersion: int16 }),
    throttleTimeMs: throttleTimeMs.since(1),
    supportedFeatures: list({ name: string, minVersion: int16, maxVersion: int16 }).since(3).tag(0),
    finalizedFeaturesEpoch: int64.since(3).tag(1).default(-1n),
    finalizedFeatures: list({ name: string, maxVersionLevel: int16, minVersionLevel: int16 }).since(3).tag(2),
    zkMigrationReady: bool.since(3).tag(3),
  },
});
