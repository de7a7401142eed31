import { GetObjectCommand, S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';
import type { S3Settings } from '@hedgerow/config';
import { CREDENTIALS_TIMEOUT_MS } from '../cloud/renewing.js';
import { StoreError } from '../object-store.js';
import { codeOf } from '../store-call.js';

export type S3Endpoint = Readonly<{
  /** Of the bucket, which is in its host or its path. */
  url: URL;
  signingRegion: string;
  signingName: string;
  /** Whether requests are signed with the keys of an S3 Express session. */
  usesSessions: boolean;
}>;

export function sdkClient(settings: S3Settings, credentials: S3ClientConfig['credentials']): S3Client {
  return new S3Client({
    region: settings.region,
    endpoint: settings.endpoint,
    forcePathStyle: settings.pathStyle,
    credentials,
    defaultsMode: 'standard', // `auto` would ask the instance metadata service.
    // Only the calls that get credentials, such as to STS, use this handler.
    requestHandler: { requestTimeout: CREDENTIALS_TIMEOUT_MS, throwOnRequestTimeout: true },
  });
}

/**
 * Asks the SDK where it would send a request, and stops it there. Its rules know the partitions, FIPS, dual stack,
 * S3 Express, and the endpoints that the environment and profiles name.
 */
export async function resolveEndpoint(settings: S3Settings): Promise<S3Endpoint> {
  const client = sdkClient(settings, { accessKeyId: 'unused', secretAccessKey: 'unused' });
  try {
    return await new Promise((resolve, reject) => {
      const command = new GetObjectCommand({ Bucket: settings.bucket, Key: 'unused' });
      command.middlewareStack.add(
        (_next, context) => async () => {
          const { endpointV2 } = context;
          if (!endpointV2) throw new TypeError();
          const scheme = endpointV2.properties?.authSchemes?.[0];
          resolve({
            url: endpointV2.url,
            signingRegion: scheme?.signingRegion ?? settings.region,
            signingName: scheme?.signingName ?? 's3',
            usesSessions: scheme?.name === 'sigv4-s3express',
          });
          return { response: {}, output: { $metadata: {} } };
        },
        { step: 'serialize', priority: 'low' },
      );
      client.send(command).catch(reject);
    });
  } catch (error) {
    throw new StoreError(
      'denied',
      `The AWS SDK could not make a request (${codeOf(error)}): check the inkless.storage.s3 bucket, region and endpoint`,
    );
  } finally {
    client.destroy();
  }
}
