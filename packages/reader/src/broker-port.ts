import type { Fetch, Reply, RequestInputOf, ReserveReply, ResponseOf } from '@hedgerow/protocol';

/** Fetch names topics up to version 12, and gives their ids from 13 on (KIP-516). */
export type TopicsBy = 'name' | 'id';

/** What the broker says that one client may do with a topic. */
export type Grant = Readonly<{
  /** Not 0 if the broker has no such topic, or hides it from this client. */
  errorCode: number;
  /** `null` with an error, and where the broker's topics have no ids. */
  topicId: string | null;
  name: string;
  mayRead: boolean;
  askedAt: number;
  /** When to ask again, so that the next answer comes before this one lapses. */
  renewAt: number;
}>;

export type NamedPartition = Readonly<{ name: string; partition: number }>;

/** Gives a partition's offset, or `undefined` where the broker answered with an error. */
export type BrokerOffsets = (partition: NamedPartition) => bigint | undefined;

/** One client's way to its broker, which answers one request at a time. A rejection ends the client's connection. */
export interface BrokerPort {
  /** Asks as this client. The grants are in the order asked. */
  askGrants(by: TopicsBy, topics: readonly string[]): Promise<Grant[]>;
  /** False once a grant is too old, or a login or a change of ACLs has overtaken it. */
  holds(grant: Grant): boolean;
  /** The id that a name had when any client last asked. It proves nothing, but a fetch by it is safe. */
  lastKnownId(name: string): string | undefined;
  askOffsets(
    partitions: readonly NamedPartition[],
    timestamp: bigint,
    isolationLevel?: number,
  ): Promise<BrokerOffsets>;
  /** Where each partition's leader epoch ends in the broker's log (KIP-320). */
  askEpochEnds(
    partitions: readonly (NamedPartition & Readonly<{ leaderEpoch: number }>)[],
  ): Promise<BrokerOffsets>;
  fetch(
    version: number,
    request: RequestInputOf<typeof Fetch>,
    reserve: ReserveReply,
  ): Promise<Reply<ResponseOf<typeof Fetch>>>;
}

/** What this reader's own settings say about archives. */
export type ArchivePolicy = Readonly<{
  /** The file selects the topic for archiving, so the index should know it. */
  selects: (topicName: string) => boolean;
  /** The topic could have an archive. It is asked only when the index is down and never said. */
  mayHold: (topicName: string) => boolean;
}>;
