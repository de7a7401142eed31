import { type PartitionId, type PartitionLog, partitionKey } from '@hedgerow/control-plane';
import { ErrorCode, ListOffsets, OffsetTime, READ_COMMITTED } from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import { LRUCache } from 'lru-cache';
import { groupByTopic, indexByTopic } from './group-by-topic.js';
import type { Upstream } from './upstream.js';

export type NamedPartition = PartitionId & Readonly<{ name: string }>;

type Watermarks = Readonly<{ highWatermark: bigint; lastStableOffset: bigint }>;

type Mark = Watermarks &
  Readonly<{ previousHighWatermark: bigint; empty: boolean; answeredAt: number }> & { askedAt: number };

const LIST_OFFSETS_VERSION = 5;
/** An archive's consumers see the broker's watermark as their lag. For the rest it only exposes a frozen index. */
const MAX_AGE_MS = { archived: 250, diskless: 5000 };
/** An index may trail the broker by this long before it counts as behind. */
const GRACE_MS = 1000;

/** The end of each partition's log, as the broker has it. */
export class BrokerWatermarks {
  readonly #marks = new LRUCache<string, Mark>({ maxSize: 100_000, sizeCalculation: () => 1 });

  constructor(private readonly clock: Clock) {}

  /** The broker's watermarks, and never less than the index proves. */
  of(partition: PartitionId, log: PartitionLog): Watermarks {
    const mark = log.archived ? this.#marks.get(partitionKey(partition)) : undefined;
    const atLeast = (offset: bigint = 0n): bigint =>
      offset > log.highWatermark ? offset : log.highWatermark;
    return { highWatermark: atLeast(mark?.highWatermark), lastStableOffset: atLeast(mark?.lastStableOffset) };
  }

  /** Whether the broker's last word was that the partition has never had a record. */
  isEmpty(partition: PartitionId): boolean {
    return this.#marks.get(partitionKey(partition))?.empty ?? false;
  }

  /** Whether the broker has had records for a while that the index still lacks, as with a frozen replica. */
  isIndexBehind(partition: PartitionId, log: PartitionLog, graceMs: number = GRACE_MS): boolean {
    const mark = this.#marks.get(partitionKey(partition));
    if (!mark || log.archived) return false;
    const settled =
      this.clock.now() - mark.answeredAt >= graceMs ? mark.highWatermark : mark.previousHighWatermark;
    return log.highWatermark < settled;
  }

  /** Asks about those that are due. Returns the archived ones that this broker would not answer for. */
  async refresh<P extends NamedPartition & Readonly<{ log: PartitionLog }>>(
    upstream: Upstream,
    partitions: readonly P[],
  ): Promise<P[]> {
    const now = this.clock.now();
    const due = partitions.filter((partition) => {
      const mark = this.#marks.get(partitionKey(partition));
      if (mark && now - mark.askedAt < MAX_AGE_MS[partition.log.archived ? 'archived' : 'diskless'])
        return false;
      if (mark) mark.askedAt = now; // Other connections need not ask too.
      return true;
    });
    if (due.length === 0) return [];
    const archived = due.filter(({ log }) => log.archived);
    // The stable offset first, so that it can't be the greater.
    const [stable, latest] = await Promise.all([
      askOffsets(upstream, archived, OffsetTime.latest, READ_COMMITTED),
      askOffsets(upstream, due, OffsetTime.latest),
    ]);
    return due.filter((partition) => {
      const highWatermark = latest(partition);
      const previous = this.#marks.get(partitionKey(partition));
      if (highWatermark === undefined && partition.log.archived) {
        if (previous) previous.askedAt = Number.NEGATIVE_INFINITY; // A connection to the leader can do better.
        return true;
      }
      const previousHighWatermark = previous?.highWatermark ?? 0n;
      this.#marks.set(partitionKey(partition), {
        highWatermark: highWatermark ?? previousHighWatermark,
        lastStableOffset: stable(partition) ?? 0n,
        previousHighWatermark,
        empty: highWatermark === 0n,
        askedAt: now,
        answeredAt: this.clock.now(),
      });
      return false;
    });
  }
}

/** Gives each partition's offset, or `undefined` where the broker answers with an error. */
export async function askOffsets(
  upstream: Upstream,
  partitions: readonly NamedPartition[],
  timestamp: bigint,
  isolationLevel = 0,
): Promise<(partition: NamedPartition) => bigint | undefined> {
  if (partitions.length === 0) return () => undefined;
  const topics = groupByTopic(
    partitions,
    ({ name }) => name,
    ({ partition }) => ({ partitionIndex: partition, timestamp }),
  ).map(([name, partitions]) => ({ name, partitions }));
  const response = await upstream.ask(ListOffsets, LIST_OFFSETS_VERSION, { isolationLevel, topics });
  const find = indexByTopic(response.topics, ({ name }: Readonly<{ name: string }>) => name);
  return ({ name, partition }) => {
    const answer = find(name, partition);
    return answer?.errorCode === ErrorCode.NONE ? answer.offset : undefined;
  };
}
