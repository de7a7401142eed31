import { createHttpHeaders, createPipelineRequest, type HttpMethods } from '@azure/core-rest-pipeline';
import { storageSharedKeyCredentialPolicy } from '@azure/storage-common';
import type { Clock } from '@hedgerow/runtime';
import { explainMissingCredentials, type Vendor } from '../cloud/refusals.js';
import { renewing } from '../cloud/renewing.js';
import type { HttpRequest } from '../http/connection.js';
import { codeOf } from '../store-call.js';
import type { AzureAccount } from './connection-string.js';

const SCOPE = 'https://storage.azure.com/.default';
const RENEW_EARLY_MS = 2 * 60_000;
/** A token is left this long before its end, for requests that queue. */
const EXPIRY_MARGIN_MS = 10_000;

export type AddCredentials = (request: HttpRequest) => Promise<HttpRequest>;

export async function azureCredentials(
  account: AzureAccount,
  vendor: Vendor,
  clock: Clock,
): Promise<AddCredentials> {
  const endpoint = new URL(account.endpoint);
  switch (account.kind) {
    case 'key':
      return withSharedKey(endpoint, account.accountName, account.accountKey);
    case 'sas': {
      // Through a URL, which escapes whatever a request line can't hold.
      const token = new URL(`?${account.sasToken}`, endpoint).search.slice(1);
      return async (request) => ({
        ...request,
        target: `${request.target}${request.target.includes('?') ? '&' : '?'}${token}`,
      });
    }
    case 'default':
      if (endpoint.protocol !== 'https:')
        throw explainMissingCredentials(vendor, 'a token is sent only over HTTPS');
      return withDefaultIdentity(vendor, clock);
  }
}

function withSharedKey({ origin }: URL, accountName: string, accountKey: string): AddCredentials {
  const policy = storageSharedKeyCredentialPolicy({
    accountName,
    accountKey: Buffer.from(accountKey, 'base64'),
  });
  return async (request) => {
    const unsigned = createPipelineRequest({
      url: origin + request.target,
      method: request.method as HttpMethods,
      headers: createHttpHeaders(request.headers),
    });
    // The policy signs, and passes the request to a next step that here only hands it back.
    const { headers } = await policy.sendRequest(unsigned, async (signed) => ({
      request: signed,
      status: 200,
      headers: signed.headers,
    }));
    return { ...request, headers: headers.toJSON() };
  };
}

async function withDefaultIdentity(vendor: Vendor, clock: Clock): Promise<AddCredentials> {
  const { DefaultAzureCredential } = await import('@azure/identity');
  const credential = new DefaultAzureCredential();
  const currentToken = renewing(
    clock,
    async (abortSignal) => {
      const { token, expiresOnTimestamp, refreshAfterTimestamp } = await credential.getToken(SCOPE, {
        abortSignal,
      });
      return {
        value: token,
        renewAtMs: refreshAfterTimestamp ?? expiresOnTimestamp - RENEW_EARLY_MS,
        expiresAtMs: expiresOnTimestamp - EXPIRY_MARGIN_MS,
      };
    },
    (error) => explainMissingCredentials(vendor, codeOf(error)),
  );
  return async (request) => ({
    ...request,
    headers: { ...request.headers, authorization: `Bearer ${await currentToken()}` },
  });
}
