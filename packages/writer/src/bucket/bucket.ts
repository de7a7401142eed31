import { type Clock, DeadlineError, sleep, withDeadline } from '@hedgerow/runtime';
import { type ByteRange, type ListedObject, type ObjectStore, StoreError } from '@hedgerow/storage';
import { rereading } from './damage.js';
import { decodeDocument, encodeDocument, MAX_DOCUMENT_BYTES } from './documents.js';

const ATTEMPTS = 3;
const BACKOFF_MS = 100;
const TIMEOUT_MS = 10_000;
const SLOWEST_BYTES_PER_MS = 256;

export const isMissing = (error: unknown): boolean => error instanceof StoreError && error.kind === 'missing';

export const mayPass = (error: unknown): boolean =>
  error instanceof DeadlineError ||
  (error instanceof StoreError && (error.kind === 'transient' || error.kind === 'throttled'));

/** The store, with deadlines and retries, for everything but uploads of records. */
export class Bucket {
  readonly #store: ObjectStore;
  readonly #clock: Clock;

  constructor({ store, clock }: Readonly<{ store: ObjectStore; clock: Clock }>) {
    this.#store = store;
    this.#clock = clock;
  }

  get identity(): string {
    return this.#store.identity;
  }

  /** `null` if there is no such document. */
  async get<Content>(key: string): Promise<Content | null> {
    try {
      return await rereading(async () => {
        const bytes = await this.#call(0, (signal) => this.#store.readWhole(key, MAX_DOCUMENT_BYTES, signal));
        return decodeDocument<Content>(bytes, key.split('/').slice(-2).join('/'));
      });
    } catch (error) {
      if (isMissing(error)) return null;
      throw error;
    }
  }

  /** False if the key is taken, which may be by an earlier attempt of this very call. */
  create(key: string, content: object): Promise<boolean> {
    const bytes = encodeDocument(content);
    return this.#call(bytes.length, (signal) => this.#store.create(key, [bytes], signal));
  }

  /** Hands over each chunk with its place in the object. A retry hands over the same places again. */
  scan(key: string, range: ByteRange, onChunk: (chunk: Uint8Array, at: number) => void): Promise<void> {
    return this.#call(range.end - range.start, (signal) => {
      let at = range.start;
      return this.#store.read(key, range, signal, (chunk) => {
        if (!signal.aborted) onChunk(chunk, at);
        at += chunk.length;
      });
    });
  }

  async read(key: string, range: ByteRange): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(range.end - range.start);
    await this.scan(key, range, (chunk, at) => bytes.set(chunk, at - range.start));
    return bytes;
  }

  async *pages(prefix: string, startAfter?: string): AsyncGenerator<readonly ListedObject[]> {
    let page: string | undefined;
    do {
      const listed = await this.#call(0, (signal) => this.#store.list({ prefix, startAfter, page }, signal));
      if (listed.objects.length > 0) yield listed.objects;
      page = listed.nextPage;
    } while (page !== undefined);
  }

  /** For prefixes with few keys. Sorted, whatever order the store keeps. */
  async keys(prefix: string, startAfter?: string): Promise<string[]> {
    const keys: string[] = [];
    for await (const objects of this.pages(prefix, startAfter)) keys.push(...objects.map(({ key }) => key));
    return keys.sort();
  }

  delete(key: string): Promise<void> {
    return this.#call(0, (signal) => this.#store.delete(key, signal));
  }

  async #call<T>(bytes: number, request: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const timeoutMs = TIMEOUT_MS + Math.ceil(bytes / SLOWEST_BYTES_PER_MS);
    for (let attempt = 1; ; attempt++) {
      try {
        return await withDeadline(this.#clock, timeoutMs, 'A request to the store', request);
      } catch (error) {
        if (attempt === ATTEMPTS || !mayPass(error)) throw error;
        await sleep(this.#clock, BACKOFF_MS * attempt);
      }
    }
  }
}
