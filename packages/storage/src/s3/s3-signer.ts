import { createHash, createHmac, createSecretKey, hash, type KeyObject } from 'node:crypto';
import type { Clock } from '@hedgerow/runtime';
import { type ApiRequest, encodeText, givenParameters, targetOf } from '../cloud/cloud-api.js';
import type { HttpRequest } from '../http/connection.js';
import type { S3Keys } from './s3-credentials.js';
import type { S3Endpoint } from './s3-endpoint.js';

const ALGORITHM = 'AWS4-HMAC-SHA256';
const EMPTY_PAYLOAD = hash('sha256', '');

const byName = ([a]: readonly [string, string], [b]: readonly [string, string]): number => (a < b ? -1 : 1);

/** Signature Version 4. The SDK's signer took 15% of the main thread in small reads; the tests hold this one to it. */
export class S3Signer {
  /** How far our clock is ahead of the server's. */
  clockErrorMs = 0;
  #derived: Readonly<{ secret: string; scope: string; key: KeyObject }> | null = null;

  constructor(
    private readonly endpoint: S3Endpoint,
    private readonly clock: Clock,
  ) {}

  /** S3 refuses a signature whose time is 15 minutes off its own. */
  useServerTime(httpDate: string | undefined): void {
    this.clockErrorMs = this.clock.epochMs() - Date.parse(httpDate ?? '') || 0;
  }

  sign(request: ApiRequest, { accessKeyId, secretAccessKey, sessionToken }: S3Keys): HttpRequest {
    const { url, signingRegion, signingName } = this.endpoint;
    const { method, path, body } = request;
    const time = new Date(this.clock.epochMs() - this.clockErrorMs).toISOString().replace(/[-:]|\.\d+/g, '');
    const scope = `${time.slice(0, 8)}/${signingRegion}/${signingName}/aws4_request`;
    const payloadHash = this.#payloadHash(request);
    const headers: Record<string, string> = {
      host: url.host,
      'x-amz-content-sha256': payloadHash,
      'x-amz-date': time,
      ...request.headers,
    };
    if (sessionToken) headers['x-amz-security-token'] = sessionToken;

    const signed = Object.entries(headers).sort(byName);
    const names = signed.map(([name]) => name).join(';');
    const lines = signed.map(([name, value]) => `${name}:${value.trim().replace(/\s+/g, ' ')}\n`).join('');
    const query = givenParameters(request.query)
      .sort(byName)
      .map(([name, value]) => `${name}=${encodeText(value)}`)
      .join('&');
    const digest = hash('sha256', `${method}\n${path}\n${query}\n${lines}\n${names}\n${payloadHash}`);
    const signature = createHmac('sha256', this.#keyFor(secretAccessKey, scope))
      .update(`${ALGORITHM}\n${time}\n${scope}\n${digest}`)
      .digest('hex');
    headers.authorization = `${ALGORITHM} Credential=${accessKeyId}/${scope}, SignedHeaders=${names}, Signature=${signature}`;
    return { method, target: targetOf(request), headers, body };
  }

  #keyFor(secret: string, scope: string): KeyObject {
    if (this.#derived?.secret === secret && this.#derived.scope === scope) return this.#derived.key;
    let key: Buffer = Buffer.from(`AWS4${secret}`);
    for (const part of scope.split('/')) key = createHmac('sha256', key).update(part).digest();
    this.#derived = { secret, scope, key: createSecretKey(key) };
    return this.#derived.key;
  }

  #payloadHash({ body, headers }: ApiRequest): string {
    if (!body) return EMPTY_PAYLOAD;
    // TLS guards against tampering and the signed checksum against damage, for a fraction of SHA-256's cost.
    if (this.endpoint.url.protocol === 'https:' && headers?.['x-amz-checksum-crc32'])
      return 'UNSIGNED-PAYLOAD';
    return body.reduce((sum, part) => sum.update(part), createHash('sha256')).digest('hex');
  }
}
