import net from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import tls, { type ConnectionOptions } from 'node:tls';
import { type HostPort, type RedisSettings, tlsConnectOptions } from '@hedgerow/config';
import { reasonOf } from '@hedgerow/runtime';
import { AbstractConnector, Cluster, Redis, type RedisOptions } from 'ioredis';

export type Client = Redis | Cluster;
type OnError = (error: Error) => void;

const DEFAULT_PORT = 6379;
/** Clients never queue, resend or reconnect: each would hold blocks in memory through an outage. */
const CONNECT_ONCE = { lazyConnect: true, enableOfflineQueue: false, enableReadyCheck: false };

const ADVICE: readonly (readonly [RegExp, string])[] = [
  [/WRONGPASS|NOAUTH|invalid password/, 'check the user and password in reader.redis.url'],
  [/NOPERM|ACL/, 'the user needs its keys and the commands that the storage page lists'],
  [/MOVED|CROSSSLOT/, 'this is a cluster: set reader.redis.cluster=true'],
  [/cluster support disabled/, 'this is a single node: set reader.redis.cluster=false'],
  [/READONLY/, 'reader.redis.url must name the primary'],
  [/certificate/i, "check the host in reader.redis.url and the authority that signed Redis's certificate"],
];

export function addressIn({ url }: RedisSettings): HostPort {
  const { hostname, port } = new URL(url);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || DEFAULT_PORT) };
}

export function createNode(settings: RedisSettings, address: HostPort, onError: OnError): Redis {
  const db = Number(new URL(settings.url).pathname.slice(1));
  const options = { ...address, ...nodeOptions(settings, onError), ...CONNECT_ONCE, db, retryStrategy: null };
  return new Redis(options).on('error', onError);
}

export function createCluster(settings: RedisSettings, seed: HostPort, onError: OnError): Cluster {
  return new Cluster([seed], {
    ...CONNECT_ONCE,
    redisOptions: nodeOptions(settings, onError),
    clusterRetryStrategy: null,
    maxRedirections: 4,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    retryDelayOnTryAgain: 0,
  })
    .on('error', onError)
    .on('node error', onError);
}

/** The cause and, where it is known, the cure. Never the password. */
export function explainFailure(settings: RedisSettings, error: unknown): string {
  const { host, password } = new URL(settings.url);
  const cause = (error as { lastNodeError?: Error }).lastNodeError ?? error;
  // A server that does not know a command quotes its arguments back.
  const quoted = reasonOf(cause).replace(/, with args beginning with.*/s, '');
  const reason = password ? quoted.replaceAll(percentDecode(password), '[hidden]') : quoted;
  const advice = ADVICE.find(([symptom]) => symptom.test(reason))?.[1];
  return `Redis at ${host}: ${reason}${advice ? ` (${advice})` : ''}`;
}

function nodeOptions(settings: RedisSettings, onError: OnError) {
  const { username, password } = new URL(settings.url);
  return {
    username: percentDecode(username),
    password: percentDecode(password),
    // Cluster nodes are reached by address, so their certificates are checked against the URL's name.
    tls: settings.tls ? tlsConnectOptions(settings.tls, addressIn(settings).host) : undefined,
    protocol: 2,
    enableReadyCheck: false,
    autoResendUnfulfilledCommands: false,
    Connector: connectorFor(onError),
  } satisfies RedisOptions;
}

/**
 * ioredis's own connector listens for one error only, and a TLS socket can raise a second, which would end the
 * process. It also closes gracefully, which a frozen server never lets finish.
 */
function connectorFor(onError: OnError): RedisOptions['Connector'] {
  return class extends AbstractConnector {
    #socket: net.Socket | undefined;

    constructor(private readonly options: unknown) {
      super(0);
    }

    async connect(): Promise<net.Socket> {
      const { host, port, tls: secure } = this.options as HostPort & { tls?: ConnectionOptions };
      this.#socket = secure ? tls.connect({ ...secure, host, port }) : net.connect({ host, port });
      return this.#socket.on('error', onError);
    }

    override disconnect(): void {
      this.#socket?.destroy();
    }
  };
}
