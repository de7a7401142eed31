import type { BrokerPort, Grant } from './broker-port.js';
import type { SessionTopic } from './partition-stream.js';
import type { BrokerSide, SessionParts } from './session-parts.js';

/** Keeps the broker's permission for each topic that the store answers for. Forwarded topics need none. */
export class SessionGrants {
  readonly #port: BrokerPort;
  readonly #wanted = new Set<SessionTopic>();
  /** How many questions are at the broker. */
  asking = 0;

  constructor(
    private readonly parts: SessionParts,
    private readonly broker: BrokerSide,
  ) {
    this.#port = broker.port;
  }

  /** When the first of the served topics' grants should be renewed. */
  get renewAt(): number {
    let at = Number.POSITIVE_INFINITY;
    for (const { grant, asking } of this.parts.streams.servedTopics)
      if (grant && !asking) at = Math.min(at, grant.renewAt);
    return at;
  }

  /** The topic's grant, if it still holds and was asked for at `since` or later. */
  live({ grant, doubtedAt }: SessionTopic, since: number = Number.NEGATIVE_INFINITY): Grant | null {
    return grant && grant.askedAt >= Math.max(since, doubtedAt) && this.#port.holds(grant) ? grant : null;
  }

  want(topic: SessionTopic): void {
    if (!topic.asking) this.#wanted.add(topic);
  }

  /** After this, every idle or reading stream has a grant that holds. */
  review(now: number): void {
    for (const topic of this.parts.streams.servedTopics) {
      const grant = this.live(topic);
      if (!grant) this.#relocate(topic);
      else if (now >= grant.renewAt) this.want(topic);
    }
  }

  /** Asks about the wanted topics, all at once. */
  ask(): void {
    if (this.#wanted.size === 0) return;
    const topics = [...this.#wanted];
    this.#wanted.clear();
    this.parts.inBackground(this.#ask(topics));
  }

  async #ask(topics: readonly SessionTopic[]): Promise<void> {
    for (const topic of topics) topic.asking = true;
    this.asking++;
    const grants = await this.#port.askGrants(
      this.broker.by,
      topics.map(({ key }) => key),
    );
    this.asking--;
    for (const [index, topic] of topics.entries()) {
      const grant = grants[index] ?? null;
      if (!grant?.mayRead || grant.topicId !== topic.grant?.topicId) this.#relocate(topic);
      topic.grant = grant;
      topic.asking = false;
    }
  }

  #relocate(topic: SessionTopic): void {
    if (topic.servedCount === 0) return;
    const served = [...topic.streams.values()].filter(
      ({ state }) => state.is === 'idle' || state.is === 'reading',
    );
    this.parts.streams.relocate(served);
  }
}
