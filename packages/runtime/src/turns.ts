/** How much one queue moves in a turn of the event loop. A small request needs a few turns, and waits for no more. */
const TURN_BYTES = 512 * 1024;
/** A transfer moves this much before it asks again, so a smaller one never waits. */
const SHARE_BYTES = 256 * 1024;

type Waiter = Readonly<{ bytes: number; go: () => void }>;

/** Lets large transfers go on, first come first served, a few in each turn. Each kind of work has its own. */
export class Turns {
  readonly #waiting: Waiter[] = [];
  #spentBytes = 0;

  /** Says whether this turn has room for the bytes. If not, `go` is called in the turn that has. */
  take(bytes: number, go: () => void): boolean {
    const hasRoom = this.#spentBytes < TURN_BYTES;
    if (hasRoom) this.#spend(bytes);
    else this.#waiting.push({ bytes, go });
    return hasRoom;
  }

  /** Resolves in the turn that has room for the bytes. */
  waitFor(bytes: number): Promise<void> | undefined {
    return bytes > SHARE_BYTES ? new Promise((go) => this.take(bytes, go) && go()) : undefined;
  }

  #spend(bytes: number): void {
    if (this.#spentBytes === 0) setImmediate(() => this.#startTurn());
    this.#spentBytes += bytes;
  }

  #startTurn(): void {
    this.#spentBytes = 0;
    while (this.#spentBytes < TURN_BYTES && this.#waiting.length > 0) {
      const { bytes, go } = this.#waiting.shift() as Waiter;
      this.#spend(bytes);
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
