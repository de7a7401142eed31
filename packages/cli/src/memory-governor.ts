import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { type Cancel, type Clock, MemoryBudget } from '@hedgerow/runtime';

const MIB = 1024 * 1024;
const CHECK_INTERVAL_MS = 100;
/** As the resident size goes from the first to the second above the limit, the budget falls to its least. */
const EXCESS_BYTES = { tolerated: 130 * MIB, most: 180 * MIB };
/** Above the limit plus this, memory matters more than the collector's time. */
const HEAP_RESTRAINT_BYTES = 100 * MIB;
/** A smaller heap has little to give, and would only be collected more often. */
const LARGE_HEAP_BYTES = 48 * MIB;
/** Node 20's whole young generation. */
const YOUNG_BYTES = 32 * MIB;
/** The largest request is half of the limit, and must still fit. */
const LEAST_SHARE = 0.5;

export function budgetFor(limitBytes: number, residentBytes: number): number {
  const { tolerated, most } = EXCESS_BYTES;
  const pressure = Math.min(1, Math.max(0, (residentBytes - limitBytes - tolerated) / (most - tolerated)));
  return Math.ceil(limitBytes * (1 - pressure * (1 - LEAST_SHARE)));
}

/**
 * Keeps the process within its limit plus 200 MiB. The budget can't count holes in the allocator's heap, or what
 * thousands of connections take of V8's, so it gives way as the resident size nears that promise.
 */
export class MemoryGovernor {
  readonly budget: MemoryBudget;
  #heapFlags = '';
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

  /** On a large machine V8 lets its old generation grow fourfold between collections, and Node 24 its young one too. */
  #restrainHeap(tight: boolean): void {
    const spaces = getHeapSpaceStatistics();
    const sizeOf = (name: string): number =>
      spaces.find(({ space_name }) => space_name === name)?.space_size ?? 0;
    const oldGrowth = tight && sizeOf('old_space') > LARGE_HEAP_BYTES ? 20 : 100;
    const youngGrowth = sizeOf('new_space') < YOUNG_BYTES ? 2 : 1;
    const flags = `--heap-growing-percent=${oldGrowth} --semi-space-growth-factor=${youngGrowth}`;
    if (flags !== this.#heapFlags) setFlagsFromString(flags);
    this.#heapFlags = flags;
  }

  #check(): void {
    const residentBytes = process.memoryUsage.rss();
    this.budget.resize(budgetFor(this.limitBytes, residentBytes));
    this.#restrainHeap(residentBytes > this.limitBytes + HEAP_RESTRAINT_BYTES);
    this.#cancel = this.clock.after(CHECK_INTERVAL_MS, () => this.#check());
  }
}
