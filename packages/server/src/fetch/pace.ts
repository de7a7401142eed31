import type { MemoryBudget } from '@hedgerow/runtime';

/** A response should take its client about this long. */
const RESPONSE_MS = 250;
const SMALLEST_BYTES = 256 * 1024;
const MEMORY_SHARE = { first: 1 / 256, largest: 1 / 16 };
/** A quick write may only have filled the kernel's buffer. A quick return proves speed. */
const GROWTH = { afterQuickWrite: 2, afterQuickReturn: 4 };

/** How fast one client may be answered. A response holds its memory until it is read, so a slow client gets small ones. */
export class Pace {
  #windowBytes: number;
  #last: Readonly<{ bytes: number; answeredAt: number }> | null = null;
  /** A throttled client's next fetch is not looked at before this moment (KIP-219). */
  mutedUntil = 0;

  constructor(private readonly memory: MemoryBudget) {
    this.#windowBytes = memory.limitBytes * MEMORY_SHARE.first;
  }

  /** For a fetch that has just come. */
  maxBytesFor(minBytes: number, now: number): number {
    if (this.#last) {
      const growth = Math.min(GROWTH.afterQuickReturn, RESPONSE_MS / (now - this.#last.answeredAt));
      this.#windowBytes = Math.max(this.#windowBytes, this.#last.bytes * growth);
    }
    const largest = this.memory.limitBytes * MEMORY_SHARE.largest;
    return Math.floor(Math.min(largest, Math.max(SMALLEST_BYTES, this.#windowBytes, minBytes)));
  }

  noteWrite(bytes: number, answeredAt: number, now: number): void {
    const tookMs = now - answeredAt;
    this.#last = { bytes, answeredAt };
    if (tookMs > RESPONSE_MS) this.#windowBytes = Math.min(this.#windowBytes, (bytes * RESPONSE_MS) / tookMs);
    else if (tookMs < RESPONSE_MS / 2)
      this.#windowBytes = Math.max(this.#windowBytes, bytes * GROWTH.afterQuickWrite);
  }
}
