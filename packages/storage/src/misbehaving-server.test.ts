import { getEventListeners } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { eventually } from '@hedgerow/testkit/services';
import type { ObjectStore } from './object-store.js';
import { type ScriptedServer, SECRET, settingsFor, startScriptedServer } from './testing/scripted-server.js';
import { never, open, readAll } from './testing/store-helpers.js';

const BODY = Buffer.from('0123456789');
const RANGE = { start: 10, end: 20 };
const HEADERS = { 'content-range': 'bytes 10-19/100', 'content-length': 10 };
const KEY = 'private/object';

const refuse = (status, code) => (response) =>
  response
    .writeHead(status, { 'x-ms-error-code': code, 'content-type': 'application/xml' })
    .end(`<Error><Code>${code}</Code><Message>${KEY} ${SECRET}</Message></Error>`);
const say = (status, text) => (response) => response.writeHead(status).end(text);

const DIALECTS = {
  s3: {
    noObject: refuse(404, 'NoSuchKey'),
    noBucket: refuse(404, 'NoSuchBucket'),
  },
  gcs: {
    noObject: say(404, `No such object: logs/${KEY}`),
    noBucket: say(404, 'The specified bucket does not exist.'),
  },
  azure: {
    noObject: refuse(404, 'BlobNotFound'),
    noBucket: refuse(404, 'ContainerNotFound'),
  },
};

