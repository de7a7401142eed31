/** How much one queue moves in a turn of the event loop. A small request needs a few turns, and waits for no more. */
const TURN_BYTES = 512 * 1024;
/** A read moves this much before it asks again. A transfer that is no larger never waits. */
export const SHARE_BYTES = 256 * 1024;

type Waiter = Readonly<{ cost: number; go: () => void; rank: number }>;

/** Lets work go on in order, a little in each turn. Each kind of work has its own. */
export class Turns {
  readonly #waiting: Waiter[] = [];
  #spent = 0;

  /** Costs are bytes, unless `perTurn` counts something else. */
  constructor(private readonly perTurn: number = TURN_BYTES) {}

  /** Says whether this turn has room for the cost. If not, `go` is called in the turn that has, lower ranks first. */
  take(cost: number, go: () => void, rank = 0): boolean {
    const hasRoom = this.#spent < this.perTurn;
    if (hasRoom) this.#spend(cost);
    else this.#enqueue({ cost, go, rank });
    return hasRoom;
  }

  /** Gives a waiter the lowest rank. */
  promote(go: () => void): void {
    const place = this.#waiting.findIndex((waiter) => waiter.go === go);
    if (place >= 0) this.#enqueue({ ...(this.#waiting.splice(place, 1)[0] as Waiter), rank: 0 });
  }

  /** Resolves in the turn that has room for the bytes, which may be part of a larger transfer. */
  waitFor(bytes: number, wholeBytes: number = bytes): Promise<void> | undefined {
    return wholeBytes > SHARE_BYTES ? new Promise((go) => this.take(bytes, go) && go()) : undefined;
  }

  #enqueue(waiter: Waiter): void {
    this.#waiting.splice(this.#waiting.findLastIndex(({ rank }) => rank <= waiter.rank) + 1, 0, waiter);
  }

  #spend(cost: number): void {
    if (this.#spent === 0) setImmediate(() => this.#startTurn());
    this.#spent += cost;
  }

  #startTurn(): void {
    this.#spent = 0;
    while (this.#spent < this.perTurn && this.#waiting.length > 0) {
      const { cost, go } = this.#waiting.shift() as Waiter;
      this.#spend(cost);
      go();
    }
  }
}
