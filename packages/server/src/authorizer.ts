import { ErrorCode, MAX_TOPIC_NAME_LENGTH, Metadata, ZERO_UUID } from '@hedgerow/protocol';
import type { ServerContext } from './context.js';
import type { Upstream } from './upstream.js';

/** What the broker says that this connection may do with a topic. Absent when it may not even see it. */
export type Grant = Readonly<{ topicId: string; name: string; mayRead: boolean; partitionCount: number }>;

export type TopicsBy = 'name' | 'id';

export const GRANT_MAX_AGE_MS = 5000;
/** For requests that a client makes first after a topic has been re-created under its name. */
export const FRESH_GRANT_MAX_AGE_MS = 100;

/** How much earlier than need be a connection may ask again, so that a crowd's questions spread out. */
const SPREAD_MS = 1000;
const LONGEST_FORESIGHT_MS = 1500;

/** The first version that takes topic ids. */
export const METADATA_VERSION = 12;
/** A client can make up any number of names, and they would stay on the heap, outside the budget. */
const MAX_KEPT_REFUSALS = 256;
const READ_BIT = 1 << 3;

type Answer = Readonly<{ grant: Grant | undefined; askedAt: number }>;

/** Asks the broker, on the client's own connection and so as that client, who may read what. */
export class Authorizer {
  readonly #answers: Record<TopicsBy, Map<string, Answer>> = { name: new Map(), id: new Map() };
  readonly #spreadMs = Math.random() * SPREAD_MS;
  /** When the client's SASL session ends. From then on only the broker answers, by hanging up. */
  sessionEndsAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly upstream: Upstream,
    private readonly server: ServerContext,
  ) {}

  /** In the order asked. A broker ignores names when it is also given ids, so a call takes one kind. */
  async grants(by: TopicsBy, topics: readonly string[], maxAgeMs: number): Promise<(Grant | undefined)[]> {
    const answers = this.#answers[by];
    const now = this.server.clock.now();
    const isFresh = (answer: Answer | undefined): boolean =>
      answer !== undefined &&
      now - answer.askedAt < maxAgeMs &&
      answer.askedAt >= this.server.grantsRevokedAt &&
      now < this.sessionEndsAt;
    if (!topics.every((topic) => isFresh(answers.get(topic)))) {
      for (const [topic, answer] of answers) if (!isFresh(answer)) answers.delete(topic);
      const wanted = [...new Set(topics)].filter((topic) => !answers.has(topic));
      const granted = await this.#ask(by, wanted);
      let refusals = [...answers.values()].filter(({ grant }) => !grant).length;
      for (const topic of wanted) {
        const grant = granted.get(topic);
        const worthKeeping =
          grant || (topic.length <= MAX_TOPIC_NAME_LENGTH && refusals++ < MAX_KEPT_REFUSALS);
        if (worthKeeping) answers.set(topic, { grant, askedAt: now });
      }
    }
    return topics.map((topic) => answers.get(topic)?.grant);
  }

  /** How old a grant may be to outlast a long poll, so that asking again does not delay new records. */
  maxAgeBefore(waitMs: number): number {
    return GRANT_MAX_AGE_MS - Math.max(0, Math.min(waitMs, LONGEST_FORESIGHT_MS)) - this.#spreadMs;
  }

  forget(): void {
    this.#answers.name.clear();
    this.#answers.id.clear();
  }

  async #ask(by: TopicsBy, wanted: readonly string[]): Promise<Map<string, Grant>> {
    const granted = new Map<string, Grant>();
    const topics =
      by === 'name'
        ? wanted.map((name) => ({ name, topicId: ZERO_UUID }))
        : wanted.filter((topicId) => topicId !== ZERO_UUID).map((topicId) => ({ name: null, topicId }));
    if (topics.length === 0) return granted;
    const response = await this.upstream.ask(Metadata, METADATA_VERSION, {
      topics,
      allowAutoTopicCreation: false,
      includeTopicAuthorizedOperations: true,
    });
    await this.server.directory.learn(response.brokers, 'all');
    for (const { errorCode, name, topicId, topicAuthorizedOperations, partitions } of response.topics) {
      if (errorCode !== ErrorCode.NONE || name === null || topicId === ZERO_UUID) continue;
      const mayRead = topicAuthorizedOperations > 0 && (topicAuthorizedOperations & READ_BIT) !== 0;
      granted.set(by === 'name' ? name : topicId, {
        topicId,
        name,
        mayRead,
        partitionCount: partitions.length,
      });
    }
    return granted;
  }
}
