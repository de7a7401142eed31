import type { Archive, LastBatch, PartitionId } from '@hedgerow/control-plane';
import type { Clock, Logger } from '@hedgerow/runtime';

export type ArchivedPartition = PartitionId & Readonly<{ topicName: string; clusterId: string }>;

/** How far a partition has been read. When it proves wrong it is dropped whole, and the index supplies another. */
export type Position = {
  /** The watermark that the index will show once all that has been read is committed. */
  endOffset: bigint;
  /** Beyond `endOffset` only after a gap. */
  fetchOffset: bigint;
  /** Everything below it is archived or lost. */
  settledOffset: bigint;
  lastBatch: LastBatch | null;
  /** False until the broker has shown that it still holds `lastBatch`, where the archive has it. */
  verified: boolean;
};

export function positionAt(offset: bigint, lastBatch: LastBatch | null): Position {
  return { endOffset: offset, fetchOffset: offset, settledOffset: offset, lastBatch, verified: false };
}

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 5000;

/** One followed partition. */
export class Cursor {
  /** `new` has no archive yet. `stale` waits for the next refresh to read the index. */
  position: Position | 'new' | 'stale' = 'stale';
  leaderEpoch = -1;
  lastStableOffset: bigint | null = null;
  stoppedReason: string | null = null;
  problem: string | null = null;
  /** Whether the index tells readers to wait for this topic. Until it does, no record may be taken in hand. */
  isMarked = false;
  /** Whether the broker has answered a fetch since the last failure. */
  isReadable = false;
  #settledOffset = 0n;
  #failures = 0;
  #retryAt = 0;

  constructor(
    readonly id: ArchivedPartition,
    private readonly dependencies: Readonly<{ clock: Clock; logger: Logger }>,
  ) {}

  get logFields(): Record<string, unknown> {
    return { topic: this.id.topicName, partition: this.id.partition };
  }

  get isDue(): boolean {
    return (
      this.stoppedReason === null &&
      this.position !== 'stale' &&
      (this.isMarked || this.isStuck) &&
      this.dependencies.clock.now() >= this.#retryAt
    );
  }

  /** Whether it is stopped, or its fetches fail with no records in hand, so that readers have nothing to wait for. */
  get isStuck(): boolean {
    const { problem, position } = this;
    if (this.stoppedReason !== null) return true;
    if (problem === null || this.isReadable) return false;
    return typeof position === 'object' && position.settledOffset >= position.endOffset;
  }

  /** `null` until the broker has answered. */
  get lag(): number | null {
    if (this.lastStableOffset === null) return null;
    const settled = typeof this.position === 'object' ? this.position.settledOffset : this.#settledOffset;
    return Math.max(0, Number(this.lastStableOffset - settled));
  }

  follow(leaderEpoch: number, archive: Archive | undefined): void {
    if (leaderEpoch !== this.leaderEpoch) this.#doubt();
    this.leaderEpoch = leaderEpoch;
    if (!archive) {
      if (this.position === 'stale') this.position = 'new';
      return;
    }
    if (archive.stoppedReason !== null) this.stop(archive.stoppedReason);
    else this.stoppedReason = null;
    this.#settledOffset = archive.nextOffset;
    const overtaken = typeof this.position !== 'object' || archive.nextOffset > this.position.endOffset;
    if (overtaken && this.stoppedReason === null)
      this.position = positionAt(archive.nextOffset, archive.lastBatch);
  }

  stop(reason: string): void {
    if (reason !== this.stoppedReason) {
      this.dependencies.logger.error({ ...this.logFields, reason }, 'This partition is no longer archived');
    }
    this.stoppedReason = reason;
    this.position = 'stale';
  }

  /** Backs off. Returns true when the problem is news. */
  fail(problem: string): boolean {
    const delayMs = Math.min(FIRST_BACKOFF_MS * 2 ** this.#failures++, MAX_BACKOFF_MS);
    this.#retryAt = this.dependencies.clock.now() + delayMs;
    this.isReadable = false;
    this.#doubt();
    const isNews = problem !== this.problem;
    this.problem = problem;
    return isNews;
  }

  succeed(): void {
    this.#failures = 0;
    this.problem = null;
  }

  /** A log can be cut back only across a restart or an election, and we notice both. */
  #doubt(): void {
    if (typeof this.position === 'object') this.position.verified = false;
  }
}
