import { type Cancel, freeBytes } from '@hedgerow/runtime';
import type { ByteRange } from '@hedgerow/storage';
import type { PlannerContext } from './context.js';

/** What the bookkeeping of one extent costs, so that tiny objects can't outgrow the budget. */
const OVERHEAD_BYTES = 1024;
const SMALLEST_KEPT_BYTES = 16 * 1024;
/** Sizes are rounded up by an eighth at most, so that one buffer suits many ranges. */
const SIZE_CLASS_BITS = 3;
const KEPT_MS = 2000;

type Spare = Readonly<{ buffer: Buffer; since: number }>;

function capacityFor({ start, end }: ByteRange): number {
  const bytes = end - start;
  if (bytes < SMALLEST_KEPT_BYTES) return bytes;
  const step = 2 ** (Math.floor(Math.log2(bytes)) - SIZE_CLASS_BITS);
  return Math.ceil(bytes / step) * step;
}

/** What holding a range takes of the budget. */
export function costOf(range: ByteRange): number {
  return capacityFor(range) + OVERHEAD_BYTES;
}

export function allocate(range: ByteRange): Buffer {
  return Buffer.allocUnsafeSlow(capacityFor(range));
}

/**
 * Buffers between two uses, each still holding its reservation. A new one costs page faults, and V8 answers every
 * few tens of MiB of them with a full collection: together, half the CPU of a backfill.
 */
export class SpareBuffers {
  /** Oldest first. */
  readonly #byCapacity = new Map<number, Spare[]>();
  #cancelSweep: Cancel | null = null;
  bytes = 0;

  constructor(private readonly context: PlannerContext) {}

  /** The buffer comes with its reservation. */
  take(range: ByteRange): Buffer | undefined {
    const buffer = this.#byCapacity.get(capacityFor(range))?.pop()?.buffer;
    if (buffer) this.bytes -= buffer.length + OVERHEAD_BYTES;
    return buffer;
  }

  /** Takes over a buffer that nobody refers to any more, and its reservation. */
  give(buffer: Buffer): void {
    const { clock, memory } = this.context;
    if (buffer.length < SMALLEST_KEPT_BYTES || memory.waiting > 0) {
      this.#free(buffer);
      return;
    }
    const spares = this.#byCapacity.get(buffer.length) ?? [];
    spares.push({ buffer, since: clock.now() });
    this.#byCapacity.set(buffer.length, spares);
    this.bytes += buffer.length + OVERHEAD_BYTES;
    this.#scheduleSweep();
  }

  /** Frees the one that has been spare the longest, if that was since `before` or earlier. */
  freeOldest(before: number = Number.POSITIVE_INFINITY): boolean {
    let oldest: Spare[] | undefined;
    for (const spares of this.#byCapacity.values()) {
      if (spares[0] && spares[0].since <= (oldest?.[0]?.since ?? before)) oldest = spares;
    }
    const buffer = oldest?.shift()?.buffer;
    if (!buffer) return false;
    this.bytes -= buffer.length + OVERHEAD_BYTES;
    this.#free(buffer);
    return true;
  }

  close(): void {
    this.#cancelSweep?.();
    while (this.freeOldest());
  }

  #free(buffer: Buffer): void {
    const cost = buffer.length + OVERHEAD_BYTES;
    freeBytes(buffer);
    this.context.memory.release(cost);
  }

  #scheduleSweep(): void {
    const { clock } = this.context;
    this.#cancelSweep ??= clock.after(KEPT_MS, () => {
      this.#cancelSweep = null;
      while (this.freeOldest(clock.now() - KEPT_MS));
      if (this.bytes > 0) this.#scheduleSweep();
    });
  }
}
