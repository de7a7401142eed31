import { SHARE_BYTES, type Turns } from './turns.js';

// A request's signal is all that its caller and its socket have in common.
const reads = new WeakMap<AbortSignal, BulkRead>();
const ranks = new WeakMap<AbortSignal, number>();
let lastRank = 0;

/** Whether the request that has this signal is silent only because we have paused it. */
export function isWaitingForTurn(signal: AbortSignal): boolean {
  return reads.get(signal)?.isWaiting ?? false;
}

/** Nobody waits for this request yet, so it gives way to the others, and to those that were deferred before it. */
export function deferRead(signal: AbortSignal): void {
  ranks.set(signal, ++lastRank);
}

/** Undoes `deferRead`. */
export function hurryRead(signal: AbortSignal): void {
  if (ranks.delete(signal)) reads.get(signal)?.promote();
}

/** Paces the reading of one large message. Left alone, each socket would be read dry while all others wait. */
export class BulkRead {
  #creditBytes = SHARE_BYTES;
  isWaiting = false;

  readonly #go = (): void => {
    this.isWaiting = false;
    this.resume();
  };

  constructor(
    private readonly turns: Turns,
    private readonly resume: () => void,
    private readonly signal?: AbortSignal,
  ) {
    if (signal) reads.set(signal, this);
  }

  /** Says whether to read on. If not, pause the socket until `resume` is called. */
  mayGoOn(readBytes: number): boolean {
    this.#creditBytes -= readBytes;
    if (this.#creditBytes > 0 || this.isWaiting) return !this.isWaiting;
    this.#creditBytes = SHARE_BYTES;
    this.isWaiting = !this.turns.take(SHARE_BYTES, this.#go, this.signal && ranks.get(this.signal));
    return !this.isWaiting;
  }

  promote(): void {
    this.turns.promote(this.#go);
  }
}
