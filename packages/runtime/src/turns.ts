/** How much bulk copying one turn of the event loop does. A small request needs a few turns, and waits for no more. */
const TURN_BYTES = 512 * 1024;
/** A transfer moves this much before it asks again, so a smaller one never waits. */
export const SHARE_BYTES = 256 * 1024;

type Waiter = Readonly<{ bytes: number; go: () => void }>;

// One queue for the process, as it has one event loop.
const waiting: Waiter[] = [];
let spentBytes = 0;

function spend(bytes: number): void {
  if (spentBytes === 0) setImmediate(startTurn);
  spentBytes += bytes;
}

function startTurn(): void {
  spentBytes = 0;
  while (spentBytes < TURN_BYTES && waiting.length > 0) {
    const { bytes, go } = waiting.shift() as Waiter;
    spend(bytes);
    go();
  }
}

/** Says whether this turn has room to move the bytes. If not, `go` is called in the turn that has. */
export function takeTurn(bytes: number, go: () => void): boolean {
  if (spentBytes < TURN_BYTES) {
    spend(bytes);
    return true;
  }
  waiting.push({ bytes, go });
  return false;
}

/** Paces the reading of one large message. Left alone, each socket would be read dry while all others wait. */
export class BulkRead {
  #creditBytes = SHARE_BYTES;
  isWaiting = false;

  constructor(private readonly resume: () => void) {}

  /** Says whether to read on. If not, pause the socket until `resume` is called. */
  mayGoOn(readBytes: number): boolean {
    this.#creditBytes -= readBytes;
    if (this.#creditBytes > 0 || this.isWaiting) return !this.isWaiting;
    this.#creditBytes = SHARE_BYTES;
    this.isWaiting = !takeTurn(SHARE_BYTES, () => {
      this.isWaiting = false;
      this.resume();
    });
    return !this.isWaiting;
  }
}
