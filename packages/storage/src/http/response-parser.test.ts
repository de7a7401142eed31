import fc from 'fast-check';
import { ResponseParser } from './response-parser.js';

function parse(text, cuts = []) {
  const bytes = Buffer.from(text, 'latin1');
  const seen = { heads: [], body: '', unused: 0 };
  const parser = new ResponseParser({
    onHead: (head) => seen.heads.push(head),
    onBody: (part) => {
      seen.body += part.toString('latin1');
    },
  });
  const edges = [0, ...cuts.map((cut) => cut % bytes.length).sort((a, b) => a - b), bytes.length];
  for (let index = 1; index < edges.length; index++) {
    const part = bytes.subarray(edges[index - 1], edges[index]);
    seen.unused += part.length - parser.push(part);
  }
  return { ...seen, done: parser.done, endsAtClose: parser.endsAtClose };
}

const OK = 'HTTP/1.1 200 OK\r\n';
const CHUNKED = `${OK}Transfer-Encoding: chunked\r\n\r\n`;
const BODY = 'a\r\n\r\n0\r\nbc';

it.each([
  ['a length', `${OK}Content-Length: 10\r\n\r\n${BODY}`],
  ['chunks', `${CHUNKED}3\r\na\r\n\r\n7\r\n\r\n0\r\nbc\r\n0\r\n\r\n`],
  ['chunk extensions and trailers', `${CHUNKED}A;name=value\r\n${BODY}\r\n0\r\nX-Sum: 1\r\n\r\n`],
  ['an interim reply before it', `HTTP/1.1 100 Continue\r\n\r\n${OK}content-length:10\r\n\r\n${BODY}`],
])('reads a response with %s, and nothing after it, wherever the socket cuts it', (_name, text) => {
  fc.assert(
    fc.property(fc.array(fc.nat(), { maxLength: 60, size: 'max' }), (cuts) => {
      expect(parse(`${text}more`, cuts)).toMatchObject({
        heads: [{ status: 200, keepAlive: true }],
        body: BODY,
        unused: 4,
        done: true,
      });
    }),
    { seed: 1, numRuns: 200 },
  );
});

it('reads a body with no length until the close', () => {
  expect(parse(`${OK}\r\n${BODY}`)).toMatchObject({
    heads: [{ keepAlive: false }],
    body: BODY,
    endsAtClose: true,
  });
});

it.each(['HTTP/1.0 204 No Content\r\n\r\n', `${OK}Connection: Close\r\nContent-Length: 0\r\n\r\n`])(
  'does not keep the connection after %j',
  (text) => expect(parse(text)).toMatchObject({ heads: [{ keepAlive: false }], done: true }),
);

it.each([
  ['two lengths', `${OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`, 'unclear'],
  ['a length and chunks', `${OK}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n`, 'unclear'],
  ['a negative length', `${OK}Content-Length: -1\r\n\r\n`, 'unclear'],
  ['another transfer coding', `${OK}Transfer-Encoding: gzip, chunked\r\n\r\n`, 'unclear'],
  ['a header with no name', `${OK}: 1\r\n\r\n`, 'malformed'],
  ['endless headers', `${OK}a: ${'b'.repeat(70_000)}`, 'too long'],
  ['a chunk with no size', `${CHUNKED}x\r\n`, 'no size'],
  ['a chunk longer than its size', `${CHUNKED}1\r\nab\r\n`, 'too long'],
  ['another protocol', 'SSH-2.0', 'not HTTP'],
])('refuses %s', (_name, text, reason) => expect(() => parse(text)).toThrow(reason));
