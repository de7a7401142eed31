import type { S3Settings } from '@hedgerow/config';
import type { KnownRefusal, Vendor } from '../cloud/refusals.js';

export function describeS3({ bucket, region, credentials }: S3Settings, bucketRegion?: string): Vendor {
  const credentialKeys = {
    static: 'inkless.storage.aws.access.key.id and inkless.storage.aws.secret.access.key',
    file: 'the keys in inkless.storage.aws.credentials.file',
    provider: 'the credentials of inkless.storage.aws.credentials.provider.class',
    anonymous: 'the anonymous access of inkless.storage.aws.credentials.provider.class',
    default: "the AWS SDK's default credentials (inkless.storage.aws.access.key.id is not set)",
  }[credentials.kind];
  const wrongRegion: KnownRefusal = [
    'denied',
    `bucket ${bucket} is ${bucketRegion ? `in ${bucketRegion}, ` : ''}not in region ${region}; fix inkless.storage.s3.region`,
  ];
  const badBucket: KnownRefusal = [
    'denied',
    `bucket ${bucket} does not exist; fix inkless.storage.s3.bucket.name`,
  ];
  const badCredentials: KnownRefusal = [
    'denied',
    `the credentials are wrong or expired; check ${credentialKeys}`,
  ];
  return {
    name: 'S3',
    credentialKeys,
    endpointKey: 'inkless.storage.s3.endpoint.url and inkless.storage.s3.path.style.access.enabled',
    refusals: {
      NoSuchKey: ['missing', 'no such object'],
      InvalidRequest: [
        'denied',
        'the request was refused; a bucket with Object Lock needs inkless.storage.aws.checksum.check.enabled=true',
      ],
      NotImplemented: [
        'denied',
        'it lacks a feature; if it refuses checksums, set inkless.storage.aws.checksum.check.enabled=false',
      ],
      NoSuchBucket: badBucket,
      InvalidBucketName: badBucket,
      PermanentRedirect: wrongRegion,
      AuthorizationHeaderMalformed: wrongRegion,
      IllegalLocationConstraintException: wrongRegion,
      InvalidRegion: wrongRegion,
      InvalidAccessKeyId: badCredentials,
      SignatureDoesNotMatch: badCredentials,
      InvalidToken: badCredentials,
      InvalidTokenId: badCredentials,
      ExpiredToken: badCredentials,
      ExpiredTokenException: badCredentials,
      InvalidIdentityToken: badCredentials,
      AccessDenied: [
        'denied',
        `check the permissions of ${credentialKeys}; without s3:ListBucket a missing object is refused too`,
      ],
      InvalidObjectState: [
        'denied',
        "the object is in an archive storage class; check the bucket's lifecycle rules",
      ],
      // The signer has by now learnt the server's time, so the next request will do.
      RequestTimeTooSkewed: ['transient', "this machine's clock is wrong"],
      RequestTimeout: ['transient', 'the upload was too slow'],
      BadDigest: ['transient', 'the upload was damaged on its way'],
      XAmzContentChecksumMismatch: ['transient', 'the upload was damaged on its way'],
      XAmzContentSHA256Mismatch: ['transient', 'the upload was damaged on its way'],
      TemporaryRedirect: ['transient', 'a new bucket is not yet known to DNS'],
    },
  };
}
