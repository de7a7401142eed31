import { type Archive, type ArchivedPartition, EVERY_OFFSET, type LastBatch } from '@hedgerow/control-plane';
import type { Clock } from '@hedgerow/runtime';
import { floorOffset, isPlaceholder, resumeOffset } from './edits.js';

/** How far a partition has been read. When it proves wrong it is dropped whole, and the index supplies another. */
export type Position = {
  readonly cuts: number;
  fetchOffset: bigint;
  /** The next batch must not start below it. */
  floorOffset: bigint;
  /** The batch that ends just before `fetchOffset`, if that is known. */
  lastBatch: LastBatch | null;
  /** False until the broker has shown that it still holds `lastBatch`. */
  verified: boolean;
  /** The time of the first batch in each object that is not stored yet, the oldest first. */
  readonly unstoredTimesMs: number[];
};

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 5000;

/** One followed partition. */
export class Cursor {
  /** `new` must first learn where the broker's log starts. `stale` waits for the next refresh to read the index. */
  position: Position | 'new' | 'stale' = 'stale';
  leaderId = -1;
  leaderEpoch = -1;
  /** Everything below `offset` is archived or recorded as lost. */
  stored: Readonly<{ cuts: number; offset: bigint; byteSize: number }> | null = null;
  /** As the broker last gave them. */
  brokerStart = 0n;
  highWatermark: bigint | null = null;
  /** The time of the first unarchived batch, for when that is not in hand. */
  oldest: Readonly<{ offset: bigint; timeMs: number; isProbed: boolean }> | null = null;
  problem: string | null = null;
  #failures = 0;
  #retryAt = 0;

  constructor(
    readonly id: ArchivedPartition,
    private readonly clock: Clock,
  ) {}

  get logFields(): Record<string, unknown> {
    return { topic: this.id.topicName, partition: this.id.partition };
  }

  get isDue(): boolean {
    return this.position !== 'stale' && this.clock.now() >= this.#retryAt;
  }

  lead(leaderId: number, leaderEpoch: number): void {
    this.leaderId = leaderId;
    if (leaderEpoch !== this.leaderEpoch) this.doubt();
    this.leaderEpoch = leaderEpoch;
  }

  /** Takes in what the index says, which may be older than our own last commit. */
  follow(archive: Archive | undefined): void {
    const { position } = this;
    if (!archive || isPlaceholder(archive)) {
      if (position === 'stale') this.position = 'new';
      return;
    }
    const { cuts, byteSize, nextOffset, lastBatch } = archive;
    const offset = resumeOffset(archive);
    this.noteStored({ cuts, offset, byteSize });
    if (archive.acceptedUntilOffset === EVERY_OFFSET) {
      this.position = 'new';
      return;
    }
    const isOvertaken =
      typeof position !== 'object' ||
      cuts > position.cuts ||
      (cuts === position.cuts && offset > position.fetchOffset);
    if (!isOvertaken) return;
    this.position = {
      cuts,
      fetchOffset: offset,
      floorOffset: floorOffset(archive),
      lastBatch: offset === nextOffset ? lastBatch : null,
      verified: false,
      unstoredTimesMs: [],
    };
  }

  noteStored(stored: NonNullable<Cursor['stored']>): void {
    const { cuts, offset } = this.stored ?? stored;
    if (stored.cuts > cuts || (stored.cuts === cuts && stored.offset >= offset)) this.stored = stored;
  }

  /** Backs off. Returns true when the problem is news. */
  fail(problem: string): boolean {
    const delayMs = Math.min(FIRST_BACKOFF_MS * 2 ** this.#failures++, MAX_BACKOFF_MS);
    this.#retryAt = this.clock.now() + delayMs;
    this.doubt();
    const isNews = problem !== this.problem;
    this.problem = problem;
    return isNews;
  }

  succeed(): void {
    this.#failures = 0;
    this.problem = null;
  }

  /** A log can be cut back only across a restart or an election, and we notice both. */
  doubt(): void {
    if (typeof this.position === 'object') this.position.verified = false;
  }
}
