import type { Cancel, Clock } from '@hedgerow/runtime';

type Reads = Readonly<{ letGo: () => void }>;

/** The reads of sessions that have closed. */
export class Lingering {
  readonly #timers = new Map<Reads, Cancel>();

  constructor(private readonly clock: Clock) {}

  add(reads: Reads, forMs: number): void {
    this.#timers.set(
      reads,
      this.clock.after(forMs, () => this.#end(reads)),
    );
  }

  close(): void {
    for (const reads of this.#timers.keys()) this.#end(reads);
  }

  #end(reads: Reads): void {
    this.#timers.get(reads)?.();
    this.#timers.delete(reads);
    reads.letGo();
  }
}