describe.each(Object.keys(DIALECTS))('the %s store, when the server misbehaves', (kind) => {
  const dialect = DIALECTS[kind];
  let server: ScriptedServer;
  let store: ObjectStore;
  let onChunk: jest.Mock;
  const read = (signal = never) => store.read(KEY, RANGE, signal, onChunk);

  beforeEach(async () => {
    server = await startScriptedServer();
    store = await open(settingsFor[kind](server.url));
    onChunk = jest.fn();
  });
  afterEach(async () => {
    store.close();
    await server.close();
  });

  it.each([
    [503, 'throttled'],
    [429, 'throttled'],
    [500, 'transient'],
    [416, 'transient'],
    [403, 'denied'],
    [401, 'denied'],
    [400, 'denied'],
  ])('reports status %d as %s after one request, and quotes no key or secret', async (status, errorKind) => {
    server.answer = refuse(status, 'Whatever');
    const calls = [
      read,
      () => store.write(KEY, [BODY], never),
      () => store.delete(KEY, never),
      () => store.probe(never),
    ];
    for (const call of calls) {
      const error = await call().catch((caught) => caught);
      expect(error).toMatchObject({ name: 'StoreError', kind: errorKind });
      expect(error.message).toContain(String(status));
      expect(error.message).not.toMatch(new RegExp(`${KEY}|${SECRET}`));
    }
    expect(server.requests).toHaveLength(calls.length);
    expect(server.connections).toBe(2); // Only the refused upload ends its connection.
  });

  it('tells a missing object from a missing bucket and from a wrong address', async () => {
    server.answer = dialect.noObject;
    await expect(read()).rejects.toMatchObject({ kind: 'missing' });
    server.answer = dialect.noBucket;
    const message = expect.stringMatching(
      /logs does not exist; fix inkless\.storage\.\w+\.(bucket|container)\.name/,
    );
    await expect(read()).rejects.toMatchObject({ kind: 'denied', message });
    await expect(store.delete(KEY, never)).rejects.toMatchObject({ kind: 'denied', message });
    expect(server.requests).toHaveLength(3);
    server.answer = say(404, '<html><p>Not found<br></html>');
    await expect(read()).rejects.toMatchObject({ kind: 'denied' });
  });

  it("retries a load balancer's own error page", async () => {
    server.answer = say(502, '<html><p>Bad gateway<br></html>');
    await expect(read()).rejects.toMatchObject({
      kind: 'transient',
      message: expect.stringContaining('502'),
    });
  });

  it('does not follow a redirect', async () => {
    server.answer = (response) => response.writeHead(307, { location: `${server.url}/elsewhere` }).end();
    await expect(read()).rejects.toMatchObject({ name: 'StoreError' });
    expect(server.requests).toHaveLength(1);
  });

  it.each([
    ['the start of the object', 200, { 'content-length': 10 }, BODY],
    ['the whole object', 200, { 'content-length': 100 }, Buffer.alloc(100)],
    ['another range', 206, { ...HEADERS, 'content-range': 'bytes 11-20/100' }, BODY],
    ['no range', 206, { 'content-length': 10 }, BODY],
    ['another length', 206, { ...HEADERS, 'content-length': 9 }, BODY.subarray(1)],
    ['too long a body', 206, { 'content-range': 'bytes 10-19/100' }, Buffer.alloc(11)],
    [
      'a compressed body',
      206,
      { 'content-range': 'bytes 10-19/100', 'content-encoding': 'gzip' },
      gzipSync(BODY),
    ],
  ])(
    'hands over nothing when it is sent %s, and drops the connection',
    async (_name, status, headers, body) => {
      server.answer = (response) => response.writeHead(status, headers).write(body);
      await expect(read()).rejects.toMatchObject({ kind: 'transient' });
      expect(onChunk).not.toHaveBeenCalled();
      await eventually(() => server.sockets.size === 0);
    },
  );

  it.each([
    ["the whole object's checksum", { 'x-amz-checksum-crc32': 'AAAAAA==', 'x-goog-hash': 'crc32c=AAAAAA==' }],
    ['a gzip label', { 'content-encoding': 'gzip' }],
  ])('hands over the stored bytes of a range that comes with %s', async (_name, extra) => {
    server.answer = (response) => response.writeHead(206, { ...HEADERS, ...extra }).end(BODY);
    expect(await readAll(store, KEY, 10, 20)).toEqual(BODY);
    expect(server.requests[0].headers['accept-encoding']).toBeUndefined();
  });

  it('accepts a plain 200 when the range is the whole object', async () => {
    server.answer = (response) => response.writeHead(200, { 'content-length': 10 }).end(BODY);
    expect(await readAll(store, KEY, 0, 10)).toEqual(BODY);
  });

  it.each([
    ['closes before the headers', (response) => response.destroy()],
    [
      'closes in mid-body',
      (response) => response.writeHead(206, HEADERS).write('01234', () => response.destroy()),
    ],
    [
      'ends early',
      (response) => response.writeHead(206, { 'content-range': 'bytes 10-19/100' }).end('01234'),
    ],
    ['does not speak HTTP', (response) => response.socket.end('-ERR unknown command\r\n')],
    ['sends an enormous error', (response) => response.writeHead(403).write(Buffer.alloc(9 << 20))],
  ])('fails after one request when the server %s', async (_name, answer) => {
    server.answer = answer;
    await expect(read()).rejects.toMatchObject({ kind: 'transient' });
    expect(server.requests).toHaveLength(1);
  });

  it('names the cause when nothing listens', async () => {
    await server.close();
    await expect(read()).rejects.toMatchObject({
      kind: 'transient',
      message: expect.stringContaining('ECONNREFUSED'),
    });
    server = await startScriptedServer();
  });

  it.each([
    ['before the headers', () => {}],
    ['after the headers', (response) => response.writeHead(206, HEADERS).flushHeaders()],
    ['in mid-body', (response) => response.writeHead(206, HEADERS).write('01234')],
    ['in the body of an error', (response) => response.writeHead(503).write('<Error>')],
  ])('frees the socket of a read that is aborted while stalled %s', async (_name, answer) => {
    server.answer = answer;
    const controller = new AbortController();
    const stalled = read(controller.signal);
    await eventually(() => server.requests.length === 1);
    await new Promise((resolve) => setTimeout(resolve, 10));
    controller.abort('deadline');
    await expect(stalled).rejects.toBe('deadline');
    await eventually(() => server.sockets.size === 0);
  });

  it('keeps to its connections, and never sends a read that was aborted in the queue', async () => {
    server.answer = () => {};
    const [first, queued] = [new AbortController(), new AbortController()];
    const stalled = Promise.allSettled([1, 2, 3, 4].map(() => read(first.signal)));
    await eventually(() => server.requests.length === 4);
    const fifth = read(queued.signal);
    await new Promise((resolve) => setTimeout(resolve, 20));
    queued.abort('gave up');
    await expect(fifth).rejects.toBe('gave up');
    server.answer = (response) => response.writeHead(206, HEADERS).end(BODY);
    first.abort();
    await stalled;
    await read();
    expect(server.requests).toHaveLength(5);
  });

  it('leaves no socket busy after hundreds of races whose replies arrive together', async () => {
    const waiting = [];
    const answerWhen = (count) => (response) => {
      if (waiting.push(response) < count) return;
      for (const each of waiting.splice(0)) each.writeHead(206, HEADERS).end(BODY);
    };
    server.answer = answerWhen(2);
    for (let round = 0; round < 250; round++) {
      const race = new AbortController();
      await Promise.any([read(race.signal), read(race.signal)]);
      race.abort();
    }
    server.answer = answerWhen(4);
    const lasting = new AbortController().signal;
    await Promise.all([1, 2, 3, 4].map(() => read(lasting)));
    await eventually(() => getEventListeners(lasting, 'abort').length === 0);
  });

  it('warms up with no request, and then reads over the connections that it has', async () => {
    server.answer = (response) => response.writeHead(206, HEADERS).end(BODY);
    await store.warmUp(3, never);
    await eventually(() => server.connections === 3);
    expect(server.requests).toEqual([]);
    await Promise.all([read(), read(), read()]);
    expect(server.connections).toBe(3);
  });

  it('fails what is in flight or queued when it is closed', async () => {
    server.answer = () => {};
    const reads = Promise.allSettled([1, 2, 3, 4, 5, 6].map(() => read(new AbortController().signal)));
    await eventually(() => server.requests.length === 4);
    store.close();
    expect((await reads).map(({ reason }) => reason.kind)).toEqual(Array(6).fill('transient'));
    await eventually(() => server.sockets.size === 0);
  });

  it('deletes without the batch call, on which some stores demand Content-MD5', async () => {
    server.answer = say(kind === 'azure' ? 202 : 204);
    await store.delete(KEY, never);
    expect(server.requests.map((request) => request.method)).toEqual(['DELETE']);
  });
});

