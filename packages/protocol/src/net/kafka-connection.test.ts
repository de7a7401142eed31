import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MemoryBudget } from '@hedgerow/runtime';
import { ManualClock, settle } from '@hedgerow/testkit/fakes';
import {
  encodeRequest,
  encodeResponse,
  FrameReader,
  KafkaConnection,
  readRequestHeader,
  SaslAuthenticate,
  withLengthPrefix,
  writeSlices,
} from '../index.js';

const opened = [];
afterEach(() => {
  for (const socket of opened.splice(0)) socket.destroy();
});

async function open(options = {}) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const clock = new ManualClock();
  const connection = new KafkaConnection(connect(server.address().port, '127.0.0.1'), { clock, ...options });
  const [peer] = await once(server, 'connection');
  server.close();
  opened.push(connection, peer);
  const frames = new FrameReader(peer);
  const next = async () => frames.read(await frames.nextSize());
  const reply = (correlationId, bytes = 1) =>
    encodeResponse(SaslAuthenticate, 1, correlationId, { authBytes: Buffer.alloc(bytes) });
  const answer = async (bytes) =>
    writeSlices(peer, reply(readRequestHeader(await next()).correlationId, bytes));
  const ask = () => connection.request(SaslAuthenticate, 1, { authBytes: Buffer.alloc(1) }, 1000);
  return { clock, connection, peer, next, reply, answer, ask };
}

it('matches pipelined replies in order, forwarded or not, and leaves no timer', async () => {
  const { clock, connection, answer, ask } = await open();
  const request = encodeRequest(
    SaslAuthenticate,
    { apiVersion: 1, correlationId: 99, clientId: null },
    { authBytes: Buffer.alloc(0) },
  );
  const replies = Promise.all([ask(), connection.forward(request, 1000), ask()]);
  for (const bytes of [1, 2, 3]) await answer(bytes);
  const [first, second, third] = await replies;
  expect([first.body.authBytes.length, second.frame.readInt32BE(), third.body.authBytes.length]).toEqual([
    1, 99, 3,
  ]);
  expect(clock.pendingTimers).toBe(0);
});

it('closes on a reply with the wrong correlation id', async () => {
  const { connection, peer, reply, ask } = await open();
  const asked = ask();
  peer.write(Buffer.concat(reply(42)));
  await expect(asked).rejects.toThrow('correlation id 1');
  expect(connection.isClosed).toBe(true);
});

it('closes on a reply to no request', async () => {
  const { connection, peer, reply } = await open();
  peer.write(Buffer.concat(reply(1)));
  expect((await connection.closed).message).toMatch('no request');
});

it('holds the deadline through the last byte, and frees what it had reserved', async () => {
  const budget = new MemoryBudget(1 << 20);
  const { clock, peer, reply, ask } = await open({ budget });
  const outcomes = Promise.allSettled([ask(), ask()]);
  peer.write(Buffer.concat(reply(1, 100_000)).subarray(0, 500));
  while (budget.usedBytes === 0) await settle();
  await clock.advance(1000);
  expect((await outcomes).map(({ reason }) => reason.name)).toEqual(['DeadlineError', 'DeadlineError']);
  while (budget.usedBytes > 0) await settle();
  expect(clock.pendingTimers).toBe(0);
});

it('makes a large reply wait for memory until an earlier one is released', async () => {
  const budget = new MemoryBudget(150_000);
  const { answer, ask } = await open({ budget });
  const [first, second] = [ask(), ask()];
  void answer(100_000).then(() => answer(100_000));
  const { release } = await first;
  while (budget.waiting === 0) await settle();
  release();
  release();
  (await second).release();
  expect(budget.usedBytes).toBe(0);
});

it('refuses an oversized reply from its prefix alone', async () => {
  const { peer, ask } = await open({ maxResponseBytes: 1000 });
  const asked = ask();
  peer.write(Buffer.from('7fffffff', 'hex'));
  await expect(asked).rejects.toThrow('over the limit of 1000');
});

it('fails pending and later requests when the broker hangs up', async () => {
  const { peer, next, ask } = await open();
  const asked = ask();
  await next();
  peer.end();
  await expect(asked).rejects.toThrow('The broker closed the connection');
  await expect(ask()).rejects.toThrow('The broker closed the connection');
});

it('flushes what was sent before it ends', async () => {
  const { clock, connection, next } = await open();
  const sent = connection.send(withLengthPrefix(Buffer.alloc(4 << 20)));
  const ended = connection.end();
  expect(await next()).toHaveLength(4 << 20);
  await Promise.all([sent, ended]);
  expect(clock.pendingTimers).toBe(0);
});

it('keeps nothing of its last reply while it idles', async () => {
  const { answer, ask } = await open();
  const [frame] = await Promise.all([ask().then((reply) => new WeakRef(reply.frame)), answer(50_000)]);
  await settle();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(frame.deref()).toBeUndefined();
});
