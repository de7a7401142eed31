import {
  ApiKey,
  ApiVersions,
  DescribeTopicPartitions,
  ErrorCode,
  Metadata,
  ZERO_UUID,
} from '@hedgerow/protocol';
import type { Grant, TopicsBy } from '@hedgerow/reader';
import { HangUp } from './hang-up.js';
import type { SharedContext } from './shared-context.js';
import type { Upstream } from './upstream.js';

/** A revoked ACL binds within this time. */
const GRANT_MAX_AGE_MS = 5000;
/** Connections renew at different ages in this range, so that a crowd's questions spread out. */
const RENEWAL_AGE_MS = { least: 3500, most: 4500 };
const GOLDEN_RATIO = 0.618;
/** The first versions that give topic ids (Kafka 2.8) and that take them (Kafka 3.1). */
const METADATA_VERSION = { name: 10, id: 12 } as const;
/** Metadata lists every partition, so a topic with more than this is asked about in a cheaper way. */
const WIDE_PARTITIONS = 100;
const READ_BIT = 1 << 3;

type Described = Readonly<{
  errorCode: number;
  name: string | null;
  topicId: string;
  topicAuthorizedOperations: number;
}>;

/** Asks the broker, on the client's own connection and so as that client, who may read what. */
export class Authorizer {
  readonly #renewalAgeMs: number;
  /** The grants of the present login. */
  #current = new WeakSet<Grant>();
  #recent = new Map<string, Grant>();
  #canDescribeCheaply: Promise<boolean> | null = null;
  /** When the client's SASL session ends. From then on only the broker answers, by hanging up. */
  sessionEndsAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly upstream: Upstream,
    private readonly server: SharedContext,
  ) {
    const { least, most } = RENEWAL_AGE_MS;
    this.#renewalAgeMs = least + ((server.connectionsMade++ * GOLDEN_RATIO) % 1) * (most - least);
  }

  /** In the order asked. A broker ignores names when it is also given ids, so a call takes one kind. */
  async ask(by: TopicsBy, topics: readonly string[]): Promise<Grant[]> {
    const { catalog, clock } = this.server;
    const current = this.#current;
    const isWide = (topic: string): boolean =>
      (catalog.find(by, topic)?.partitionCount ?? 0) > WIDE_PARTITIONS;
    if (topics.some((topic) => catalog.isBeingAsked(by, topic))) await catalog.awaitOthers(by, topics);
    const wide = new Set(topics.filter(isWide));
    if (wide.size > 0 && !(await this.#describesCheaply())) wide.clear();

    const askedAt = clock.now();
    const narrow = [...new Set(topics)].filter((topic) => !wide.has(topic));
    const answers = await Promise.all([
      catalog.whileAsking(by, narrow, this.#describe(by, narrow)),
      ...[...wide].map((topic) => this.#describeWide(catalog.find(by, topic)?.name ?? topic)),
    ]);
    const described = new Map(
      answers.flat().map((topic) => [by === 'name' ? topic.name : topic.topicId, topic]),
    );
    return topics.map((topic) => {
      const grant = {
        ...permissionIn(by, described.get(topic)),
        askedAt,
        renewAt: askedAt + this.#renewalAgeMs,
      };
      current.add(grant);
      return grant;
    });
  }

  /** As `ask`, by name. Some clients look up each partition in a request of its own, so the last answers are kept. */
  async askRecent(names: readonly string[], maxAgeMs: number): Promise<Grant[]> {
    const since = this.server.clock.now() - maxAgeMs;
    const kept = names.flatMap((name) => this.#recent.get(name) ?? []);
    if (kept.length === names.length && kept.every((grant) => grant.askedAt > since && this.holds(grant)))
      return kept;
    const grants = await this.ask('name', names);
    this.#recent = new Map(grants.flatMap((grant) => (grant.errorCode ? [] : [[grant.name, grant]])));
    return grants;
  }

  holds(grant: Grant): boolean {
    const { clock, grantsRevokedAt } = this.server;
    const now = clock.now();
    const { askedAt } = grant;
    return (
      now - askedAt < GRANT_MAX_AGE_MS &&
      askedAt >= grantsRevokedAt &&
      now < this.sessionEndsAt &&
      this.#current.has(grant)
    );
  }

  forget(): void {
    this.#current = new WeakSet();
  }

  #describesCheaply(): Promise<boolean> {
    this.#canDescribeCheaply ??= this.upstream
      .ask(ApiVersions, 0, {})
      .then(({ apiKeys }) => apiKeys.some(({ apiKey }) => apiKey === ApiKey.DescribeTopicPartitions));
    return this.#canDescribeCheaply;
  }

  async #describeWide(name: string): Promise<readonly Described[]> {
    const request = { topics: [{ name }], responsePartitionLimit: 1 };
    const { topics } = await this.upstream.ask(DescribeTopicPartitions, 0, request);
    const { catalog } = this.server;
    for (const { errorCode, topicId } of topics) {
      const before = catalog.find('name', name);
      // A new topic of that name is taken to be as wide as the last.
      if (errorCode === ErrorCode.NONE && before && before.topicId !== topicId)
        catalog.note({ ...before, topicId });
    }
    return topics;
  }

  async #describe(by: TopicsBy, wanted: readonly string[]): Promise<readonly Described[]> {
    const { catalog, directory } = this.server;
    const topics =
      by === 'name'
        ? wanted.map((name) => ({ name, topicId: ZERO_UUID }))
        : wanted.filter((topicId) => topicId !== ZERO_UUID).map((topicId) => ({ name: null, topicId }));
    if (topics.length === 0) return [];
    const request = { topics, allowAutoTopicCreation: false, includeTopicAuthorizedOperations: true };
    const response = await this.upstream.ask(Metadata, METADATA_VERSION[by], request);
    if (response.topics.some(({ errorCode }) => errorCode === ErrorCode.ILLEGAL_SASL_STATE)) {
      throw new HangUp('broker', 'The client asked for a topic in the middle of a login');
    }
    await directory.learn(response.brokers, 'all');
    for (const { errorCode, name, topicId, partitions } of response.topics) {
      const isUsable = errorCode === ErrorCode.NONE && name !== null && topicId !== ZERO_UUID;
      if (isUsable) catalog.note({ name, topicId, partitionCount: partitions.length });
    }
    return response.topics;
  }
}

/** Errors become those that a broker gives in a Fetch, since clients take no others there. */
function permissionIn(by: TopicsBy, topic: Described | undefined): Omit<Grant, 'askedAt' | 'renewAt'> {
  if (!topic || topic.errorCode !== ErrorCode.NONE || topic.name === null) {
    const unknown = by === 'name' ? ErrorCode.UNKNOWN_TOPIC_OR_PARTITION : ErrorCode.UNKNOWN_TOPIC_ID;
    const errorCode = topic?.errorCode === ErrorCode.TOPIC_AUTHORIZATION_FAILED ? topic.errorCode : unknown;
    return { errorCode, topicId: null, name: '', mayRead: false };
  }
  const { name, topicId, topicAuthorizedOperations: operations } = topic;
  const mayRead = operations > 0 && (operations & READ_BIT) !== 0;
  return { errorCode: ErrorCode.NONE, topicId: topicId === ZERO_UUID ? null : topicId, name, mayRead };
}
