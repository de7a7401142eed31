import type { MemoryBudget } from '@hedgerow/runtime';

/** A response should take its client about this long to read. */
const WRITE_MS = 250;
const SMALLEST_BYTES = 256 * 1024;
const MEMORY_SHARE = { first: 1 / 64, largest: 1 / 16 };

/** How fast one client may be answered. A response holds its memory until it is read, so a slow client gets small ones. */
export class Pace {
  #windowBytes: number;
  /** A throttled client's next fetch is not looked at before this moment (KIP-219). */
  mutedUntil = 0;

  constructor(private readonly memory: MemoryBudget) {
    this.#windowBytes = memory.limitBytes * MEMORY_SHARE.first;
  }

  maxBytesFor(minBytes: number): number {
    const largest = this.memory.limitBytes * MEMORY_SHARE.largest;
    return Math.floor(Math.min(largest, Math.max(SMALLEST_BYTES, this.#windowBytes, minBytes)));
  }

  noteWrite(bytes: number, tookMs: number): void {
    if (tookMs > WRITE_MS) this.#windowBytes = Math.min(this.#windowBytes, (bytes * WRITE_MS) / tookMs);
    else if (tookMs < WRITE_MS / 2) this.#windowBytes = Math.max(this.#windowBytes, 2 * bytes);
  }
}
