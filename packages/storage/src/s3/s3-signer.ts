import { createHash } from 'node:crypto';
import type { Clock } from '@hedgerow/runtime';
import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import { type ApiRequest, givenParameters, targetOf } from '../cloud/cloud-api.js';
import type { HttpRequest } from '../http/connection.js';
import type { S3Keys } from './s3-credentials.js';
import type { S3Endpoint } from './s3-endpoint.js';

const EMPTY_PAYLOAD = createHash('sha256').digest('hex');

/** Signature Version 4, by the SDK's signer alone: its middleware costs several times as much as a small read. */
export class S3Signer {
  /** How far our clock is ahead of the server's. */
  clockErrorMs = 0;

  constructor(
    private readonly endpoint: S3Endpoint,
    private readonly clock: Clock,
  ) {}

  /** S3 refuses a signature whose time is 15 minutes off its own. */
  useServerTime(httpDate: string | undefined): void {
    this.clockErrorMs = this.clock.epochMs() - Date.parse(httpDate ?? '') || 0;
  }

  async sign(request: ApiRequest, credentials: S3Keys): Promise<HttpRequest> {
    const { url, signingRegion: region, signingName: service } = this.endpoint;
    const { method, path, body } = request;
    const signer = new SignatureV4({ credentials, region, service, sha256: Sha256, uriEscapePath: false });
    const { headers } = await signer.sign(
      {
        method,
        protocol: url.protocol,
        hostname: url.hostname,
        path,
        query: Object.fromEntries(givenParameters(request.query)),
        headers: { ...request.headers, host: url.host, 'x-amz-content-sha256': this.#payloadHash(request) },
      },
      { signingDate: new Date(this.clock.epochMs() - this.clockErrorMs) },
    );
    return { method, target: targetOf(request), headers, body };
  }

  #payloadHash({ body, headers }: ApiRequest): string {
    if (!body) return EMPTY_PAYLOAD;
    // TLS guards against tampering and the signed checksum against damage, for a fraction of SHA-256's cost.
    if (this.endpoint.url.protocol === 'https:' && headers?.['x-amz-checksum-crc32'])
      return 'UNSIGNED-PAYLOAD';
    return body.reduce((hash, part) => hash.update(part), createHash('sha256')).digest('hex');
  }
}
