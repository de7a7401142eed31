import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { decodeRequest, Fetch, type RequestHeader, readRequestHeader } from '@hedgerow/protocol';

/** `sessionEpoch` is a Fetch's, and above 0 in an incremental one (KIP-227). */
type TappedRequest = RequestHeader & Readonly<{ sessionEpoch?: number }>;

export type Wiretap = Readonly<{
  requests: readonly TappedRequest[];
  /** Whether any response held `host:port`, as text or as the two fields of a node. */
  hasShown(address: string): boolean;
  close(): void;
}>;

/** Stands at a reader's advertised ports, and notes what passes to and from the ports that it listens on. */
export async function startWiretap(
  advertisedPort: number,
  readerPort: number,
  nodeId: number,
): Promise<Wiretap> {
  const requests: TappedRequest[] = [];
  const responses: Buffer[][] = [];
  const sockets: Socket[] = [];

  function tap(client: Socket, port: number): void {
    const reader = connect({ host: '127.0.0.1', port, noDelay: true });
    const received: Buffer[] = [];
    let unread = Buffer.alloc(0);
    responses.push(received);
    reader.on('data', (chunk: Buffer) => received.push(chunk));
    client.on('data', (chunk: Buffer) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= 4 && unread.length >= 4 + unread.readInt32BE(0)) {
        const frame = unread.subarray(4, 4 + unread.readInt32BE(0));
        const header = readRequestHeader(frame);
        const sessionEpoch =
          header.apiKey === Fetch.key ? decodeRequest(Fetch, frame).sessionEpoch : undefined;
        requests.push({ ...header, sessionEpoch });
        unread = unread.subarray(4 + unread.readInt32BE(0));
      }
    });
    for (const [from, to] of [
      [client, reader],
      [reader, client],
    ]) {
      sockets.push(from);
      from.on('error', () => to.destroy()).pipe(to);
    }
  }

  const servers = [0, 1 + nodeId].map((offset) =>
    createServer({ noDelay: true }, (client) => tap(client, readerPort + offset)).listen(
      advertisedPort + offset,
      '127.0.0.1',
    ),
  );
  await Promise.all(servers.map((server) => once(server, 'listening')));
  return {
    requests,
    hasShown(address) {
      const [host, port] = address.split(':');
      const fields = Buffer.concat([Buffer.from(host), Buffer.alloc(4)]);
      fields.writeInt32BE(Number(port), host.length);
      return responses
        .map((chunks) => Buffer.concat(chunks))
        .some((bytes) => bytes.includes(address) || bytes.includes(fields));
    },
    close() {
      for (const server of servers) server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
