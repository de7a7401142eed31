import type { HostPort } from '@hedgerow/config';
import {
  DescribeConfigs,
  ErrorCode,
  errorName,
  Metadata,
  type ResponseOf,
  TOPIC_RESOURCE,
} from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import { type BrokerAccess, BrokerSession } from './broker-session.js';

export type ClusterView = ResponseOf<typeof Metadata>;

/** Whether the topic is compacted, or the error that kept us from knowing. */
export type Compaction = boolean | Readonly<{ error: string }>;

/** The archiver's administrative questions. It stays with one broker for as long as that answers. */
export class Cluster {
  #session: BrokerSession | null = null;
  #knownBrokers: readonly HostPort[] = [];
  #closed = false;

  constructor(private readonly access: BrokerAccess) {}

  /** Lists only the topics that the archiver may describe. */
  async describe(): Promise<ClusterView> {
    const view = await this.#askAny((session) =>
      session.ask(Metadata, { topics: null, allowAutoTopicCreation: false }),
    );
    this.#knownBrokers = view.brokers;
    return view;
  }

  async compactionOf(names: readonly string[]): Promise<Map<string, Compaction>> {
    if (names.length === 0) return new Map();
    const resources = names.map((resourceName) => ({
      resourceType: TOPIC_RESOURCE,
      resourceName,
      configurationKeys: ['cleanup.policy'],
    }));
    const { results } = await this.#askAny((session) => session.ask(DescribeConfigs, { resources }));
    return new Map(
      results.map(({ resourceName, errorCode, configs }): [string, Compaction] => [
        resourceName,
        errorCode === 0
          ? configs.some(({ value }) => value?.includes('compact'))
          : { error: errorName(errorCode) },
      ]),
    );
  }

  /** The ids that one broker says don't exist. Asked by id, a topic that is merely forbidden gives another error. */
  unknownTopics(topicIds: readonly string[], clusterId: string): Promise<string[]> {
    return this.#askAny((session) => unknownAt(session, topicIds, clusterId));
  }

  /** As `unknownTopics`, but every broker must say so. Rejects if one cannot be asked. */
  async unknownEverywhere(topicIds: readonly string[], clusterId: string): Promise<readonly string[]> {
    let unknown = topicIds;
    for (const address of this.#knownBrokers) {
      if (unknown.length > 0) unknown = await unknownAt(this.#switchTo(address), unknown, clusterId);
    }
    return this.#knownBrokers.length > 0 ? unknown : [];
  }

  close(): void {
    this.#closed = true;
    this.#session?.close();
  }

  #switchTo(address: HostPort): BrokerSession {
    if (this.#closed) throw new Error('The archiver is stopping');
    if (this.#session?.address === address) return this.#session;
    this.#session?.close();
    this.#session = new BrokerSession(address, this.access);
    return this.#session;
  }

  async #askAny<T>(ask: (session: BrokerSession) => Promise<T>): Promise<T> {
    const current = this.#session ? [this.#session.address] : [];
    const failures = new Set<string>();
    for (const address of new Set([
      ...current,
      ...this.#knownBrokers,
      ...this.access.broker.bootstrapServers,
    ])) {
      try {
        return await ask(this.#switchTo(address));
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
