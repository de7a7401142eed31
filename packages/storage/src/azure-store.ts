import type { IncomingMessage } from 'node:http';
import {
  createHttpHeaders,
  createPipelineRequest,
  type PipelineRequest,
  type PipelineResponse,
} from '@azure/core-rest-pipeline';
import { ContainerClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import type { AzureSettings } from '@hedgerow/config';
import type { Clock } from '@hedgerow/runtime';
import { ConnectionPool, publicUrl, targetOf } from './connection-pool.js';
import { rangeHeader, receiveDocument, receiveRange, receiveWhole, succeeded } from './http-body.js';
import { afterStart, pageSize } from './listing.js';
import {
  type ByteRange,
  type ListPage,
  type ListQuery,
  type ObjectStore,
  StoreError,
} from './object-store.js';
import type { StoreOptions } from './open-store.js';
import { explainMissingCredentials, explainRefusal, type KnownRefusal, type Service } from './refusals.js';
import { codeOf, ignoringMissing, storeCall, unlessTaken } from './store-call.js';

/** Policies that would send a second request, or send it elsewhere. */
const UNWANTED_POLICIES = ['storageRetryPolicy', 'redirectPolicy', 'proxyPolicy'];

export async function openAzureStore(
  settings: AzureSettings,
  { clock, maxConnections }: StoreOptions,
): Promise<ObjectStore> {
  const service = describeAzure(settings);
  const container = await connect(settings, clock).catch(() => {
    throw new StoreError('denied', `The Azure settings are malformed: check ${service.credentialKeys}`);
  });
  return new AzureStore(container, service, new ConnectionPool(maxConnections));
}

/** Opens up the SDK's request pipeline, which only a subclass may reach. */
class Container extends ContainerClient {
  sendThrough(sendRequest: (request: PipelineRequest) => Promise<PipelineResponse>): void {
    const { pipeline } = this.storageClientContext;
    for (const name of UNWANTED_POLICIES) pipeline.removePolicy({ name });
    pipeline.addPolicy({ name: 'connectionPool', sendRequest }, { afterPhase: 'Sign' });
  }

  /** `download` would build a client for each blob, and wrap the body in a stream that retries. */
  async getRange(
    key: string,
    range: ByteRange | undefined,
    abortSignal: AbortSignal,
  ): Promise<IncomingMessage> {
    const url = new URL(this.url);
    url.pathname += `/${key.split('/').map(encodeURIComponent).join('/')}`;
    const context = this.storageClientContext;
    const headers = createHttpHeaders({
      'x-ms-version': context.version,
      ...(range && { 'x-ms-range': rangeHeader(range) }),
    });
    const response = await context.sendRequest(
      createPipelineRequest({ url: url.href, headers, abortSignal }),
    );
    return response.readableStreamBody as IncomingMessage;
  }
}

async function connect({ container, credentials }: AzureSettings, clock: Clock): Promise<Container> {
  if (credentials.kind === 'connection-string') return new Container(credentials.connectionString, container);
  const url = `${publicUrl(credentials.endpoint)}/${encodeURIComponent(container)}`;
  switch (credentials.kind) {
    case 'key':
      return new Container(
        url,
        new StorageSharedKeyCredential(credentials.accountName, credentials.accountKey),
      );
    case 'sas':
      return new Container(`${url}?${credentials.sasToken}`);
    case 'default':
      return new Container(url, (await import('./azure-identity.js')).defaultIdentity(clock));
  }
}

class AzureStore implements ObjectStore {
  readonly identity: string;
  readonly #container: Container;
  readonly #service: Service;
  readonly #pool: ConnectionPool;
  readonly #explain = (error: unknown): StoreError => {
    const { statusCode, name } = error as { statusCode?: number; name?: string };
    return name === 'RestError' && statusCode
      ? explainRefusal(this.#service, statusCode, undefined)
      : explainMissingCredentials(this.#service, codeOf(error));
  };

  constructor(container: Container, service: Service, pool: ConnectionPool) {
    this.identity = `azure:${publicUrl(container.url)}`;
    this.#container = container;
    this.#service = service;
    this.#pool = pool;
    container.sendThrough((request) => this.#send(request));
  }

  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      await receiveRange(
        await this.#container.getRange(blobName(key), range, signal),
        range,
        signal,
        onChunk,
      );
    });
  }

  write(key: string, parts: readonly Uint8Array[], signal: AbortSignal, ifAbsent = false): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      const body = Buffer.concat(parts);
      await this.#container
        .getBlockBlobClient(blobName(key))
        .upload(body, body.length, { abortSignal: signal, conditions: ifAbsent ? { ifNoneMatch: '*' } : {} });
    });
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    return ignoringMissing(
      storeCall(signal, this.#explain, async () =>
        this.#container.deleteBlob(blobName(key), { abortSignal: signal }),
      ),
    );
  }

  async probe(signal: AbortSignal): Promise<void> {
    const pages = this.#container.listBlobsFlat({ abortSignal: signal }).byPage({ maxPageSize: 1 });
    await storeCall(signal, this.#explain, () => pages.next());
  }

  async warmUp(connections: number, signal: AbortSignal): Promise<void> {
    await Promise.all(Array.from({ length: connections }, () => this.probe(signal)));
  }

  create(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<boolean> {
    return unlessTaken(this.write(key, parts, signal, true));
  }

  readWhole(key: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
    return storeCall(signal, this.#explain, async () =>
      receiveWhole(await this.#container.getRange(blobName(key), undefined, signal), maxBytes),
    );
  }

  list(query: ListQuery, signal: AbortSignal): Promise<ListPage> {
    return storeCall(signal, this.#explain, async () => {
      const pages = this.#container
        .listBlobsFlat({ prefix: query.prefix, abortSignal: signal })
        .byPage({ maxPageSize: pageSize(query), continuationToken: query.page });
      const { segment, continuationToken } = (await pages.next())
        .value as import('@azure/storage-blob').ContainerListBlobFlatSegmentResponse;
      const objects = segment.blobItems.map(({ name, properties }) => ({
        key: name,
        size: properties.contentLength ?? 0,
        modifiedAtMs: Number(properties.lastModified),
      }));
      return { objects: afterStart(objects, query), nextPage: continuationToken || undefined };
    });
  }

  close(): void {
    this.#pool.close();
  }

  async #send(request: PipelineRequest): Promise<PipelineResponse> {
    const { method, url, body, abortSignal } = request;
    const call = {
      method,
      ...targetOf(url),
      headers: request.headers.toJSON(),
      body: body ? [body as Buffer] : [],
    };
    const response = await this.#pool.send(call, abortSignal as AbortSignal);
    const status = response.statusCode ?? 0;
    if (succeeded(response) && method === 'GET' && !url.includes('comp=list')) {
      return { request, status, headers: createHttpHeaders(), readableStreamBody: response };
    }
    const bodyAsText = (await receiveDocument(response)).toString();
    const headers = createHttpHeaders(response.headers as Record<string, string>);
    if (!succeeded(response)) throw explainRefusal(this.#service, status, headers.get('x-ms-error-code'));
    return { request, status, headers, bodyAsText };
  }
}

/** A URL drops `.` and `..` segments, so such a key would name another blob or the container itself. */
function blobName(key: string): string {
  if (key === '' || /(^|\/)\.\.?(\/|$)/.test(key)) {
    throw new StoreError('denied', "The object's key is not a valid blob name");
  }
  return key;
}

function describeAzure({ container, credentials }: AzureSettings): Service {
  const credentialKeys = {
    'connection-string': 'inkless.storage.azure.connection.string',
    key: 'inkless.storage.azure.account.name and inkless.storage.azure.account.key',
    sas: 'inkless.storage.azure.sas.token',
    default: 'the default Azure identity (inkless.storage.azure.account.key is not set)',
  }[credentials.kind];
  const badContainer: KnownRefusal = [
    'denied',
    `container ${container} does not exist; fix inkless.storage.azure.container.name`,
  ];
  return {
    name: 'Azure',
    credentialKeys,
    endpointKey:
      credentials.kind === 'connection-string' ? credentialKeys : 'inkless.storage.azure.endpoint.url',
    refusals: {
      BlobNotFound: ['missing', 'no such object'],
      ContainerNotFound: badContainer,
      ContainerBeingDeleted: badContainer,
      InvalidResourceName: badContainer,
      ResourceNotFound: ['denied', `check inkless.storage.azure.container.name and ${credentialKeys}`],
      InvalidAuthenticationInfo: ['denied', `check ${credentialKeys}`],
      BlobArchived: ['denied', "the object is in the archive tier; check the account's lifecycle rules"],
    },
  };
}
