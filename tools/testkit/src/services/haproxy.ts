import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findOrUnpack } from './debian.js';
import { launch, type Service } from './launcher.js';
import { tempDir } from './paths.js';
import { answersOk, freePort, LOOPBACK } from './ports.js';

/** `httpPort` is where the reader answers `/readyz`. */
export type HaproxyBackend = Readonly<{ port: number; httpPort: number }>;

export type HaproxyOptions = Readonly<{
  /** Default: a free one. Readers that advertise it need it before they start: take it from `freePort`. */
  port?: number;
  backends: readonly HaproxyBackend[];
  /** One failed check takes a backend out, and one that passes brings it back. Default: 250. */
  checkIntervalMs?: number;
}>;

export interface Haproxy extends Service {
  readonly port: number;
  /** For each backend, in order: whether it gets new connections, and how many it has been given. */
  backends(): Promise<{ up: boolean; connections: number }[]>;
}

export const installHaproxy = (): Promise<string> =>
  findOrUnpack('haproxy', ['haproxy', 'liblua5.3-0', 'libopentracing-c-wrapper0', 'libopentracing1']);

/** One TCP port in front of several readers, taken in turn. TLS passes through untouched. */
export async function startHaproxy(options: HaproxyOptions): Promise<Haproxy> {
  const { port = await freePort(), backends, checkIntervalMs = 250 } = options;
  const statsAddress = `${LOOPBACK}:${await freePort()}`;
  const statsUrl = `http://${statsAddress}/;csv`;
  const file = join(tempDir('haproxy'), 'haproxy.cfg');
  const servers = backends.map(
    (backend, place) => `server reader${place} ${LOOPBACK}:${backend.port} check port ${backend.httpPort}`,
  );
  writeFileSync(
    file,
    `global
      maxconn 400
      nbthread 1
    defaults
      timeout connect 10s
      timeout check 10s
      timeout client 10m
      timeout server 10m
    listen kafka
      bind ${LOOPBACK}:${port}
      balance roundrobin
      option redispatch
      option httpchk GET /readyz
      default-server inter ${checkIntervalMs}ms fall 1 rise 1
      ${servers.join('\n')}
    listen stats
      mode http
      bind ${statsAddress}
      stats uri /\n`,
  );
  const service = await launch({
    port,
    local: async () => ({ program: join(await installHaproxy(), 'haproxy'), args: ['-db', '-f', file] }),
    isReady: () => answersOk(statsUrl),
  });
  return Object.assign(service, {
    port,
    async backends() {
      const table = await (await fetch(statsUrl)).text();
      const [header = [], ...rows] = table.split('\n').map((line) => line.split(','));
      return rows
        .filter(([, name]) => name?.startsWith('reader'))
        .map((row) => ({
          up: row[header.indexOf('status')] === 'UP',
          connections: Number(row[header.indexOf('stot')]),
        }));
    },
  });
}
