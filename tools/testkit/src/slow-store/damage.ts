import type { Fault } from './faults.js';
import type { Reply } from './origin.js';

export const positionIn = (body: Buffer, share = 0.5): number =>
  Math.max(0, Math.min(body.length - 1, Math.floor(body.length * share)));

/** As a server would send them if it began one byte late. */
const shifted = (body: Buffer): Buffer => Buffer.concat([body.subarray(1), body.subarray(0, 1)]);

/** Plays the faults that change a reply's content. The origin's bytes are never written to. */
export function damage(reply: Reply, fault: Fault | undefined): Reply {
  const { headers, body } = reply;
  if (!fault || reply.status >= 300 || body.length === 0) return reply;
  switch (fault.kind) {
    case 'flip-byte': {
      const copy = Buffer.from(body);
      const position = positionIn(body, fault.at);
      copy.writeUInt8(copy.readUInt8(position) ^ 0xff, position);
      return { ...reply, body: copy };
    }
    case 'wrong-bytes':
      return { ...reply, body: shifted(body) };
    case 'wrong-range': {
      const [, first = '0', size = body.length] =
        String(headers['content-range']).match(/(\d+)-\d+\/(\d+)/) ?? [];
      const contentRange = `bytes ${Number(first) + 1}-${Number(first) + body.length}/${size}`;
      return { status: 206, headers: { ...headers, 'content-range': contentRange }, body: shifted(body) };
    }
    case 'short-body': {
      if (!fault.declared) return reply;
      const length = positionIn(body, fault.at);
      return { ...reply, headers: { ...headers, 'content-length': length }, body: body.subarray(0, length) };
    }
    default:
      return reply;
  }
}

/**
 * A 200 for the whole object. The Range header is signed, so a proxy cannot ask for more than the client
 * did: the range's bytes stand at their place in an object of the right size, among zeros.
 */
export function asWholeObject(reply: Reply): Reply {
  const { 'content-range': contentRange, ...headers } = reply.headers;
  const [, first, size] = String(contentRange).match(/(\d+)-\d+\/(\d+)/) ?? [];
  if (size === undefined) return reply;
  const body = Buffer.alloc(Number(size));
  reply.body.copy(body, Number(first));
  return { status: 200, headers: { ...headers, 'content-length': body.length }, body };
}
