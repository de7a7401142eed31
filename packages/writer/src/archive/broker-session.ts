import type { ArchiveSettings, HostPort } from '@hedgerow/config';
import {
  type Api,
  ApiVersions,
  BrokerDialer,
  DescribeConfigs,
  Fetch,
  FindCoordinator,
  KafkaConnection,
  ListOffsets,
  logIn,
  Metadata,
  OffsetCommit,
  OffsetFetch,
  OffsetForLeaderEpoch,
  type Reply,
  type RequestInputOf,
  type ResponseOf,
} from '@hedgerow/protocol';
import { type Clock, type MemoryBudget, reasonOf } from '@hedgerow/runtime';

type ArchiverBroker = NonNullable<ArchiveSettings['broker']>;

/** A reload reaches the next connection through the dialler. */
export type ArchiverAccess = Readonly<{ broker: ArchiverBroker; dialer: BrokerDialer; clock: Clock }>;

export function archiverAccess(broker: ArchiverBroker, clock: Clock): ArchiverAccess {
  return { broker, dialer: new BrokerDialer(broker, clock), clock };
}

export type Requester = Pick<BrokerSession, 'request' | 'ask' | 'isDropped'>;

/** All are in Kafka 3.1, the first release that fetches by topic id, and in Kafka 4. */
const VERSIONS = new Map<Api, number>([
  [Fetch, 13],
  [Metadata, 12],
  [ListOffsets, 6],
  [DescribeConfigs, 3],
  [OffsetForLeaderEpoch, 4],
  [FindCoordinator, 3],
  [OffsetCommit, 8],
  [OffsetFetch, 7],
]);

const LOGIN_TIMEOUT_MS = 10_000;
const REQUEST_TIMEOUT_MS = 30_000;
const RENEW_AT_SHARE_OF_LIFETIME = 0.7;

/** The archiver's way to one broker: it connects, logs in and logs in again as needed. One request at a time. */
export class BrokerSession {
  #connection: KafkaConnection | null = null;
  #renewAt = Infinity;
  #closed = false;

  constructor(
    readonly address: HostPort,
    private readonly access: ArchiverAccess,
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

  /** The broker has closed the connection since the last request, as it does when it restarts. */
  get isDropped(): boolean {
    return this.#connection?.isClosed ?? false;
  }

  close(): void {
    this.#closed = true;
    this.#connection?.destroy();
  }

  async #ready(): Promise<KafkaConnection> {
    const { broker, dialer, clock } = this.access;
    if (this.#closed) throw new Error('the session is closed');
    if (!this.#connection || this.#connection.isClosed) {
      const options = { clock, budget: this.budget, clientId: 'hedgerow-archiver' };
      this.#connection = new KafkaConnection(await dialer.dial([this.address]), options);
      if (this.#closed) throw new Error('the session is closed');
      this.#renewAt = -Infinity;
      await this.#checkVersions(this.#connection);
    }
    const now = clock.now();
    if (broker.sasl && now >= this.#renewAt) {
      const lifetimeMs = await logIn(this.#connection, broker.sasl, LOGIN_TIMEOUT_MS);
      this.#renewAt = now + lifetimeMs * RENEW_AT_SHARE_OF_LIFETIME;
    }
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
}
