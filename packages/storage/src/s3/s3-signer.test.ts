import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import fc from 'fast-check';
import { encodePath, givenParameters } from '../cloud/cloud-api.js';
import { S3Signer } from './s3-signer.js';

const text = fc.string({ unit: 'grapheme', maxLength: 12 });
const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const someOf = (names, value) => fc.dictionary(fc.constantFrom(...names), value, { noNullPrototype: true });

const request = fc.record({
  method: fc.constantFrom('GET', 'PUT', 'DELETE'),
  path: text.map((key) => `/bucket/${encodePath(key)}`),
  query: someOf(
    ['list-type', 'encoding-type', 'prefix', 'start-after', 'max-keys', 'continuation-token', 'session'],
    optional(text),
  ),
  headers: someOf(
    ['range', 'content-type', 'content-length', 'if-none-match', 'x-amz-s3session-token'],
    fc.stringMatching(/^[ a-z=*/+]{1,12}$/),
  ),
  body: optional(fc.array(fc.uint8Array())),
});
const credentials = fc.record({
  accessKeyId: fc.constantFrom('first', 'second'),
  secretAccessKey: fc.constantFrom('a secret', 'another/secret+é'),
  sessionToken: optional(fc.base64String()),
});

it.each([
  ['s3', 'http://127.0.0.1:9000'],
  ['s3express', 'https://bucket.example.test'],
])('signs for %s as the SDK does, while keys and days change', async (service, address) => {
  const [url, region] = [new URL(address), 'eu-west-1'];
  let nowMs = Date.UTC(2030, 11, 30);
  const signer = new S3Signer({ url, signingRegion: region, signingName: service }, { epochMs: () => nowMs });
  const property = fc.asyncProperty(request, credentials, async (request, credentials) => {
    nowMs += 3_456_789;
    const sdk = new SignatureV4({ credentials, region, service, sha256: Sha256, uriEscapePath: false });
    const { headers } = await sdk.sign(
      {
        ...request,
        query: Object.fromEntries(givenParameters(request.query)),
        headers: { ...request.headers, host: url.host },
        body: request.body && Buffer.concat(request.body),
      },
      { signingDate: new Date(nowMs) },
    );
    expect(signer.sign(request, credentials).headers).toEqual(headers);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
