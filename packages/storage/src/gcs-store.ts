import { readFile } from 'node:fs/promises';
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { Storage, type StorageOptions } from '@google-cloud/storage';
import type { GcsCredentials, GcsSettings } from '@hedgerow/config';
import { crc32c } from '@node-rs/crc32';
import { ConnectionPool, publicUrl, targetOf } from './connection-pool.js';
import {
  base64Checksum,
  rangeHeader,
  receiveDocument,
  receiveRange,
  receiveWhole,
  succeeded,
} from './http-body.js';
import { afterStart, pageSize } from './listing.js';
import {
  type ByteRange,
  type ListPage,
  type ListQuery,
  type ObjectStore,
  StoreError,
} from './object-store.js';
import {
  CREDENTIALS_TIMEOUT_MS,
  explainMissingCredentials,
  explainRefusal,
  type Service,
} from './refusals.js';
import { codeOf, ignoringMissing, storeCall, unlessTaken } from './store-call.js';

type Authorize = () => Promise<OutgoingHttpHeaders>;
type GcsCall = Readonly<{
  method: string;
  path: string;
  headers?: OutgoingHttpHeaders;
  body?: readonly Uint8Array[];
}>;

/**
 * The SDK supplies the endpoint, the credentials and their renewal. Its transfer methods are not used: they
 * can't be cancelled before the headers, and cancelling one later destroys every connection of the process.
 */
export async function openGcsStore(settings: GcsSettings, maxConnections: number): Promise<ObjectStore> {
  const service = describeGcs(settings);
  const sdk = new Storage({
    apiEndpoint: settings.endpoint,
    projectId: 'unused', // Objects need none, and unset it is looked for on the metadata server.
    clientOptions: { transporterOptions: { timeout: CREDENTIALS_TIMEOUT_MS } },
    credentials: await keyOf(settings.credentials, service),
  });
  const authorize: Authorize = async () => {
    if (settings.credentials.kind === 'anonymous') return {};
    return sdk.authClient.getRequestHeaders().catch((error: unknown) => {
      const status = (error as { response?: { status?: number } }).response?.status;
      throw explainMissingCredentials(service, status ? String(status) : codeOf(error));
    });
  };
  return new GcsStore(settings.bucket, publicUrl(sdk.apiEndpoint), service, authorize, maxConnections);
}

class GcsStore implements ObjectStore {
  readonly identity: string;
  readonly #endpoint: string;
  readonly #objects: string;
  readonly #service: Service;
  readonly #authorize: Authorize;
  readonly #pool: ConnectionPool;
  #bucketSeen = false;

