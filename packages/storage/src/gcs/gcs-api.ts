import type { GcsSettings } from '@hedgerow/config';
import { crc32c } from '@node-rs/crc32';
import {
  type ApiRequest,
  base64Checksum,
  basePathOf,
  bodyHeaders,
  type CloudApi,
  encodeText,
  publicUrl,
  type Reply,
  targetOf,
} from '../cloud/cloud-api.js';
import { CloudStore } from '../cloud/cloud-store.js';
import { explainRefusal, type Vendor } from '../cloud/refusals.js';
import type { HttpRequest } from '../http/connection.js';
import { ConnectionPool } from '../http/connection-pool.js';
import { pageSize } from '../listing.js';
import { type ListPage, type ListQuery, type ObjectStore, StoreError } from '../object-store.js';
import type { StoreOptions } from '../store-options.js';
import { type Authorize, gcsAuthorizer } from './gcs-credentials.js';

type Listing = Readonly<{
  kind?: string;
  items?: readonly Readonly<{ name: string; size?: string; updated: string }>[];
  nextPageToken?: string;
}>;

export async function openGcsStore(settings: GcsSettings, options: StoreOptions): Promise<ObjectStore> {
  const vendor = describeGcs(settings);
  const address = settings.endpoint ?? (process.env.STORAGE_EMULATOR_HOST || 'storage.googleapis.com');
  const endpoint = new URL(address.includes('://') ? address : `https://${address}`);
  const authorize = await gcsAuthorizer(settings.credentials, vendor, options);
  const api = new GcsApi(settings.bucket, endpoint, vendor, authorize);
  return new CloudStore(api, new ConnectionPool(endpoint, options.maxConnections, true));
}

/** The JSON API. */
class GcsApi implements CloudApi {
  readonly name = 'GCS';
  readonly identity: string;
  readonly #base: string;
  readonly #objects: string;

  constructor(
    bucket: string,
    endpoint: URL,
    private readonly vendor: Vendor,
    private readonly authorize: Authorize,
  ) {
    this.identity = `gs://${bucket} at ${publicUrl(endpoint)}`;
    this.#base = basePathOf(endpoint);
    this.#objects = `/storage/v1/b/${encodeText(bucket)}/o`;
  }

  get(key: string): ApiRequest {
    return {
      method: 'GET',
      path: `${this.#base}/download${this.#objects}/${encodeText(key)}`,
      query: { alt: 'media' },
    };
  }

  put(key: string, parts: readonly Uint8Array[], ifAbsent: boolean): ApiRequest {
    return {
      method: 'POST',
      path: `${this.#base}/upload${this.#objects}`,
      query: { uploadType: 'media', name: key, ifGenerationMatch: ifAbsent ? '0' : undefined },
      headers: { ...bodyHeaders(parts), 'x-goog-hash': `crc32c=${base64Checksum(parts, crc32c)}` },
      body: parts,
    };
  }

  delete(key: string): ApiRequest {
    return { method: 'DELETE', path: `${this.#base}${this.#objects}/${encodeText(key)}` };
  }

  list(query: ListQuery): ApiRequest {
    const { prefix, startAfter: startOffset, page: pageToken } = query;
    const maxResults = String(pageSize(query));
    return {
      method: 'GET',
      path: this.#base + this.#objects,
      query: { prefix, startOffset, maxResults, pageToken },
    };
  }

  async sign(request: ApiRequest): Promise<HttpRequest> {
    const { method, headers, body } = request;
    return { method, target: targetOf(request), headers: { ...headers, ...(await this.authorize()) }, body };
  }

  confirmPut({ text }: Reply, key: string): void {
    if (text && JSON.parse(text)?.name === key) return;
    throw new StoreError('denied', 'An upload was not confirmed: check inkless.storage.gcs.endpoint.url');
  }

  saysTaken({ status }: Reply): boolean {
    return status === 412;
  }

  readListing({ text }: Reply): ListPage {
    const { kind, items = [], nextPageToken }: Listing = JSON.parse(text);
    if (kind !== 'storage#objects') throw new SyntaxError();
    const objects = items.map(({ name, size = '0', updated }) => ({
      key: name,
      size: Number(size),
      modifiedAtMs: Date.parse(updated),
    }));
    return { objects, nextPage: nextPageToken || undefined };
  }

  explain({ status, text }: Reply, aboutObject: boolean): StoreError | null {
    if (status !== 404) return explainRefusal(this.vendor, status, text.match(/"reason":\s*"(\w+)"/)?.[1]);
    // GCS gives one code for both cases, and tells them apart only in words. Emulators don't.
    if (text.includes('No such object')) return explainRefusal(this.vendor, status, 'NoSuchObject');
    if (aboutObject && !text.includes('bucket does not exist')) return null;
    return explainRefusal(this.vendor, status, 'NoSuchBucket');
  }
}

function describeGcs({ bucket, credentials }: GcsSettings): Vendor {
  const form = { json: 'json', file: 'path', default: 'default', anonymous: 'default' }[credentials.kind];
  return {
    name: 'GCS',
    credentialKeys: `the credentials of inkless.storage.gcs.credentials.${form}`,
    endpointKey: 'inkless.storage.gcs.endpoint.url and inkless.storage.gcs.bucket.name',
    refusals: {
      NoSuchObject: ['missing', 'no such object'],
      NoSuchBucket: ['denied', `bucket ${bucket} does not exist; fix inkless.storage.gcs.bucket.name`],
      rateLimitExceeded: ['throttled', 'it asks for fewer requests'],
    },
  };
}
