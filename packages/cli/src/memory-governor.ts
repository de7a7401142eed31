import { getHeapStatistics } from 'node:v8';
import { type Cancel, type Clock, MemoryBudget } from '@hedgerow/runtime';
import { setHeapGrowth } from './heap-flags.js';

const MIB = 1024 * 1024;
const CHECK_INTERVAL_MS = 100;
/** As the resident size goes from the first to the second above the limit, the budget falls to its least. */
const EXCESS_BYTES = { tolerated: 130 * MIB, most: 180 * MIB };
/** The largest request is half of the limit, and must still fit. */
const LEAST_SHARE = 0.5;

export function budgetFor(limitBytes: number, residentBytes: number): number {
  const { tolerated, most } = EXCESS_BYTES;
  const pressure = Math.min(1, Math.max(0, (residentBytes - limitBytes - tolerated) / (most - tolerated)));
  return Math.ceil(limitBytes * (1 - pressure * (1 - LEAST_SHARE)));
}

/**
 * How much V8's heap may grow before its next full collection, each of which takes as long as the heap is large. It
 * gets half of what is free, and never what the budget may still claim at its least.
 */
export function heapRoomFor(limitBytes: number, residentBytes: number, usedBytes: number): number {
  const { tolerated, most } = EXCESS_BYTES;
  const claimableBytes = Math.max(0, limitBytes * LEAST_SHARE - usedBytes);
  return Math.min(
    (limitBytes + tolerated - residentBytes) / 2,
    limitBytes + most - residentBytes - claimableBytes,
  );
}

/**
 * Keeps the process within its limit plus 200 MiB. The budget can't count holes in the allocator's heap, or what
 * thousands of connections take of V8's, so it gives way as the resident size nears that promise.
 */
export class MemoryGovernor {
  readonly budget: MemoryBudget;
  residentBytes = 0;
  #cancel: Cancel = () => {};

  constructor(
    public limitBytes: number,
    private readonly clock: Clock,
  ) {
    this.budget = new MemoryBudget(limitBytes);
    this.#check();
  }

  setLimit(limitBytes: number): void {
    this.limitBytes = limitBytes;
    this.stop();
    this.#check();
  }

  stop(): void {
    this.#cancel();
  }

  #check(): void {
    try {
      this.residentBytes = process.memoryUsage.rss();
    } catch {
      // It opens a file, which fails while descriptors are used up. The last figure stands.
    }
    this.budget.resize(budgetFor(this.limitBytes, this.residentBytes));
    const roomBytes = heapRoomFor(this.limitBytes, this.residentBytes, this.budget.usedBytes);
    setHeapGrowth(roomBytes / getHeapStatistics().used_heap_size);
    this.#cancel = this.clock.after(CHECK_INTERVAL_MS, () => this.#check());
  }
}
