import type { Clock } from '@hedgerow/runtime';
import { type Obstacle, unreadObstacle } from './obstacle.js';

export type FailureCause = 'store' | 'corrupt';

type Failure = { readonly cause: FailureCause; readonly offset: bigint; until: number; routed: boolean };

/**
 * What kept a partition from its records, remembered from one fetch to the next. A fetch that has other records
 * answers at once, so without this the same setback could recur for ever, with nobody the wiser.
 */
export class Setbacks {
  /** Whether its next read must be waited for, because the last was let go before the consumer came back. */
  owed = false;
  /** Set once the first row has been damaged or missing: the second time counts as a failure. */
  struck = false;
  #straggler: Extract<Obstacle, { kind: 'pending' }> | null = null;
  #failure: Failure | null = null;

  constructor(private readonly clock: Clock) {}

  noteStraggler(straggler: Extract<Obstacle, { kind: 'pending' }>): void {
    this.#straggler = straggler;
  }

  /** Gives the failure that the last fetch's unfinished read has met since, if any. */
  recallStraggler(): Obstacle | null {
    const straggler = this.#straggler;
    this.#straggler = null;
    if (!straggler?.held) return null;
    if (straggler.held.error) return unreadObstacle(straggler.row, straggler.held);
    if (straggler.held.freed) this.owed = true;
    else this.#straggler = straggler;
    return null;
  }

  noteFailure(cause: FailureCause, offset: bigint, forMs: number): void {
    this.clear();
    this.#failure = { cause, offset, until: this.clock.now() + forMs, routed: false };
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
    this.owed = false;
    this.struck = false;
    this.#straggler = null;
  }
}
