import { type PartitionId, type PartitionLog, partitionKey } from '@hedgerow/control-plane';

/** Why a partition is the broker's to answer. The last three are failures of ours. */
export type ForwardReason = 'not_indexed' | 'below_start' | 'beyond_end' | 'index' | 'store' | 'corrupt';

/** The first offset that the index can serve. The broker may hold earlier ones. */
export function firstServedOffset({
  logStartOffset,
  disklessStartOffset,
  remoteLogStartOffset,
}: PartitionLog): bigint {
  const start = logStartOffset > disklessStartOffset ? logStartOffset : disklessStartOffset;
  return remoteLogStartOffset !== null && remoteLogStartOffset > start ? remoteLogStartOffset : start;
}

/** `null` when the index proves what a fetch at `offset` gets: records, or a wait for them. */
export function forwardReason(log: PartitionLog | null, offset: bigint): ForwardReason | null {
  if (!log) return 'not_indexed';
  if (offset < firstServedOffset(log)) return 'below_start';
  if (offset > log.highWatermark || (log.archived && offset === log.highWatermark)) return 'beyond_end';
  return null;
}

/** The latest that any query has shown of one partition's log, shared by all who read it. */
export class KnownLog {
  readonly key: string;
  /** `undefined` until the index has answered once. */
  log: PartitionLog | null | undefined;
  /** When the query that gave `log` was sent. */
  askedAt = Number.NEGATIVE_INFINITY;
  readonly waiters = new Set<() => void>();

  constructor(
    readonly id: PartitionId,
    private readonly inklessOwns: boolean,
  ) {
    this.key = partitionKey(id);
  }

  /** While Inkless switches a topic over, its row is all zeros and looks like an empty log. */
  get mayBePlaceholder(): boolean {
    return this.inklessOwns && this.log?.highWatermark === 0n;
  }

  update(log: PartitionLog | null, askedAt: number): void {
    if (askedAt < this.askedAt) return;
    const moved = log?.highWatermark !== this.log?.highWatermark;
    this.log = log;
    this.askedAt = askedAt;
    if (moved) this.wake();
  }

  /** The next fetch asks the index again. */
  expire(): void {
    this.askedAt = Number.NEGATIVE_INFINITY;
  }

  wake(): void {
    for (const waiter of this.waiters) waiter();
  }
}
