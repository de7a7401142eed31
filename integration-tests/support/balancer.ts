import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

/** The bootstrap port, and that of broker 0. */
const PORT_OFFSETS = [0, 1];

export type Balancer = Readonly<{ close(): void }>;

/** Passes each connection to the first reader that accepts it, on the port of the same offset. */
export async function startBalancer(port: number, readerPorts: readonly number[]): Promise<Balancer> {
  const clients = new Set<Socket>();

  async function relay(client: Socket, offset: number): Promise<void> {
    clients.add(client.on('error', () => {}).once('close', () => clients.delete(client)));
    for (const readerPort of readerPorts) {
      const reader = connect({ host: '127.0.0.1', port: readerPort + offset, noDelay: true });
      if (await once(reader, 'connect').catch(() => false)) {
        reader.on('error', () => {}).once('close', () => client.destroy());
        client.once('close', () => reader.destroy());
        client.pipe(reader).pipe(client);
        return;
      }
    }
    client.destroy();
  }

  const servers = PORT_OFFSETS.map((offset) =>
    createServer({ noDelay: true }, (client) => void relay(client, offset)).listen(
      port + offset,
      '127.0.0.1',
    ),
  );
  await Promise.all(servers.map((server) => once(server, 'listening')));
  return {
    close() {
      for (const server of servers) server.close();
      for (const client of clients) client.destroy();
    },
  };
}
