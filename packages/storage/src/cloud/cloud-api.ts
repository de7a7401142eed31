import type { HttpRequest } from '../http/connection.js';
import type { ResponseHead } from '../http/response-parser.js';
import type { ListPage, ListQuery, StoreError } from '../object-store.js';

export type Query = Readonly<Record<string, string | undefined>>;

/** A request before its credentials. `path` is encoded and `query` is not. */
export type ApiRequest = Readonly<{
  method: string;
  path: string;
  query?: Query;
  headers?: Readonly<Record<string, string>>;
  body?: readonly Uint8Array[];
}>;

export type Reply = ResponseHead & Readonly<{ text: string }>;

/** All that differs among S3, GCS and Azure. It sends nothing to the store: `CloudStore` does. */
export interface CloudApi {
  /** For messages. */
  readonly name: string;
  readonly identity: string;
  get(key: string): ApiRequest;
  put(key: string, parts: readonly Uint8Array[], ifAbsent: boolean): ApiRequest;
  delete(key: string): ApiRequest;
  list(query: ListQuery): ApiRequest;
  /** Adds the credentials, waiting for them if it must. Rejects with a `StoreError`. */
  sign(request: ApiRequest): Promise<HttpRequest>;
  /** Any web server can say 200. Taking that for a stored object would lose records, so this throws. */
  confirmPut(reply: Reply, key: string): void;
  /** Whether a refusal says that the key of a conditional put is taken. */
  saysTaken(reply: Reply): boolean;
  /** Throws unless the reply is a listing. It may hold keys that the query leaves out. */
  readListing(reply: Reply): ListPage;
  /** `null` for a 404 that does not say whether the object or the bucket is absent. */
  explain(reply: Reply, aboutObject: boolean): StoreError | null;
}

/** As RFC 3986 has it, which signatures assume. `encodeURIComponent` leaves five characters alone. */
export function encodeText(text: string): string {
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

export function encodePath(key: string): string {
  return encodeText(key).replaceAll('%2F', '/');
}

export function givenParameters(query: Query = {}): [name: string, value: string][] {
  return Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
}

export function targetOf({ path, query }: ApiRequest): string {
  const parameters = givenParameters(query).map(([name, value]) => `${name}=${encodeText(value)}`);
  return parameters.length > 0 ? `${path}?${parameters.join('&')}` : path;
}

/** The URL's path, to which more can be added. */
export function basePathOf({ pathname }: URL): string {
  return pathname.replace(/\/+$/, '');
}

/** A URL with nothing that could be a secret, spelled the same way however it was written. */
export function publicUrl(url: URL): string {
  return url.origin + basePathOf(url);
}

export function bodyHeaders(parts: readonly Uint8Array[]): Record<string, string> {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return { 'content-type': 'application/octet-stream', 'content-length': String(length) };
}

/** A 32-bit checksum of an upload, as its header wants it. */
export function base64Checksum(
  parts: readonly Uint8Array[],
  crc: (part: Uint8Array, soFar: number) => number,
): string {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(parts.reduce((soFar, part) => crc(part, soFar), 0));
  return bytes.toString('base64');
}
