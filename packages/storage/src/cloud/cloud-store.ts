import type { ConnectionPool } from '../http/connection-pool.js';
import type { ResponseReceiver } from '../http/response-parser.js';
import { keptBy } from '../listing.js';
import {
  type ByteRange,
  type ListPage,
  type ListQuery,
  type ObjectStore,
  StoreError,
} from '../object-store.js';
import { codeOf, storeCall, tooLarge } from '../store-call.js';
import { RangeBody, rangeHeader, WholeBody } from './bodies.js';
import type { ApiRequest, CloudApi, Reply } from './cloud-api.js';
import { exchange, succeeded } from './exchange.js';

const ONE_KEY: ListQuery = { prefix: '', maxKeys: 1 };

/** A store behind HTTP. All clouds share it, so that they abort, fail and check what they receive alike. */
export class CloudStore implements ObjectStore {
  readonly identity: string;
  #bucketSeen = false;
  readonly #explain = (error: unknown): StoreError =>
    new StoreError('transient', `The reply of ${this.api.name} could not be understood (${codeOf(error)})`);

  constructor(
    private readonly api: CloudApi,
    private readonly pool: ConnectionPool,
  ) {
    this.identity = api.identity;
  }

  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      const body = new RangeBody(range, onChunk);
      const request = { ...this.api.get(checked(key)), headers: { range: rangeHeader(range) } };
      const reply = await this.#send(request, signal, body);
      if (!succeeded(reply)) throw await this.#refusalOfObject(reply, signal);
      body.assertComplete();
    });
  }

  readWhole(key: string, maxBytes: number, signal: AbortSignal): Promise<Buffer> {
    return storeCall(signal, this.#explain, async () => {
      const body = new WholeBody(maxBytes, tooLarge);
      const reply = await this.#send(this.api.get(checked(key)), signal, body);
      if (!succeeded(reply)) throw await this.#refusalOfObject(reply, signal);
      return body.bytes;
    });
  }

  async write(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<void> {
    await this.#put(key, parts, false, signal);
  }

  create(key: string, parts: readonly Uint8Array[], signal: AbortSignal): Promise<boolean> {
    return this.#put(key, parts, true, signal);
  }

  list(query: ListQuery, signal: AbortSignal): Promise<ListPage> {
    return storeCall(signal, this.#explain, async () => {
      const reply = await this.#send(this.api.list(query), signal);
      if (!succeeded(reply)) throw this.api.explain(reply, false);
      const { objects, nextPage } = this.api.readListing(reply);
      return { objects: objects.filter(keptBy(query)), nextPage };
    });
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    return storeCall(signal, this.#explain, async () => {
      const reply = await this.#send(this.api.delete(checked(key)), signal);
      if (succeeded(reply)) return;
      const refusal = await this.#refusalOfObject(reply, signal);
      if (refusal.kind !== 'missing') throw refusal;
    });
  }

  async probe(signal: AbortSignal): Promise<void> {
    await this.list(ONE_KEY, signal);
  }

  async warmUp(connections: number, signal: AbortSignal): Promise<void> {
    await storeCall(signal, this.#explain, () =>
      Promise.all([this.pool.connect(connections), this.api.sign(this.api.list(ONE_KEY))]),
    );
  }

  close(): void {
    this.pool.close();
  }

  #put(key: string, parts: readonly Uint8Array[], ifAbsent: boolean, signal: AbortSignal): Promise<boolean> {
    return storeCall(signal, this.#explain, async () => {
      const reply = await this.#send(this.api.put(checked(key), parts, ifAbsent), signal);
      if (ifAbsent && this.api.saysTaken(reply)) return false;
      if (!succeeded(reply)) throw this.api.explain(reply, false);
      this.api.confirmPut(reply, key);
      return true;
    });
  }

  async #send(request: ApiRequest, signal: AbortSignal, content?: ResponseReceiver): Promise<Reply> {
    const reply = await exchange(this.pool, await this.api.sign(request), signal, content);
    this.#bucketSeen ||= succeeded(reply);
    return reply;
  }

  async #refusalOfObject(reply: Reply, signal: AbortSignal): Promise<StoreError> {
    const refusal = this.api.explain(reply, true);
    if (refusal) return refusal;
    if (!this.#bucketSeen) await this.probe(signal);
    return new StoreError('missing', `${this.api.name} answered 404: no such object`);
  }
}

/** With no key, a request would be about the bucket itself. */
function checked(key: string): string {
  if (key === '') throw new StoreError('denied', "The object's key is empty");
  return key;
}
