import { join } from 'node:path';
import { Redis } from 'ioredis';
import type { Certificates } from './certificates.js';
import { eventually } from './eventually.js';
import { installConda } from './install.js';
import { type LaunchOptions, launch, type Service } from './launcher.js';
import { tempDir } from './paths.js';
import { freePort, LOOPBACK } from './ports.js';

const SLOT_COUNT = 16_384;
const IMAGES = { redis: 'redis:8', valkey: 'valkey/valkey:8' } as const;

export type RedisOptions = LaunchOptions &
  Readonly<{
    server?: keyof typeof IMAGES;
    password?: string;
    /** Accepts TLS only. Clients need no certificate. */
    tls?: Certificates;
    maxMemoryBytes?: number;
    /** Further directives, such as `maxmemory-policy`. */
    settings?: Readonly<Record<string, string | number>>;
  }>;

export interface RedisServer extends Service {
  readonly port: number;
  /** With the password, and `rediss:` under TLS. */
  readonly url: string;
  /** Runs one command on a connection of its own. */
  call(command: string, ...args: (string | number | Buffer)[]): Promise<unknown>;
}

export type RedisCluster = Readonly<{
  nodes: readonly RedisServer[];
  /** The first node's. */
  url: string;
  stop(): Promise<void>;
}>;

export const installRedis = (server: keyof typeof IMAGES = 'redis'): Promise<string> =>
  installConda(`${server}-server`, '>=7');

export async function startRedis(options: RedisOptions = {}): Promise<RedisServer> {
  const { server = 'redis', password, tls, maxMemoryBytes = 0 } = options;
  const port = await freePort();
  const flags = Object.entries({
    port,
    save: '',
    maxmemory: maxMemoryBytes,
    ...(password && { requirepass: password }),
    ...(tls && {
      port: 0,
      'tls-port': port,
      'tls-cert-file': tls.server.certFile,
      'tls-key-file': tls.server.keyFile,
      'tls-ca-cert-file': tls.caFile,
      'tls-auth-clients': 'no',
    }),
    ...options.settings,
  }).flatMap(([key, value]) => [`--${key}`, String(value)]);

  async function call(command: string, ...args: (string | number | Buffer)[]): Promise<unknown> {
    const client = new Redis(port, LOOPBACK, {
      password,
      tls: tls && { ca: tls.ca },
      retryStrategy: null,
      commandTimeout: 20_000,
      disconnectTimeout: 0,
    });
    client.on('error', () => {}); // The command rejects too.
    try {
      return await client.call(command, ...args);
    } finally {
      client.disconnect();
    }
  }

  const service = await launch({
    port,
    container: !options.local && !tls && { image: IMAGES[server], args: flags },
    local: async () => ({
      program: join(await installRedis(server), `${server}-server`),
      args: [...flags, '--bind', LOOPBACK, '--dir', tempDir(server)],
    }),
    isReady: () => call('PING'),
  });
  const login = password ? `:${encodeURIComponent(password)}@` : '';
  return Object.assign(service, {
    port,
    url: `${tls ? 'rediss' : 'redis'}://${login}${LOOPBACK}:${port}`,
    call,
  });
}

/** Three primaries that share the slots evenly. */
export async function startRedisCluster(options: RedisOptions = {}): Promise<RedisCluster> {
  const startNode = async (index: number): Promise<{ node: RedisServer; busPort: number }> => {
    const busPort = await freePort();
    const settings = {
      'cluster-enabled': 'yes',
      'cluster-port': busPort,
      'cluster-announce-ip': LOOPBACK,
      ...(options.tls && { 'tls-cluster': 'yes' }),
      ...options.settings,
    };
    const node = await startRedis({ ...options, local: true, settings });
    const firstSlot = (share: number): number => Math.floor((share * SLOT_COUNT) / 3);
    await node.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot(index), firstSlot(index + 1) - 1);
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    return { node, busPort };
  };
  const [first, ...others] = await Promise.all([startNode(0), startNode(1), startNode(2)]);
  for (const { node } of others) await node.call('CLUSTER', 'MEET', LOOPBACK, first.node.port, first.busPort);
  const nodes = [first, ...others].map(({ node }) => node);
  for (const node of nodes) {
    await eventually(async () => String(await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok'));
  }
  return {
    nodes,
    url: first.node.url,
    stop: async () => void (await Promise.all(nodes.map((node) => node.stop()))),
  };
}
