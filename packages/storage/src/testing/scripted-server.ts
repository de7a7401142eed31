import { once } from 'node:events';
import { createServer } from 'node:http';

/** A loopback HTTP server that answers as the test says, and counts requests and open sockets. */
export async function startScriptedServer(create = createServer, scheme = 'http') {
  const sockets = new Set();
  const server = create((request, response) => {
    scripted.requests.push(request);
    scripted.answer(response, request);
  });
  server.on('connection', (socket) => {
    scripted.connections++;
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const scripted = {
    url: `${scheme}://127.0.0.1:${server.address().port}`,
    requests: [],
    connections: 0,
    sockets,
    answer: (response, _request) => response.writeHead(206, { 'content-range': 'bytes 0-0/1' }).end('x'),
    close() {
      server.closeAllConnections();
      return once(server.close(), 'close');
    },
  };
  return scripted;
}

export type ScriptedServer = Awaited<ReturnType<typeof startScriptedServer>>;

export const SECRET = 'c2VjcmV0LXNlY3JldA==';

export const settingsFor = {
  s3: (endpoint, changes = {}) => ({
    kind: 's3',
    bucket: 'logs',
    region: 'us-east-1',
    endpoint,
    pathStyle: true,
    verifyCertificate: true,
    verifyChecksums: false,
    credentials: { kind: 'static', accessKeyId: 'id', secretAccessKey: SECRET },
    ...changes,
  }),
  gcs: (endpoint, credentials = { kind: 'anonymous' }) => ({
    kind: 'gcs',
    bucket: 'logs',
    endpoint,
    credentials,
  }),
  azure: (endpoint, credentials = { kind: 'key', accountName: 'account', accountKey: SECRET }) => ({
    kind: 'azure',
    container: 'logs',
    credentials: { endpoint: `${endpoint}/account`, ...credentials },
  }),
};
