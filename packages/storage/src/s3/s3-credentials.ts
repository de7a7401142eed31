import type { S3ClientConfig } from '@aws-sdk/client-s3';
import {
  fromEnv,
  fromHttp,
  fromIni,
  fromInstanceMetadata,
  fromProcess,
  fromTokenFile,
} from '@aws-sdk/credential-providers';
import { parseProperties, type S3Provider, type S3Settings } from '@hedgerow/config';
import { explainMissingCredentials } from '../cloud/refusals.js';
import { reloadingFile } from '../cloud/reloading-file.js';
import { renewing } from '../cloud/renewing.js';
import { StoreError } from '../object-store.js';
import { codeOf } from '../store-call.js';
import type { StoreOptions } from '../store-options.js';
import { sdkClient } from './s3-endpoint.js';
import { describeS3 } from './s3-errors.js';

const AWS = 'inkless.storage.aws.';
/** The SDK gives the same keys until this long before they expire. */
const RENEW_EARLY_MS = 5 * 60_000;

export type S3Keys = Readonly<{ accessKeyId: string; secretAccessKey: string; sessionToken?: string }>;

const PROVIDERS: Readonly<Record<S3Provider, () => S3ClientConfig['credentials']>> = {
  environment: fromEnv,
  profile: fromIni,
  process: fromProcess,
  'web-identity': fromTokenFile,
  container: fromHttp,
  instance: fromInstanceMetadata,
};

/** Gives the means to get the current keys, or `null` for anonymous requests. */
export async function s3Keys(
  settings: S3Settings,
  options: StoreOptions,
): Promise<(() => Promise<S3Keys>) | null> {
  const { credentials } = settings;
  switch (credentials.kind) {
    case 'anonymous':
      return null;
    case 'static':
      return async () => credentials;
    case 'file':
      return reloadingFile(
        { path: credentials.path, key: `${AWS}credentials.file`, cloud: 'S3', parse: parseKeys },
        options,
      );
    case 'provider':
      return keysFromSdk(settings, PROVIDERS[credentials.provider](), options);
    case 'default':
      return keysFromSdk(settings, undefined, options);
  }
}

/** Through a client, whose region and timeouts then apply to the provider's own requests. */
function keysFromSdk(
  settings: S3Settings,
  provider: S3ClientConfig['credentials'],
  { clock }: StoreOptions,
): () => Promise<S3Keys> {
  const { config } = sdkClient(settings, provider);
  return renewing(
    clock,
    async () => {
      const value = await config.credentials();
      const expiresAtMs = value.expiration?.getTime() ?? Number.POSITIVE_INFINITY;
      return { value, expiresAtMs, renewAtMs: expiresAtMs - RENEW_EARLY_MS };
    },
    (error) => {
      const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode ?? 0;
      return explainMissingCredentials(describeS3(settings), status >= 500 ? String(status) : codeOf(error));
    },
  );
}

function parseKeys(bytes: Buffer): S3Keys {
  const file = parseProperties(bytes);
  const required = (key: string): string => {
    const value = file.get(AWS + key);
    if (!value)
      throw new StoreError('denied', `The file of ${AWS}credentials.file does not set ${AWS}${key}`);
    return value;
  };
  return {
    accessKeyId: required('access.key.id'),
    secretAccessKey: required('secret.access.key'),
    sessionToken: file.get(`${AWS}session.token`) || undefined,
  };
}