describe('an upload to GCS', () => {
  let server: ScriptedServer;
  let store: ObjectStore;
  const write = () => store.write(KEY, [Buffer.from('1234'), Buffer.from('56789')], never);

  beforeEach(async () => {
    server = await startScriptedServer();
    store = await open(settingsFor.gcs(server.url));
  });
  afterEach(async () => {
    store.close();
    await server.close();
  });

  it('carries the checksum of all its parts, and succeeds when the reply names the object', async () => {
    let received: Buffer;
    server.answer = async (response, request) => {
      received = await buffer(request);
      response.end(JSON.stringify({ kind: 'storage#object', name: KEY }));
    };
    await write();
    expect(String(received)).toBe('123456789');
    // The check value of CRC-32C is 0xe3069283.
    expect(server.requests).toMatchObject([
      { method: 'POST', headers: { 'x-goog-hash': 'crc32c=4waSgw==' } },
    ]);
  });

  it.each([
    ['no body', 200, ''],
    ['no content', 204, ''],
    ['null', 200, 'null'],
    ['JSON that names no object', 200, '{"status":"ok"}'],
    ['the name of another object', 200, JSON.stringify({ name: `${KEY}-other` })],
  ])('is not confirmed by a reply with %s', async (_name, status, body) => {
    server.answer = say(status, body);
    const error = await write().catch((caught) => caught);
    expect(error).toMatchObject({
      kind: 'denied',
      message: expect.stringContaining('not confirmed: check inkless.storage.gcs.endpoint.url'),
    });
    expect(error.message).not.toContain(KEY);
    expect(server.requests).toHaveLength(1);
  });

  it.each([
    ['a web page', `<html><p>${KEY}</html>`],
    ['JSON that ends early', `{"name":"${KEY}"`],
  ])('fails, quoting none of it, when the reply is %s', async (_name, body) => {
    server.answer = say(200, body);
    const error = await write().catch((caught) => caught);
    expect(error).toMatchObject({ kind: 'transient', message: expect.stringContaining('not be understood') });
    expect(error.message).not.toContain(KEY);
  });
});
