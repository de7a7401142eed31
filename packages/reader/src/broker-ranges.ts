import type { PartitionLog } from '@hedgerow/control-plane';
import { OffsetTime, READ_COMMITTED } from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import type { BrokerPort, NamedPartition } from './broker-port.js';
import type { KnownLog } from './known-log.js';
import type { BrokerRange } from './locate.js';

export type Compared = NamedPartition & Readonly<{ known: KnownLog }>;

type Mark = Readonly<{
  /** `undefined` if the broker would not say. */
  end: bigint | undefined;
  previousEnd: bigint | undefined;
  lastStableOffset: bigint;
  /** Set if the broker's log, or the archive's last leader epoch in it, ended before the archive did. */
  shorter: BrokerRange | null;
  askedAt: number;
  answeredAt: number;
}> & { dueAt: number };

/** An archive's consumers see the broker's watermark as their lag. For the rest it only exposes a frozen index. */
const REFRESH_MS = { archived: 250, diskless: 5000 };
/** An index may trail the broker by this long before it counts as behind. */
const GRACE_MS = 1000;
const UNKNOWN: BrokerRange = {};

/** Where each served partition's log ends at the broker. All clients share it, and any that may see a topic asks. */
export class BrokerRanges {
  readonly #marks = new WeakMap<KnownLog, Mark>();

  constructor(private readonly clock: Clock) {}

  askedAt(known: KnownLog): number {
    return this.#marks.get(known)?.askedAt ?? Number.NEGATIVE_INFINITY;
  }

  isDue(known: KnownLog): boolean {
    return this.clock.now() >= (this.#marks.get(known)?.dueAt ?? 0);
  }

  /** It differs from the index's log only where the two really differ, and not because one was read earlier. */
  of(known: KnownLog, graceMs: number = GRACE_MS): BrokerRange {
    const mark = this.#marks.get(known);
    if (!mark || !known.log) return UNKNOWN;
    if (known.log.archived) return mark.shorter ?? UNKNOWN;
    const isSettled = known.log.highWatermark === 0n || this.clock.now() - mark.answeredAt >= graceMs;
    return { end: isSettled ? mark.end : mark.previousEnd };
  }

  /** What to tell a consumer: the broker's watermarks, and never less than the index proves. */
  watermarks(
    known: KnownLog,
    log: PartitionLog,
  ): Readonly<{ highWatermark: bigint; lastStableOffset: bigint }> {
    const mark = log.archived ? this.#marks.get(known) : undefined;
    const atLeast = (offset: bigint = 0n): bigint =>
      offset > log.highWatermark ? offset : log.highWatermark;
    return { highWatermark: atLeast(mark?.end), lastStableOffset: atLeast(mark?.lastStableOffset) };
  }

  /** Returns the archived partitions that this broker would not answer for. */
  async refresh<P extends Compared>(broker: BrokerPort, partitions: readonly P[]): Promise<P[]> {
    const askedAt = this.clock.now();
    const dueAt = ({ known }: P): number =>
      askedAt + REFRESH_MS[known.log?.archived ? 'archived' : 'diskless'];
    const archiveEnds = new Map<P, bigint>();
    for (const each of partitions) {
      const mark = this.#marks.get(each.known);
      if (mark) mark.dueAt = dueAt(each); // Other connections need not ask too.
      if (each.known.log?.archived) archiveEnds.set(each, each.known.log.highWatermark);
    }
    const withEpochs = partitions.flatMap(({ name, partition, known: { log } }) =>
      log && log.lastLeaderEpoch >= 0 ? [{ name, partition, leaderEpoch: log.lastLeaderEpoch }] : [],
    );
    // The stable offset first, so that it can't be the greater.
    const [stable, latest, epochEnd] = await Promise.all([
      broker.askOffsets([...archiveEnds.keys()], OffsetTime.latest, READ_COMMITTED),
      broker.askOffsets(partitions, OffsetTime.latest),
      broker.askEpochEnds(withEpochs),
    ]);
    const shorter = new Map<P, bigint>();
    for (const [each, archiveEnd] of archiveEnds) {
      const end = [epochEnd(each), latest(each)].find(
        (offset) => offset !== undefined && offset < archiveEnd,
      );
      if (end !== undefined) shorter.set(each, end);
    }
    const earliest = await broker.askOffsets([...shorter.keys()], OffsetTime.earliest);
    return partitions.filter((each) => {
      const end = latest(each);
      const previous = this.#marks.get(each.known);
      if (end === undefined && archiveEnds.has(each)) {
        if (previous) previous.dueAt = 0; // A connection to the leader can do better.
        return true;
      }
      this.#marks.set(each.known, {
        end,
        previousEnd: previous?.end,
        lastStableOffset: stable(each) ?? 0n,
        shorter: shorter.has(each) ? { start: earliest(each), end: shorter.get(each) } : null,
        askedAt,
        answeredAt: this.clock.now(),
        dueAt: dueAt(each),
      });
      return false;
    });
  }
}
