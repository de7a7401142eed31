import { SHARE_BYTES, type Turns } from './turns.js';

// A request's signal is all that its caller and its socket have in common.
const reads = new WeakMap<AbortSignal, BulkRead>();
const ranks = new WeakMap<AbortSignal, number>();

/** Whether we have had the request that has this signal paused at any time since the last call. */
export function wasPaused(signal: AbortSignal): boolean {
  return reads.get(signal)?.wasPaused() ?? false;
}

/** Nobody waits for this request yet, so it gives way to the others, and to deferred ones of a lower rank. */
export function deferRead(signal: AbortSignal, rank: number): void {
  ranks.set(signal, 1 + rank);
}

/** Undoes `deferRead`. */
export function hurryRead(signal: AbortSignal): void {
  if (ranks.delete(signal)) reads.get(signal)?.promote();
}

/** Paces the reading of one large message. Left alone, each socket would be read dry while all others wait. */
export class BulkRead {
  #creditBytes = SHARE_BYTES;
  #hasPaused = false;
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
    this.#hasPaused ||= this.isWaiting;
    return !this.isWaiting;
  }

  wasPaused(): boolean {
    const hasPaused = this.#hasPaused;
    this.#hasPaused = this.isWaiting;
    return hasPaused;
  }

  promote(): void {
    this.turns.promote(this.#go);
  }
}
