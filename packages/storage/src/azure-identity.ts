import { type AccessToken, DefaultAzureCredential, type TokenCredential } from '@azure/identity';
import { type Clock, withDeadline } from '@hedgerow/runtime';
import { CREDENTIALS_TIMEOUT_MS } from './refusals.js';

/**
 * The SDK renews a token in the background until it expires, and then leaves the failure unhandled, which would
 * end the process. So from then on it gets the expired token, for Azure to refuse, and asks again at each request.
 */
export function defaultIdentity(clock: Clock): TokenCredential {
  const credential = new DefaultAzureCredential();
  let latest: AccessToken | undefined;
  return {
    async getToken(scopes, options): Promise<AccessToken> {
      try {
        latest = await withDeadline(clock, CREDENTIALS_TIMEOUT_MS, 'Getting a token', (abortSignal) =>
          credential.getToken(scopes, { ...options, abortSignal }),
        );
      } catch (error) {
        if (!latest || clock.epochMs() < latest.expiresOnTimestamp) throw error;
      }
      return latest;
    },
  };
}
