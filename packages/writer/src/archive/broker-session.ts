import { connect as connectPlain, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import {
  type ArchiveSettings,
  type ClientTls,
  type HostPort,
  type SaslSettings,
  tlsConnectOptions,
} from '@hedgerow/config';
import {
  type Api,
  ApiVersions,
  DescribeConfigs,
  errorName,
  Fetch,
  KafkaConnection,
  ListOffsets,
  Metadata,
  type Reply,
  type RequestInputOf,
  type ResponseOf,
  SaslAuthenticate,
  SaslHandshake,
} from '@hedgerow/protocol';
import { type Clock, type MemoryBudget, reasonOf } from '@hedgerow/runtime';
import { logIn } from './sasl.js';

/** `broker` is read at each connection, so that a reload reaches the next one. */
export type BrokerAccess = { broker: NonNullable<ArchiveSettings['broker']>; readonly clock: Clock };

/** All are in Kafka 3.1, the first release that fetches by topic id, and in Kafka 4. */
const VERSIONS = new Map<Api, number>([
  [Fetch, 13],
  [Metadata, 12],
  [ListOffsets, 6],
  [DescribeConfigs, 3],
]);

const LOGIN_TIMEOUT_MS = 10_000;
const REQUEST_TIMEOUT_MS = 30_000;
const RENEW_AT_SHARE_OF_LIFETIME = 0.7;

function openSocket({ host, port }: HostPort, tls: ClientTls | null): Socket {
  if (!tls) return connectPlain({ host, port, noDelay: true });
  return connectTls({ ...tlsConnectOptions(tls, host), host, port }).setNoDelay(true);
}

/** The archiver's way to one broker: it connects, logs in and logs in again as needed. One request at a time. */
export class BrokerSession {
  #connection: KafkaConnection | null = null;
  #renewAt = Infinity;
  #closed = false;

  constructor(
    readonly address: HostPort,
    private readonly access: BrokerAccess,
    private readonly budget?: MemoryBudget,
  ) {}

  async request<A extends Api>(api: A, body: RequestInputOf<A>): Promise<Reply<ResponseOf<A>>> {
    try {
      const connection = await this.#ready();
      return await connection.request(api, VERSIONS.get(api) ?? api.minVersion, body, REQUEST_TIMEOUT_MS);
    } catch (error) {
      this.#connection?.destroy();
      throw new Error(`Broker ${this.address.host}:${this.address.port}: ${reasonOf(error)}`);
    }
  }

  /** For responses with no byte fields. */
  async ask<A extends Api>(api: A, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    const reply = await this.request(api, body);
    reply.release();
    return reply.body;
  }

  close(): void {
    this.#closed = true;
    this.#connection?.destroy();
  }

  async #ready(): Promise<KafkaConnection> {
    const { broker, clock } = this.access;
    if (this.#closed) throw new Error('the session is closed');
    if (!this.#connection || this.#connection.isClosed) {
      const options = { clock, budget: this.budget, clientId: 'hedgerow-archiver' };
      this.#connection = new KafkaConnection(openSocket(this.address, broker.tls), options);
      this.#renewAt = -Infinity;
      await this.#checkVersions(this.#connection);
    }
    if (broker.sasl && clock.now() >= this.#renewAt) await this.#logIn(this.#connection, broker.sasl);
    return this.#connection;
  }

  async #checkVersions(connection: KafkaConnection): Promise<void> {
    const { body } = await connection.request(ApiVersions, 2, {}, LOGIN_TIMEOUT_MS);
    for (const [api, version] of VERSIONS) {
      const range = body.apiKeys.find(({ apiKey }) => apiKey === api.key);
      if (!range || version < range.minVersion || version > range.maxVersion) {
        throw new Error(`it lacks ${api.name} version ${version}; archiving needs Kafka 3.1 or later`);
      }
    }
  }

  async #logIn(connection: KafkaConnection, sasl: SaslSettings): Promise<void> {
    const { mechanism } = sasl;
    const startedAt = this.access.clock.now();
    const { body: handshake } = await connection.request(SaslHandshake, 1, { mechanism }, LOGIN_TIMEOUT_MS);
    if (handshake.errorCode !== 0) {
      const offered = handshake.mechanisms.join(', ') || 'no SASL';
      throw new Error(
        `it refuses ${mechanism} (${errorName(handshake.errorCode)}); the listener offers ${offered}`,
      );
    }
    await logIn(sasl, async (token) => {
      const { body } = await connection.request(
        SaslAuthenticate,
        1,
        { authBytes: Buffer.from(token) },
        LOGIN_TIMEOUT_MS,
      );
      if (body.errorCode !== 0) throw new Error(body.errorMessage ?? errorName(body.errorCode));
      const lifetimeMs = Number(body.sessionLifetimeMs) || Infinity;
      this.#renewAt = startedAt + lifetimeMs * RENEW_AT_SHARE_OF_LIFETIME;
      return body.authBytes.toString();
    });
  }
}
