import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import type { Range } from './faults.js';

export type Reply = Readonly<{ status: number; headers: OutgoingHttpHeaders; body: Buffer }>;

/** Where the slow store's answers come from. */
export interface Origin {
  answer(incoming: IncomingMessage, body: Buffer): Promise<Reply>;
  close(): void;
}

export const NO_BYTES: Buffer = Buffer.alloc(0);

export async function readBody(stream: IncomingMessage): Promise<Buffer> {
  return Buffer.concat(await stream.toArray());
}

export function rangeOf({ headers }: IncomingMessage): Range | undefined {
  const [, first, last] = String(headers['x-ms-range'] ?? headers.range).match(/^bytes=(\d+)-(\d*)$/) ?? [];
  return first === undefined ? undefined : { start: Number(first), end: last ? Number(last) + 1 : Infinity };
}

export function xmlReply(status: number, xml: string): Reply {
  const body = Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>${xml}`);
  return { status, headers: { 'content-type': 'application/xml', 'content-length': body.length }, body };
}

const ERROR_CODES = {
  403: 'AccessDenied',
  404: 'NoSuchKey',
  412: 'PreconditionFailed',
  416: 'InvalidRange',
  500: 'InternalError',
  501: 'NotImplemented',
  503: 'SlowDown',
} as const;

export function errorReply(status: keyof typeof ERROR_CODES): Reply {
  const code = ERROR_CODES[status];
  return xmlReply(status, `<Error><Code>${code}</Code><Message>${code}</Message></Error>`);
}

/** Passes the path and all headers on as they are, Host included, so that signatures hold. */
export function proxyTo(endpoint: string): Origin {
  const { hostname, port } = new URL(endpoint);
  // Shorter than the servers' idle limits, so that a connection is never reused as it closes.
  const agent = new Agent({ keepAlive: true, timeout: 2000 });
  return {
    async answer({ method, url: path, headers: sent }, sentBody) {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        request({ hostname, port, agent, method, path, headers: sent }, resolve)
          .on('error', reject)
          .end(sentBody);
      });
      const body = await readBody(response);
      const { connection: _, 'keep-alive': __, 'transfer-encoding': chunked, ...headers } = response.headers;
      const length = chunked ? { 'content-length': String(body.length) } : {};
      return { status: response.statusCode ?? 502, headers: { ...headers, ...length }, body };
    },
    close: () => agent.destroy(),
  };
}
