import type { BatchRow } from '@hedgerow/control-plane';
import type { Held } from '@hedgerow/fetch-planner';
import type { Clock } from '@hedgerow/runtime';
import { type Obstacle, unreadObstacle } from './obstacle.js';

export type FailureCause = 'store' | 'corrupt';

type Failure = { readonly cause: FailureCause; readonly offset: bigint; until: number; routed: boolean };
type Straggler = Readonly<{ row: BatchRow; held: Held; seenAt: number }>;

const SHORTEST_FAILURE_PAUSE_MS = 500;
const FIRST_OWED_MS = 1000;

/**
 * What kept a partition from its records, remembered from one fetch to the next. A fetch that has other records
 * answers at once, so without this the same setback could recur for ever, with nobody the wiser.
 */
export class Setbacks {
  /** How long the next fetch waits for this partition's read, because the last got no memory, or was let go unused. */
  owedMs = 0;
  /** Set once the first row has been damaged or missing: the second time counts as a failure. */
  struck = false;
  #lostReads = 0;
  #straggler: Straggler | null = null;
  #failure: Failure | null = null;

  constructor(private readonly clock: Clock) {}

  noteNoMemory(): void {
    this.owedMs ||= FIRST_OWED_MS;
  }

  noteStraggler(row: BatchRow, held: Held): void {
    this.owedMs = 0;
    this.#straggler = { row, held, seenAt: this.clock.now() };
  }

  /** Gives the failure that the last fetch's unfinished read has met since it was seen, if any. */
  recallStraggler(): Readonly<{ obstacle: Obstacle; seenAt: number }> | null {
    if (!this.#straggler) return null;
    const { row, held, seenAt } = this.#straggler;
    if (!held.error && !held.freed) return null;
    this.#straggler = null;
    if (held.error && !held.has(row)) return { obstacle: unreadObstacle(row, held), seenAt };
    this.owedMs = FIRST_OWED_MS * 2 ** this.#lostReads++;
    return null;
  }

  /** The pause is as long as the failure took, so that a dead store costs few reads and little time. */
  noteFailure(cause: FailureCause, offset: bigint, failedAt: number, workedMs: number): void {
    this.clear();
    const until = failedAt + Math.max(SHORTEST_FAILURE_PAUSE_MS, workedMs);
    this.#failure = { cause, offset, until, routed: false };
  }

  /** However late the consumer comes back, the broker gets one chance at what failed here. */
  noteRouting(): void {
    const failure = this.#failure;
    if (!failure || failure.routed) return;
    failure.routed = true;
    failure.until = Math.max(failure.until, this.clock.now() + 1);
  }

  failureAt(offset: bigint): FailureCause | null {
    const failure = this.#failure;
    if (!failure || this.clock.now() >= failure.until) return null;
    return failure.cause === 'store' || failure.offset === offset ? failure.cause : null;
  }

  /** The partition has moved on. A failure keeps its time. */
  clear(): void {
    this.owedMs = 0;
    this.struck = false;
    this.#lostReads = 0;
    this.#straggler = null;
  }
}
