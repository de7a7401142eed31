import type { AzureSettings } from '@hedgerow/config';
import {
  type ApiRequest,
  basePathOf,
  bodyHeaders,
  type CloudApi,
  encodePath,
  encodeText,
  type Reply,
  targetOf,
} from '../cloud/cloud-api.js';
import { CloudStore } from '../cloud/cloud-store.js';
import { explainRefusal, type KnownRefusal, type Vendor } from '../cloud/refusals.js';
import { readXml } from '../cloud/xml.js';
import type { HttpRequest } from '../http/connection.js';
import { ConnectionPool } from '../http/connection-pool.js';
import { pageSize } from '../listing.js';
import { type ListPage, type ListQuery, type ObjectStore, StoreError } from '../object-store.js';
import type { StoreOptions } from '../store-options.js';
import { type AddCredentials, azureCredentials } from './azure-credentials.js';
import { parseConnectionString } from './connection-string.js';

/** The first whose listings can start at a key. */
const API_VERSION = '2026-02-06';

type ListedBlob = Readonly<{
  Name: string;
  Properties: Readonly<{ 'Content-Length': string; 'Last-Modified': string; ResourceType?: string }>;
}>;

type Listing = Readonly<{ Blobs?: Readonly<{ Blob?: readonly ListedBlob[] }>; NextMarker?: string }>;

export async function openAzureStore(settings: AzureSettings, options: StoreOptions): Promise<ObjectStore> {
  const { container, credentials } = settings;
  const vendor = describeAzure(settings);
  const account =
    credentials.kind === 'connection-string'
      ? parseConnectionString(credentials.connectionString)
      : credentials;
  if (typeof account === 'string')
    throw new StoreError('denied', `Can't use ${vendor.credentialKeys}: ${account}`);
  const endpoint = new URL(account.endpoint);
  const api = new AzureApi(
    endpoint,
    container,
    vendor,
    await azureCredentials(account, vendor, options.clock),
  );
  return new CloudStore(api, new ConnectionPool(endpoint, options.maxConnections, true));
}

class AzureApi implements CloudApi {
  readonly name = 'Azure';
  readonly identity: string;
  readonly #containerPath: string;

  constructor(
    endpoint: URL,
    container: string,
    private readonly vendor: Vendor,
    private readonly addCredentials: AddCredentials,
  ) {
    this.#containerPath = `${basePathOf(endpoint)}/${encodeText(container)}`;
    this.identity = `azure:${endpoint.origin}${this.#containerPath}`;
  }

  get(key: string): ApiRequest {
    // A URL drops `.` and `..` segments, so such a key would name another blob or the container itself.
    if (/(^|\/)\.\.?(\/|$)/.test(key))
      throw new StoreError('denied', "The object's key is not a valid blob name");
    return { method: 'GET', path: `${this.#containerPath}/${encodePath(key)}` };
  }

  put(key: string, parts: readonly Uint8Array[], ifAbsent: boolean): ApiRequest {
    const headers = {
      ...bodyHeaders(parts),
      'x-ms-blob-type': 'BlockBlob',
      ...(ifAbsent && { 'if-none-match': '*' }),
    };
    return { ...this.get(key), method: 'PUT', headers, body: parts };
  }

  delete(key: string): ApiRequest {
    return { ...this.get(key), method: 'DELETE' };
  }

  list(query: ListQuery): ApiRequest {
    const { prefix, startAfter: startFrom, page: marker } = query;
    // The SDK's signer leaves empty values out, and the service would not.
    const paging = {
      prefix: prefix || undefined,
      startFrom: startFrom || undefined,
      marker,
      maxresults: String(pageSize(query)),
    };
    return {
      method: 'GET',
      path: this.#containerPath,
      query: { restype: 'container', comp: 'list', ...paging },
    };
  }

  sign(request: ApiRequest): Promise<HttpRequest> {
    const headers = { ...request.headers, 'x-ms-version': API_VERSION };
    return this.addCredentials({
      method: request.method,
      target: targetOf(request),
      headers,
      body: request.body,
    });
  }

  confirmPut({ status }: Reply): void {
    if (status === 201) return;
    throw new StoreError('denied', `An upload was not confirmed: check ${this.vendor.endpointKey}`);
  }

  saysTaken({ status, headers }: Reply): boolean {
    return headers.get('x-ms-error-code') === 'BlobAlreadyExists' || status === 412;
  }

  readListing({ text }: Reply): ListPage {
    const { Blobs, NextMarker } = readXml<Listing>(text, 'EnumerationResults');
    const objects = (Blobs?.Blob ?? [])
      // An account with a hierarchical namespace lists its directories too.
      .filter(({ Properties }) => Properties.ResourceType !== 'directory')
      .map(({ Name, Properties }) => ({
        key: Name,
        size: Number(Properties['Content-Length']),
        modifiedAtMs: Date.parse(Properties['Last-Modified']),
      }));
    return { objects, nextPage: NextMarker || undefined };
  }

  explain({ status, headers }: Reply): StoreError {
    return explainRefusal(this.vendor, status, headers.get('x-ms-error-code'));
  }
}

function describeAzure({ container, credentials }: AzureSettings): Vendor {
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
