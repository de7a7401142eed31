/** Half-open: `end` is excluded, unlike in an HTTP Range header. */
export type ByteRange = Readonly<{ start: number; end: number }>;

/**
 * What a caller should do about a failure:
 * - `missing`: no such object; ask the index again.
 * - `denied`: credentials, permissions or a wrong bucket; retrying won't help.
 * - `throttled`: 503 or 429; send less.
 * - `transient`: a reset, a short body, a wrong range, another 5xx; retry.
 */
export type StoreErrorKind = 'missing' | 'denied' | 'throttled' | 'transient';

/** Its message names the cause, and never holds a secret or the object's key. */
export class StoreError extends Error {
  constructor(
    readonly kind: StoreErrorKind,
    message: string,
  ) {
    super(message);
    this.name = 'StoreError';
  }
}

export interface ObjectSource {
  /**
   * Makes exactly one request, with no retry and no deadline of its own, and hands over the range's bytes in
   * order as they arrive. A chunk is valid only during the call. Resolves once all of the range has come;
   * otherwise rejects with a `StoreError`. An abort frees the connection and rejects with `signal.reason`.
   */
  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void>;
}

/** `modifiedAtMs` is by the store's clock, which may count whole seconds. */
export type ListedObject = Readonly<{ key: string; size: number; modifiedAtMs: number }>;

export type ListQuery = Readonly<{
  prefix: string;
  /** Leaves out this key and all that sort before it. Reliable only among the names of one directory. */
  startAfter?: string;
  /** 1,000 by default, and at most. */
  maxKeys?: number;
  /** The `nextPage` of the page before, which the same query gave. */
  page?: string;
}>;

/** A page can be short, or even empty, and still have a next one. */
export type ListPage = Readonly<{ objects: readonly ListedObject[]; nextPage?: string }>;

/** Each instance has its own connections. Every call fails as `read` does. */
export interface ObjectStore extends ObjectSource {
  /** Names the bucket and endpoint, without secrets. Two stores with the same identity hold the same objects. */
  readonly identity: string;
  /** Resolves once the object is durable. It appears whole or not at all. */
  write(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<void>;
  /** Writes unless the key is taken, and says whether it did. Of several that race for a key, one wins. */
  create(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<boolean>;
  /** For a small object of unknown size. One that is larger than `maxBytes` is `denied`. */
  readWhole(key: string, maxBytes: number, signal: AbortSignal): Promise<Buffer>;
  /**
   * One page of the keys under a prefix. The names of one directory come in the order of their UTF-8 bytes, except
   * from S3 Express. Expect no order between directories: SeaweedFS puts `b/1` before `b-1`.
   */
  list(query: ListQuery, signal: AbortSignal): Promise<ListPage>;
  /** Deleting what is not there succeeds. */
  delete(key: string, signal: AbortSignal): Promise<void>;
  /** Shows that the bucket exists and admits us, by a listing of one key at most. */
  probe(signal: AbortSignal): Promise<void>;
  /** Gets credentials and opens connections, so that the first reads need not wait for either. */
  warmUp(connections: number, signal: AbortSignal): Promise<void>;
  close(): void;
}
