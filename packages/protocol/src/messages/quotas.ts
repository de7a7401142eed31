import { defineApi } from '../schema/api.js';
import { bool, float64, int8, list, string } from '../schema/fields.js';
import { errorCode, optionalString, throttleTimeMs } from './common.js';

export const DescribeClientQuotas = defineApi('DescribeClientQuotas', {
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 1,
  request: {
    components: list({ entityType: string, matchType: int8, match: optionalString }),
    strict: bool,
  },
  response: {
    throttleTimeMs,
    errorCode,
    errorMessage: optionalString,
    entries: list({
      /** A null name stands for the default user, or the default client id. */
      entity: list({ entityType: string, entityName: optionalString }),
      values: list({ key: string, value: float64 }),
    }).nullable(),
  },
});
