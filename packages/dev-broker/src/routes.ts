import {
  type Api,
  decodeRequest,
  encodeResponse,
  type RequestHeader,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';

export type Call = Readonly<{
  header: RequestHeader;
  clientHost: string;
  /** Aborts when the client's connection closes. */
  disconnected: AbortSignal;
}>;

/** A request that has taken its place in line. `reply` is empty when the client expects none. */
export type Accepted = Readonly<{ reply: Promise<Buffer[]> }>;

export type Route = Readonly<{
  api: Api;
  accept(frame: Buffer, call: Call): Promise<Accepted>;
}>;

export type Refusal = Readonly<{ errorCode: number; errorMessage: string }>;

export const refuse = (errorCode: number, errorMessage: string): Refusal => ({ errorCode, errorMessage });

type Handler<A extends Api> = (
  request: RequestOf<A>,
  call: Call,
) => ResponseInputOf<A> | Promise<ResponseInputOf<A>>;

/** Every declared version of the API is served. */
export function route<A extends Api>(api: A, handle: Handler<A>): Route {
  return {
    api,
    async accept(frame, call) {
      const response = await handle(decodeRequest(api, frame), call);
      const { apiVersion, correlationId } = call.header;
      return { reply: Promise.resolve(encodeResponse(api, apiVersion, correlationId, response)) };
    },
  };
}

/** Maps one item at a time, so that a long request neither floods the index nor races with itself. */
export async function mapInTurn<T, U>(items: Iterable<T>, transform: (item: T) => Promise<U>): Promise<U[]> {
  const results: U[] = [];
  for (const item of items) results.push(await transform(item));
  return results;
}
