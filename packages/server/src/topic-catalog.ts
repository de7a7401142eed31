import type { TopicsBy } from '@hedgerow/reader';
import { type Clock, sleep } from '@hedgerow/runtime';
import { LRUCache } from 'lru-cache';

export type CatalogEntry = Readonly<{ name: string; topicId: string; partitionCount: number }>;

const MAX_TOPICS = 50_000;
/** How long a client waits for another's question, which may be stuck on that other's connection. */
const SHARED_WAIT_MS = 1000;

/** The topics that any client has been shown. It grants nothing: it only says how best to ask the broker. */
export class TopicCatalog {
  readonly #entries = {
    name: new LRUCache<string, CatalogEntry>({ maxSize: MAX_TOPICS, sizeCalculation: () => 1 }),
    id: new LRUCache<string, CatalogEntry>({ maxSize: MAX_TOPICS, sizeCalculation: () => 1 }),
  };
  readonly #firstQuestions = new Map<string, Promise<unknown>>();

  constructor(private readonly clock: Clock) {}

  find(by: TopicsBy, topic: string): CatalogEntry | undefined {
    return this.#entries[by].get(topic);
  }

  note(entry: CatalogEntry): void {
    this.#entries.name.set(entry.name, entry);
    this.#entries.id.set(entry.topicId, entry);
  }

  /** A topic may be wide, so a crowd that arrives together waits for its first member's answer. */
  async awaitOthers(by: TopicsBy, topics: readonly string[]): Promise<void> {
    const questions = new Set(topics.flatMap((topic) => this.#firstQuestions.get(`${by} ${topic}`) ?? []));
    const done = new AbortController();
    await Promise.race([
      Promise.allSettled(questions),
      sleep(this.clock, SHARED_WAIT_MS, done.signal).catch(() => {}),
    ]);
    done.abort();
  }

  isBeingAsked(by: TopicsBy, topic: string): boolean {
    return this.#firstQuestions.has(`${by} ${topic}`);
  }

  async whileAsking<T>(by: TopicsBy, topics: readonly string[], question: Promise<T>): Promise<T> {
    const keys = topics
      .filter((topic) => !this.find(by, topic) && !this.isBeingAsked(by, topic))
      .map((topic) => `${by} ${topic}`);
    for (const key of keys) this.#firstQuestions.set(key, question);
    try {
      return await question;
    } finally {
      for (const key of keys) this.#firstQuestions.delete(key);
    }
  }
}
