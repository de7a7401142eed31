import { type PartitionId, type PartitionLog, partitionKey } from '@hedgerow/control-plane';

/** The latest that any query has shown of one partition's log, shared by all who read it. */
export class KnownLog {
  readonly key: string;
  /** `undefined` until the index has answered once. */
  log: PartitionLog | null | undefined;
  /** When the query that gave `log` was sent. */
  askedAt = Number.NEGATIVE_INFINITY;
  /** Set while consumers wait at the log's end. */
  onChange: ((before: PartitionLog | null | undefined) => void) | null = null;

  constructor(readonly id: PartitionId) {
    this.key = partitionKey(id);
  }

  update(log: PartitionLog | null, askedAt: number): void {
    if (askedAt < this.askedAt) return;
    const before = this.log;
    this.log = log;
    this.askedAt = askedAt;
    if (log?.highWatermark !== before?.highWatermark || log?.logStartOffset !== before?.logStartOffset) {
      this.onChange?.(before);
    }
  }

  /** The next fetch asks the index again. */
  expire(): void {
    this.askedAt = Number.NEGATIVE_INFINITY;
  }
}
