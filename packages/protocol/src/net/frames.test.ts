import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { PassThrough, Writable } from 'node:stream';
import { Turns } from '@hedgerow/runtime';
import { settle } from '@hedgerow/testkit/fakes';
import { seeded } from '../testing/samples.js';
import { FrameReader, withLengthPrefix, writeSlices } from './frames.js';

function open() {
  const socket = new PassThrough();
  return { socket, frames: new FrameReader(socket) };
}

it.each([1, 7, 5000, 200_000])('reassembles frames from chunks of up to %i bytes', async (chunkBytes) => {
  const random = seeded(chunkBytes);
  const sent = Array.from({ length: 30 }, (_, i) => Buffer.alloc(random(chunkBytes * 3), `frame ${i}`));
  const stream = Buffer.concat(sent.flatMap(withLengthPrefix));
  const { socket, frames } = open();
  void (async () => {
    for (let at = 0, end = 0; at < stream.length; at = end) {
      end = at + 1 + random(chunkBytes);
      socket.write(stream.subarray(at, end));
      if (random(2)) await settle();
    }
    socket.end();
  })();
  for (const frame of sent) expect((await frames.read(await frames.nextSize())).equals(frame)).toBe(true);
  expect(await frames.nextSize()).toBeNull();
});

it('reads dialled sockets side by side, with large frames going straight into place', async () => {
  const random = seeded(1);
  const sent = Array.from({ length: 40 }, (_, i) =>
    Buffer.alloc(random(i % 2 ? 2_000_000 : 200), `frame ${i}`),
  );
  const server = createServer((peer) => peer.end(Buffer.concat(sent.flatMap(withLengthPrefix))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const readAll = async (turns) => {
    const frames = FrameReader.of(FrameReader.dial((onread) => connect({ host: '127.0.0.1', port, onread })));
    const received = [];
    for (let size = await frames.nextSize(); size !== null; size = await frames.nextSize()) {
      if (random(3) === 0) await settle();
      received.push(await frames.read(size, turns));
    }
    return received.map((frame, i) => frame.equals(sent[i]));
  };
  const results = await Promise.all([readAll(), readAll(new Turns(1))]).finally(() => server.close());
  expect(results).toEqual(Array(2).fill(sent.map(() => true)));
});

it('stops reading 64 KiB ahead, and resumes when asked for more', async () => {
  const { socket, frames } = open();
  for (const slice of withLengthPrefix(Buffer.alloc(100 * 1024)).slice(0, 1)) socket.write(slice);
  for (let i = 0; i < 100; i++) socket.write(Buffer.alloc(1024));
  const size = await frames.nextSize();
  await settle();
  expect(socket.isPaused()).toBe(true);
  expect(await frames.read(size)).toHaveLength(100 * 1024);
});

it.each([
  ['a cut prefix', '0000', 'middle of a frame'],
  ['a cut body', '00000005aabb', 'middle of a frame'],
  ['a negative size', 'ffffffff', 'claims -1 bytes'],
])('rejects %s', async (_, hex, message) => {
  const { socket, frames } = open();
  socket.end(Buffer.from(hex, 'hex'));
  await expect(frames.nextSize().then((size) => frames.read(size))).rejects.toThrow(message);
});

it("rejects with the socket's own error", async () => {
  const { socket, frames } = open();
  socket.destroy(new Error('reset'));
  await expect(frames.nextSize()).rejects.toThrow('reset');
});

it('hands all slices to one vectored write, and settles only when that is flushed', async () => {
  const writev = jest.fn();
  const flushed = jest.fn();
  const slices = [Buffer.from('a'), Buffer.from('b')];
  void writeSlices(new Writable({ writev }), slices).then(flushed);
  await settle();
  expect(writev.mock.calls.map(([chunks]) => chunks.map(({ chunk }) => chunk))).toEqual([slices]);
  expect(flushed).not.toHaveBeenCalled();
  writev.mock.calls[0][1]();
  await settle();
  expect(flushed).toHaveBeenCalled();
});

it('rejects a write to a closed socket', async () => {
  await expect(writeSlices(new PassThrough().destroy(), [Buffer.from('a')])).rejects.toThrow();
});
