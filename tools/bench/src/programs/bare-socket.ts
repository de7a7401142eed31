// The ceiling for cached reads. It learns each answer from a reader once, then does nothing but write it.
import { createServer, type Socket } from 'node:net';
import { createServer as createSecureServer } from 'node:tls';
import { Connection, type Endpoint, LOOPBACK } from '../client/connection.js';

type Job = Readonly<{ port: number; teacher: Endpoint; identity: Readonly<{ cert: string; key: string }> }>;

const { port, teacher, identity }: Job = JSON.parse(process.argv[2] ?? '');
const reader = await Connection.open(teacher);
const answers = new Map<string, Buffer>();

function serve(socket: Socket): void {
  socket.setNoDelay().on('error', () => {});
  // The client's requests are small and sent one at a time, so each comes as one chunk.
  socket.on('data', async (request: Buffer) => {
    const key = request.toString('latin1');
    const answer = answers.get(key) ?? Buffer.from(await reader.exchange(request));
    answers.set(key, answer);
    socket.write(answer);
  });
}

const server = teacher.trust ? createSecureServer(identity, serve) : createServer(serve);
server.listen(port, LOOPBACK, () => console.log('ready'));
