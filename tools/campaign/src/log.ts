import { createHash } from 'node:crypto';

export const PARTITIONS: readonly number[] = [0, 1];

/** Every key is sent once: a producer that gets no answer moves on to new keys. */
export type Content = Readonly<{ key: string; value: Buffer; timestamp: number }>;

export type Sent = {
  readonly key: string;
  readonly digest: string;
  readonly log: Log;
  readonly partition: number;
  acknowledged: boolean;
  /** By its acknowledgement or its first delivery, whichever came first. */
  offset?: number;
  /** Of its transaction, when its producer was told. */
  outcome?: 'committed' | 'aborted';
  /** Who first got it. */
  deliveredTo?: string;
};

export function digestOf({ value, timestamp }: Content): string {
  return createHash('sha1').update(`${timestamp}:`).update(value).digest('base64');
}

class PartitionLog {
  readonly keys = new Map<number, string>();
  /** Digests of whole batches as they were first served, by base offset. */
  readonly batches = new Map<bigint, string>();
  /** Raised before a deletion is asked for: records below it may be gone. */
  floor = 0;
  /** Just past the last acknowledged record; in a transactional log, the last committed one. */
  end = 0;
  /** Set before a gap is accepted: its offsets may be passed over. The end is excluded. */
  lost: Readonly<{ start: number; end: number }> = { start: 0, end: 0 };
  /** In a transactional log, the offsets that somebody passed over, and who first did. */
  readonly passedOver = new Map<number, string>();

  /** The first offset from `offset` on that nobody has been allowed to delete or lose. */
  firstKept(offset: number): number {
    const from = Math.max(offset, this.floor);
    return from >= this.lost.start && from < this.lost.end ? this.lost.end : from;
  }
}

/** What clients know of one topic, from its creation to its deletion. */
export class Log {
  readonly generation: number;
  /** By key, shared by all the topics that have had this name. */
  readonly sent: Map<string, Sent>;
  /** Set before its deletion is asked for. */
  deleted = false;
  /** Written in transactions and read with `read_committed`, so markers and aborted records leave holes. */
  transactional = false;
  readonly #partitions = PARTITIONS.map(() => new PartitionLog());

  constructor(
    readonly topic: string,
    readonly topicId: string,
    predecessor?: Log,
  ) {
    this.generation = (predecessor?.generation ?? 0) + 1;
    this.sent = predecessor?.sent ?? new Map();
  }

  partition(partition: number): PartitionLog {
    const found = this.#partitions[partition];
    if (!found) throw new Error(`${this.topic} has no partition ${partition}.`);
    return found;
  }

  /** Call it before the record leaves: a consumer may see it before its producer has an answer. */
  willSend(partition: number, content: Content): Sent {
    const sent = { key: content.key, digest: digestOf(content), log: this, partition, acknowledged: false };
    this.sent.set(sent.key, sent);
    return sent;
  }
}
