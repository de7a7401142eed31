import { TOPIC_NAME } from '@hedgerow/config';
import type { OwnIndex, PartitionId, Topic } from '@hedgerow/control-plane';
import { ErrorCode, MAX_TOPIC_NAME_LENGTH, ZERO_UUID } from '@hedgerow/protocol';
import { type Logger, reasonOf } from '@hedgerow/runtime';

/** Requests name a topic by id or, if that is absent or zero, by name. */
export type TopicRef = Readonly<{ name: string | null; topicId?: string }>;

export function isById(ref: TopicRef): ref is TopicRef & { topicId: string } {
  return ref.topicId !== undefined && ref.topicId !== ZERO_UUID;
}

export function unknownTopicError(ref: TopicRef): number {
  return isById(ref) ? ErrorCode.UNKNOWN_TOPIC_ID : ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
}

export function isLegalTopicName(name: string): boolean {
  return TOPIC_NAME.test(name) && name.length <= MAX_TOPIC_NAME_LENGTH && name !== '.' && name !== '..';
}

/** The topics at one moment. */
export class Topics {
  readonly all: readonly Topic[];
  readonly #byName: ReadonlyMap<string | null, Topic>;
  readonly #byId: ReadonlyMap<string, Topic>;

  constructor(all: readonly Topic[]) {
    this.all = all;
    this.#byName = new Map(all.map((topic) => [topic.name, topic]));
    this.#byId = new Map(all.map((topic) => [topic.topicId, topic]));
  }

  find(ref: TopicRef): Topic | undefined {
    return isById(ref) ? this.#byId.get(ref.topicId) : this.#byName.get(ref.name);
  }

  /** The partition, or the error code that says which part of it is unknown. */
  locate(ref: TopicRef, partition: number): PartitionId | number {
    const topic = this.find(ref);
    if (!topic) return unknownTopicError(ref);
    if (partition < 0 || partition >= topic.partitionCount) return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION;
    return { topicId: topic.topicId, partition };
  }
}

/** The index owns the topics, and other code may add to them there. This remembers the last list read. */
export class Catalog {
  readonly #index: Pick<OwnIndex, 'listTopics'>;
  readonly #logger: Logger;
  #last = new Topics([]);

  constructor(index: Pick<OwnIndex, 'listTopics'>, logger: Logger) {
    this.#index = index;
    this.#logger = logger;
  }

  get last(): Topics {
    return this.#last;
  }

  async load(): Promise<Topics> {
    this.#last = new Topics(await this.#index.listTopics());
    return this.#last;
  }

  /** Keeps clients connected and authorized while the index is down. */
  loadOrLast(): Promise<Topics> {
    return this.load().catch((error: unknown) => {
      this.#logger.warn({ reason: reasonOf(error) }, 'The dev broker could not list topics');
      return this.#last;
    });
  }
}
