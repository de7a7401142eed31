import { defineApi } from '../schema/api.js';
import { array, bytes, int64, string } from '../schema/fields.js';
import { errorCode, optionalString } from './common.js';

export const SaslHandshake = defineApi('SaslHandshake', {
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: Number.POSITIVE_INFINITY,
  request: { mechanism: string },
  response: { errorCode, mechanisms: array(string) },
});

export const SaslAuthenticate = defineApi('SaslAuthenticate', {
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: { authBytes: bytes },
  response: { errorCode, errorMessage: optionalString, authBytes: bytes, sessionLifetimeMs: int64.since(1) },
});
