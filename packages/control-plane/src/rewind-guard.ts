/** An answer, and the journal position that the index had in the same snapshot: -1 if it had none. */
export type Sighting<Value> = Readonly<{ position: number; value: Value }>;

/** How an index stands to the journal in the store. An `empty` one shows none of the archive's records. */
export type Standing = Readonly<{ is: 'current' } | { is: 'behind' | 'empty' | 'unknown'; reason: string }>;

/** It must end in bounded time, and never reject. `wentBack` says that the index has been seen further on. */
export type CompareWithStore = (wentBack: boolean) => Promise<Standing>;

/** `refusal` is `null` if answers from that position may pass. */
type Verdict = Readonly<{ position: number; refusal: string | null }>;

const WENT_BACK = 'The index has gone back, as if restored from a backup';

/**
 * An index's position only rises, unless the index is restored from a backup, which brings trimmed records back. So an
 * answer passes if it is from no earlier position than those before it. Otherwise, and at first, the store must vouch.
 */
export class RewindGuard {
  /** Infinite while no position is known to be good. */
  #floor = Infinity;
  /** Whether the floor rests on nothing but the index's own word. */
  #isAssumed = false;
  /** On the latest position that fell short of the floor. */
  #verdict: Verdict | null = null;
  #judging: Promise<void> | null = null;

  constructor(private readonly compareWithStore: CompareWithStore) {}

  /** `primaryPosition` is for a lookup that may have gone to a replica, which trails without having gone back. */
  async admit<Value>(
    lookup: () => Promise<Sighting<Value>>,
    primaryPosition?: () => Promise<number>,
  ): Promise<Value> {
    for (;;) {
      const floor = this.#floor;
      let { position, value } = await lookup();
      if (position < floor && primaryPosition) {
        // A replica goes on serving while its primary is down.
        position = await primaryPosition().catch(() => (floor < Infinity ? floor : position));
      }
      if (position >= floor) {
        this.#floor = Math.max(this.#floor, position);
        return value;
      }
      const isJudged = this.#verdict?.position === position;
      if (!isJudged) {
        this.#judging ??= this.#judge(position).finally(() => {
          this.#judging = null;
        });
        await this.#judging;
      }
      if (this.#verdict?.refusal) throw new Error(this.#verdict.refusal);
      if (isJudged) return value;
    }
  }

  /** Call it now and then: the store may not have answered, or not truly. */
  async reconsider(): Promise<void> {
    if (this.#verdict?.refusal) this.#verdict = null;
    if (!this.#isAssumed) return;
    const { is } = await this.compareWithStore(false);
    this.#isAssumed = is === 'unknown';
    if (is === 'behind' || is === 'empty') this.#floor = Infinity;
  }

  async #judge(position: number): Promise<void> {
    const wentBack = this.#floor < Infinity;
    const standing = await this.compareWithStore(wentBack);
    this.#verdict = null;
    if (standing.is === 'behind') this.#verdict = { position, refusal: standing.reason };
    else if (standing.is !== 'current' && wentBack) {
      this.#verdict = { position, refusal: `${WENT_BACK}. ${standing.reason}` };
    } else if (standing.is === 'empty') this.#verdict = { position, refusal: null };
    else {
      // A role that can't read the journal must still be able to serve.
      this.#isAssumed = standing.is === 'unknown';
      this.#floor = position;
    }
  }
}
