import {
  type Api,
  ApiKey,
  encodeResponse,
  Metadata,
  openMetadataBrokers,
  type RequestHeader,
  type ResponseInputOf,
  type ResponseOf,
  reserveIn,
  withLengthPrefix,
} from '@hedgerow/protocol';
import type { BrokerDirectory } from './broker-directory.js';
import type { Client, Response } from './context.js';
import { readdress } from './hide-addresses.js';
import { decodeReply, openReply } from './upstream.js';

/** `null` when the request gets no response. A handler sends what it forwards before it first awaits. */
export type Handler = (client: Client, header: RequestHeader, frame: Buffer) => Promise<Response | null>;

/** A rebalance lasts as long as its slowest member asks, and the client has its own timeout. */
const JOIN_TIMEOUT_MS = 24 * 60 * 60 * 1000;

/** A few bytes of request can ask for a response whose decoded form fills the heap, which no budget counts. */
const MAX_REWRITTEN_ELEMENTS = 100_000;

function timeoutFor({ server }: Client, { apiKey }: RequestHeader): number {
  return apiKey === ApiKey.JoinGroup ? JOIN_TIMEOUT_MS : server.limits.maxIdleMs;
}

/** Passes a request and its response as bytes. */
export async function relay(client: Client, header: RequestHeader, frame: Buffer): Promise<Response> {
  const reply = await client.upstream.forward(frame, timeoutFor(client, header));
  return { slices: withLengthPrefix(reply.frame), release: reply.release };
}

/** Passes a request as bytes, and its response through `rewrite`. */
export function relayRewritten<A extends Api>(
  api: A,
  rewrite: (response: ResponseOf<A>, directory: BrokerDirectory) => ResponseOf<A> | Promise<ResponseOf<A>>,
): (client: Client, header: RequestHeader, frame: Buffer) => Promise<Response> {
  return async (client, header, frame) => {
    const { apiKey, apiVersion, correlationId } = header;
    const { limits, directory, memory } = client.server;
    // Records queue for memory with other consumers' records, and not in front of other replies.
    const hasRecords = apiKey === ApiKey.Fetch || apiKey === ApiKey.ShareFetch;
    const reply = await client.upstream.forward(
      frame,
      timeoutFor(client, header),
      hasRecords ? reserveIn(memory) : undefined,
    );
    const maxElements = Math.max(MAX_REWRITTEN_ELEMENTS, 2 * limits.maxPartitionsPerRequest);
    const response = await rewrite(decodeReply(api, apiVersion, reply, { maxElements }), directory);
    const slices = encodeResponse(api, apiVersion, correlationId, response as ResponseInputOf<A>);
    return { slices, release: reply.release };
  };
}

/** Passes all but the brokers as bytes, so that a large cluster costs no more than a small one. */
export async function relayMetadata(client: Client, header: RequestHeader, frame: Buffer): Promise<Response> {
  const reply = await client.upstream.forward(frame, timeoutFor(client, header));
  const { brokers, encodeWith } = openReply(Metadata, reply, (response) =>
    openMetadataBrokers(header.apiVersion, response),
  );
  return {
    slices: encodeWith(await readdress(brokers, client.server.directory, 'all')),
    release: reply.release,
  };
}
