import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { HostPort } from '@hedgerow/config';

type EndpointOptions = Readonly<{ scrape: () => Promise<string>; isReady: () => boolean }>;

export const MAX_HTTP_CONNECTIONS = 100;

/** `/metrics`, `/healthz` and `/readyz`. Gives the address, in which port 0 has become a real one. */
export async function startHttpEndpoint(
  { host, port }: HostPort,
  { scrape, isReady }: EndpointOptions,
): Promise<HostPort> {
  const answer = async (path: string | undefined): Promise<[status: number, body: string]> => {
    if (path === '/metrics') return [200, await scrape()];
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/readyz') return isReady() ? [200, 'ready\n'] : [503, 'not ready\n'];
    return [404, 'Try /metrics, /healthz or /readyz\n'];
  };
  const server = createServer({ requestTimeout: 10_000, headersTimeout: 10_000 }, (request, response) => {
    answer(request.url?.split('?')[0]).then(
      ([status, body]) =>
        response.writeHead(status, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(body),
      () => response.writeHead(500).end(),
    );
  });
  server.maxConnections = MAX_HTTP_CONNECTIONS;
  await once(server.listen({ host: host || undefined, port }), 'listening');
  return { host, port: (server.address() as AddressInfo).port };
}
