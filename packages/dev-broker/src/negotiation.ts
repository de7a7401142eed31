import { ApiVersions, ErrorCode, encodeResponse, SaslHandshake } from '@hedgerow/protocol';
import { type Route, route } from './routes.js';

/** Adds ApiVersions, which lists the given routes, and a refusal of SASL that clients can report. */
export function withNegotiation(routes: readonly Route[]): ReadonlyMap<number, Route> {
  const sasl = route(SaslHandshake, () => ({
    errorCode: ErrorCode.UNSUPPORTED_SASL_MECHANISM,
    mechanisms: [],
  }));
  const apiKeys = [ApiVersions, sasl.api, ...routes.map(({ api }) => api)]
    .map(({ key, minVersion, maxVersion }) => ({ apiKey: key, minVersion, maxVersion }))
    .sort((a, b) => a.apiKey - b.apiKey);
  const versions: Route = {
    api: ApiVersions,
    async accept(_frame, { header: { apiVersion, correlationId } }) {
      // A newer client gets the list in the layout of version 0, and asks again.
      const known = apiVersion >= 0 && apiVersion <= ApiVersions.maxVersion;
      const errorCode = known ? ErrorCode.NONE : ErrorCode.UNSUPPORTED_VERSION;
      const reply = encodeResponse(ApiVersions, known ? apiVersion : 0, correlationId, {
        errorCode,
        apiKeys,
      });
      return { reply: Promise.resolve(reply) };
    },
  };
  return new Map([versions, sasl, ...routes].map((each) => [each.api.key, each]));
}
