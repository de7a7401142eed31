// The ceiling for cached reads. It learns each answer from a reader once, then does nothing but write it.
import { createServer } from 'node:net';
import { Connection, LOOPBACK } from '../client/connection.js';

const { port, readerPort }: { port: number; readerPort: number } = JSON.parse(process.argv[2] ?? '');
const reader = await Connection.open(readerPort);
const answers = new Map<string, Buffer>();

createServer({ noDelay: true }, (socket) => {
  socket.on('error', () => {});
  // The client's requests are small and sent one at a time, so each comes as one chunk.
  socket.on('data', async (request: Buffer) => {
    const key = request.toString('latin1');
    const answer = answers.get(key) ?? Buffer.from(await reader.exchange(request));
    answers.set(key, answer);
    socket.write(answer);
  });
}).listen(port, LOOPBACK, () => console.log('ready'));
