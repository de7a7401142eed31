import { formatAddress, type HostPort } from '@hedgerow/config';
import {
  DescribeConfigs,
  ErrorCode,
  errorName,
  Metadata,
  type ResponseOf,
  TOPIC_RESOURCE,
} from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import { type ArchiverAccess, BrokerSession } from './broker-session.js';

export type ClusterView = ResponseOf<typeof Metadata>;

/** A topic's settings, or the error that kept us from knowing them. `retentionMs` may be `Infinity`. */
export type TopicPolicy = Readonly<{ compacted: boolean; retentionMs: number } | { error: string }>;

/** The archiver's administrative questions. It stays with one broker for as long as that answers. One at a time. */
export class Cluster {
  readonly #sessions = new Map<string, BrokerSession>();
  #lastAnswered: HostPort[] = [];
  #knownBrokers: readonly HostPort[] = [];
  #closed = false;

  constructor(private readonly access: ArchiverAccess) {}

  /** Lists only the topics that the archiver may describe. */
  async describe(): Promise<ClusterView> {
    const view = await this.askAny((session) =>
      session.ask(Metadata, { topics: null, allowAutoTopicCreation: false }),
    );
    this.#knownBrokers = view.brokers;
    return view;
  }

  async policiesOf(names: readonly string[]): Promise<Map<string, TopicPolicy>> {
    if (names.length === 0) return new Map();
    const resources = names.map((resourceName) => ({
      resourceType: TOPIC_RESOURCE,
      resourceName,
      configurationKeys: ['cleanup.policy', 'retention.ms'],
    }));
    const { results } = await this.askAny((session) => session.ask(DescribeConfigs, { resources }));
    return new Map(
      results.map(({ resourceName, errorCode, configs }): [string, TopicPolicy] => {
        if (errorCode !== 0) return [resourceName, { error: errorName(errorCode) }];
        const values = new Map(configs.map(({ name, value }) => [name, value]));
        const retentionMs = Number(values.get('retention.ms') ?? -1);
        const compacted = values.get('cleanup.policy')?.includes('compact') ?? false;
        return [resourceName, { compacted, retentionMs: retentionMs < 0 ? Infinity : retentionMs }];
      }),
    );
  }

  /** The ids that one broker says don't exist. Asked by id, a topic that is merely forbidden gives another error. */
  unknownTopics(topicIds: readonly string[], clusterId: string): Promise<string[]> {
    return this.askAny((session) => unknownAt(session, topicIds, clusterId));
  }

  /** As `unknownTopics`, but every broker must say so. Rejects if one cannot be asked. */
  async unknownEverywhere(topicIds: readonly string[], clusterId: string): Promise<readonly string[]> {
    let unknown = topicIds;
    for (const address of this.#knownBrokers) {
      if (unknown.length > 0) unknown = await unknownAt(this.sessionWith(address), unknown, clusterId);
    }
    return this.#knownBrokers.length > 0 ? unknown : [];
  }

  close(): void {
    this.#closed = true;
    for (const session of this.#sessions.values()) session.close();
  }

  sessionWith(address: HostPort): BrokerSession {
    if (this.#closed) throw new Error('The archiver is stopping');
    const session = this.#sessions.get(formatAddress(address)) ?? new BrokerSession(address, this.access);
    this.#sessions.set(formatAddress(address), session);
    return session;
  }

  async askAny<T>(ask: (session: BrokerSession) => Promise<T>): Promise<T> {
    const addresses = [...this.#lastAnswered, ...this.#knownBrokers, ...this.access.broker.bootstrapServers];
    const failures = new Set<string>();
    for (const session of new Set(addresses.map((address) => this.sessionWith(address)))) {
      try {
        const answer = await ask(session);
        this.#lastAnswered = [session.address];
        return answer;
      } catch (error) {
        failures.add(reasonOf(error));
      }
    }
    throw new Error([...failures].join('; '));
  }
}

async function unknownAt(
  session: BrokerSession,
  topicIds: readonly string[],
  clusterId: string,
): Promise<string[]> {
  const topics = topicIds.map((topicId) => ({ topicId, name: null }));
  const view = await session.ask(Metadata, { topics, allowAutoTopicCreation: false });
  if ((view.clusterId ?? '') !== clusterId) return [];
  return view.topics
    .filter(({ errorCode }) => errorCode === ErrorCode.UNKNOWN_TOPIC_ID)
    .map(({ topicId }) => topicId);
}
