/** How much one queue moves in a turn of the event loop. A small request needs a few turns, and waits for no more. */
const TURN_BYTES = 512 * 1024;
/** A transfer moves this much before it asks again, so a smaller one never waits. */
const SHARE_BYTES = 256 * 1024;

type Waiter = Readonly<{ cost: number; go: () => void }>;

/** Lets work go on, first come first served, a little in each turn. Each kind of work has its own. */
export class Turns {
  readonly #waiting: Waiter[] = [];
  #spent = 0;

  /** Costs are bytes, unless `perTurn` counts something else. */
  constructor(private readonly perTurn: number = TURN_BYTES) {}

  /** Says whether this turn has room for the cost. If not, `go` is called in the turn that has. */
  take(cost: number, go: () => void): boolean {
    const hasRoom = this.#spent < this.perTurn;
    if (hasRoom) this.#spend(cost);
    else this.#waiting.push({ cost, go });
    return hasRoom;
  }

  /** Resolves in the turn that has room for the bytes. */
  waitFor(bytes: number): Promise<void> | undefined {
    return bytes > SHARE_BYTES ? new Promise((go) => this.take(bytes, go) && go()) : undefined;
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

const readsBySignal = new WeakMap<AbortSignal, BulkRead>();

/** Whether the request that has this signal is silent only because we have paused it. */
export function isWaitingForTurn(signal: AbortSignal): boolean {
  return readsBySignal.get(signal)?.isWaiting ?? false;
}

/** Paces the reading of one large message. Left alone, each socket would be read dry while all others wait. */
export class BulkRead {
  #creditBytes = SHARE_BYTES;
  isWaiting = false;

  constructor(
    private readonly turns: Turns,
    private readonly resume: () => void,
    signal?: AbortSignal,
  ) {
    if (signal) readsBySignal.set(signal, this);
  }

  /** Says whether to read on. If not, pause the socket until `resume` is called. */
  mayGoOn(readBytes: number): boolean {
    this.#creditBytes -= readBytes;
    if (this.#creditBytes > 0 || this.isWaiting) return !this.isWaiting;
    this.#creditBytes = SHARE_BYTES;
    this.isWaiting = !this.turns.take(SHARE_BYTES, () => {
      this.isWaiting = false;
      this.resume();
    });
    return !this.isWaiting;
  }
}
