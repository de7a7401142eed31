import type { S3Settings } from '@hedgerow/config';
import type { Clock } from '@hedgerow/runtime';
import { crc32 } from '@node-rs/crc32';
import {
  type ApiRequest,
  base64Checksum,
  basePathOf,
  bodyHeaders,
  type CloudApi,
  encodePath,
  publicUrl,
  type Reply,
  targetOf,
} from '../cloud/cloud-api.js';
import { CloudStore } from '../cloud/cloud-store.js';
import { exchange, succeeded } from '../cloud/exchange.js';
import { explainMissingCredentials, explainRefusal } from '../cloud/refusals.js';
import { type Expiring, renewing } from '../cloud/renewing.js';
import { readXml } from '../cloud/xml.js';
import type { HttpRequest } from '../http/connection.js';
import { ConnectionPool } from '../http/connection-pool.js';
import { pageSize } from '../listing.js';
import { type ListPage, type ListQuery, type ObjectStore, StoreError } from '../object-store.js';
import { codeOf } from '../store-call.js';
import type { StoreOptions } from '../store-options.js';
import { type S3Keys, s3Keys } from './s3-credentials.js';
import { resolveEndpoint, type S3Endpoint } from './s3-endpoint.js';
import { describeS3 } from './s3-errors.js';
import { S3Signer } from './s3-signer.js';

/** An S3 Express session lasts five minutes. It is left this long before its end, for requests that queue. */
const SESSION_MARGIN_MS = 30_000;

type Listing = Readonly<{
  Contents?: readonly Readonly<{ Key: string; Size: string; LastModified: string }>[];
  EncodingType?: string;
  IsTruncated?: string;
  NextContinuationToken?: string;
}>;

type SessionReply = Readonly<{
  Credentials: Readonly<{
    AccessKeyId: string;
    SecretAccessKey: string;
    SessionToken: string;
    Expiration: string;
  }>;
}>;

export async function openS3Store(settings: S3Settings, options: StoreOptions): Promise<ObjectStore> {
  const keys = await s3Keys(settings, options);
  const endpoint = await resolveEndpoint(settings);
  const maxConnections = settings.maxConnections ?? options.maxConnections;
  const pool = new ConnectionPool(endpoint.url, maxConnections, settings.verifyCertificate);
  return new CloudStore(new S3Api(settings, endpoint, keys, pool, options.clock), pool);
}

class S3Api implements CloudApi {
  readonly name = 'S3';
  readonly identity: string;
  readonly #bucketPath: string;
  readonly #signer: S3Signer;
  readonly #sessionKeys: (() => Promise<S3Keys>) | null;

  constructor(
    private readonly settings: S3Settings,
    private readonly endpoint: S3Endpoint,
    private readonly keys: (() => Promise<S3Keys>) | null,
    pool: ConnectionPool,
    clock: Clock,
  ) {
    const place = settings.endpoint ? publicUrl(new URL(settings.endpoint)) : settings.region;
    this.identity = `s3://${settings.bucket} at ${place}`;
    this.#bucketPath = `${basePathOf(endpoint.url)}/`;
    this.#signer = new S3Signer(endpoint, clock);
    const explain = (error: unknown): StoreError =>
      error instanceof StoreError ? error : explainMissingCredentials(describeS3(settings), codeOf(error));
    this.#sessionKeys =
      keys && endpoint.usesSessions
        ? renewing(clock, async (deadline) => this.#createSession(await keys(), pool, deadline), explain)
        : null;
  }

  get(key: string): ApiRequest {
    return { method: 'GET', path: this.#bucketPath + encodePath(key) };
  }

  put(key: string, parts: readonly Uint8Array[], ifAbsent: boolean): ApiRequest {
    const headers = {
      ...bodyHeaders(parts),
      ...(this.settings.verifyChecksums && { 'x-amz-checksum-crc32': base64Checksum(parts, crc32) }),
      ...(ifAbsent && { 'if-none-match': '*' }),
    };
    return { ...this.get(key), method: 'PUT', headers, body: parts };
  }

  /** One at a time: some stores refuse the batch call without a Content-MD5. */
  delete(key: string): ApiRequest {
    return { ...this.get(key), method: 'DELETE' };
  }

  list(query: ListQuery): ApiRequest {
    const { prefix, startAfter, page } = query;
    // S3 Express can't start after a key, and takes only whole directories as prefixes.
    const bounds =
      this.endpoint.signingName === 's3express'
        ? { prefix: prefix.slice(0, prefix.lastIndexOf('/') + 1) || undefined }
        : { prefix, 'start-after': startAfter || undefined };
    const paging = { 'max-keys': String(pageSize(query)), 'continuation-token': page };
    return {
      method: 'GET',
      path: this.#bucketPath,
      query: { 'list-type': '2', 'encoding-type': 'url', ...bounds, ...paging },
    };
  }

  async sign(request: ApiRequest): Promise<HttpRequest> {
    if (!this.keys) return { headers: {}, ...request, target: targetOf(request) };
    if (!this.#sessionKeys) return this.#signer.sign(request, await this.keys());
    const { sessionToken = '', ...keys } = await this.#sessionKeys();
    const headers = { ...request.headers, 'x-amz-s3session-token': sessionToken };
    return this.#signer.sign({ ...request, headers }, keys);
  }

  confirmPut({ headers }: Reply): void {
    if (headers.has('etag')) return;
    throw new StoreError('denied', 'An upload got no ETag: check inkless.storage.s3.endpoint.url');
  }

  saysTaken({ status }: Reply): boolean {
    return status === 412;
  }

  readListing({ text }: Reply): ListPage {
    const {
      Contents = [],
      EncodingType,
      IsTruncated,
      NextContinuationToken,
    } = readXml<Listing>(text, 'ListBucketResult');
    // A server that knows only the older listing call would seem to have no more keys.
    if (IsTruncated === 'true' && !NextContinuationToken) throw new SyntaxError();
    const objects = Contents.map(({ Key, Size, LastModified }) => ({
      key: EncodingType === 'url' ? decodeURIComponent(Key.replaceAll('+', ' ')) : Key,
      size: Number(Size),
      modifiedAtMs: Date.parse(LastModified),
    }));
    return { objects, nextPage: NextContinuationToken || undefined };
  }

  explain({ status, headers, text }: Reply): StoreError {
    const code = text.match(/<Code>(.*?)<\/Code>/)?.[1];
    const region = text.match(/<Region>([\w-]+)<\/Region>/)?.[1] ?? headers.get('x-amz-bucket-region');
    if (code === 'RequestTimeTooSkewed') this.#signer.useServerTime(headers.get('date'));
    return explainRefusal(describeS3(this.settings, region), status, code);
  }

  async #createSession(keys: S3Keys, pool: ConnectionPool, deadline: AbortSignal): Promise<Expiring<S3Keys>> {
    const request = this.#signer.sign(
      { method: 'GET', path: this.#bucketPath, query: { session: '' } },
      keys,
    );
    const reply = await exchange(pool, request, deadline);
    if (!succeeded(reply)) throw this.explain(reply);
    const { Credentials: session } = readXml<SessionReply>(reply.text, 'CreateSessionResult');
    const expiresAtMs = Date.parse(session.Expiration) + this.#signer.clockErrorMs - SESSION_MARGIN_MS;
    const value = {
      accessKeyId: session.AccessKeyId,
      secretAccessKey: session.SecretAccessKey,
      sessionToken: session.SessionToken,
    };
    return { value, expiresAtMs, renewAtMs: expiresAtMs - SESSION_MARGIN_MS };
  }
}