  constructor(
    bucket: string,
    endpoint: string,
    service: Service,
    authorize: Authorize,
    maxConnections: number,
  ) {
    this.identity = `gs://${bucket} at ${endpoint}`;
    this.#endpoint = endpoint;
    this.#objects = `/storage/v1/b/${encodeURIComponent(bucket)}/o`;
    this.#service = service;
    this.#authorize = authorize;
    this.#pool = new ConnectionPool(maxConnections);
  }

  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void> {
    return storeCall(signal, explainUnexpected, async () => {
      const path = `/download${this.#objects}/${encodeURIComponent(key)}?alt=media`;
      const response = await this.#send(
        { method: 'GET', path, headers: { range: rangeHeader(range) } },
        signal,
      );
      await receiveRange(response, range, signal, onChunk);
    });
  }

  async write(
    key: string,
    parts: readonly Uint8Array[],
    signal: AbortSignal,
    ifAbsent = false,
  ): Promise<void> {
    const headers = {
      'content-type': 'application/octet-stream',
      'content-length': parts.reduce((sum, part) => sum + part.length, 0),
      'x-goog-hash': `crc32c=${base64Checksum(parts, crc32c)}`,
    };
    const path = `/upload${this.#objects}?uploadType=media&name=${encodeURIComponent(key)}${ifAbsent ? '&ifGenerationMatch=0' : ''}`;
    const stored = await this.#exchange({ method: 'POST', path, headers, body: parts }, signal);
    // Any web server can say 200. Taking that for a stored object would lose records.
    if ((stored as { name?: string } | null)?.name !== key) {
      throw new StoreError('denied', 'An upload was not confirmed: check inkless.storage.gcs.endpoint.url');
    }
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    const path = `${this.#objects}/${encodeURIComponent(key)}`;
    return ignoringMissing(this.#exchange({ method: 'DELETE', path }, signal));
  }

  async probe(signal: AbortSignal): Promise<void> {
    await this.#exchange({ method: 'GET', path: `${this.#objects}?maxResults=1` }, signal);
  }

  async warmUp(connections: number, signal: AbortSignal): Promise<void> {
    await Promise.all(Array.from({ length: connections }, () => this.probe(signal)));
  }

  create(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<boolean> {
    return unlessTaken(this.write(key, parts, signal, true));
  }

  readWhole(key: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
    return storeCall(signal, explainUnexpected, async () => {
      const path = `/download${this.#objects}/${encodeURIComponent(key)}?alt=media`;
      return receiveWhole(await this.#send({ method: 'GET', path }, signal), maxBytes);
    });
  }

  async list(query: ListQuery, signal: AbortSignal): Promise<ListPage> {
    const search = new URLSearchParams({ prefix: query.prefix, maxResults: String(pageSize(query)) });
    if (query.startAfter) search.set('startOffset', query.startAfter);
    if (query.page) search.set('pageToken', query.page);
    const reply = (await this.#exchange({ method: 'GET', path: `${this.#objects}?${search}` }, signal)) as {
      items?: { name: string; size: string; updated: string }[];
      nextPageToken?: string;
    };
    const objects = (reply.items ?? []).map(({ name, size, updated }) => ({
      key: name,
      size: Number(size ?? 0),
      modifiedAtMs: Date.parse(updated),
    }));
    return { objects: afterStart(objects, query), nextPage: reply.nextPageToken || undefined };
  }

  close(): void {
    this.#pool.close();
  }

  #exchange(call: GcsCall, signal: AbortSignal): Promise<unknown> {
    return storeCall(signal, explainUnexpected, async () => {
      const document = await receiveDocument(await this.#send(call, signal));
      return document.length > 0 ? JSON.parse(document.toString()) : {};
    });
  }

  async #send(call: GcsCall, signal: AbortSignal): Promise<IncomingMessage> {
    const headers = { ...call.headers, ...(await this.#authorize()) };
    const response = await this.#pool.send(
      { ...call, ...targetOf(this.#endpoint + call.path), headers },
      signal,
    );
    if (succeeded(response)) {
      this.#bucketSeen = true;
      return response;
    }
    const text = (await receiveDocument(response)).toString();
    const status = response.statusCode ?? 0;
    const code = status === 404 ? await this.#whatIsAbsent(call, text, signal) : undefined;
    throw explainRefusal(this.#service, status, code ?? text.match(/"reason":\s*"(\w+)"/)?.[1]);
  }

  /** GCS gives one code for both cases, and tells them apart only in words. */
  async #whatIsAbsent({ path }: GcsCall, text: string, signal: AbortSignal): Promise<string> {
    if (text.includes('No such object')) return 'NoSuchObject';
    const namesObject = path.includes(`${this.#objects}/`);
    if (!namesObject || text.includes('bucket does not exist')) return 'NoSuchBucket';
    // Emulators say neither. Until the bucket has answered once, ask whether it is there.
    if (!this.#bucketSeen) await this.probe(signal);
    return 'NoSuchObject';
  }
}

function explainUnexpected(error: unknown): StoreError {
  return new StoreError('transient', `The reply of GCS could not be understood (${codeOf(error)})`);
}

async function keyOf(credentials: GcsCredentials, service: Service): Promise<StorageOptions['credentials']> {
  if (credentials.kind === 'default' || credentials.kind === 'anonymous') return undefined;
  try {
    const json = credentials.kind === 'json' ? credentials.json : await readFile(credentials.path, 'utf8');
    const key = JSON.parse(json.trim());
    // Given nothing, the SDK would quietly use the machine's own identity.
    if (typeof key?.type !== 'string') throw new SyntaxError();
    return key;
  } catch (error) {
    const reason = codeOf(error) === 'SyntaxError' ? 'not a JSON key' : codeOf(error);
    throw explainMissingCredentials(service, reason);
  }
}

function describeGcs({ bucket, credentials }: GcsSettings): Service {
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
