/** Frees up to `bytes` of something that can be read again, by releasing it to the budget. */
type Reclaimer = (bytes: number) => void;

type Waiter = Readonly<{ bytes: number; grant: () => void; refuse: (reason: unknown) => void }>;

/**
 * One budget for caches, read-ahead, reads in flight and frames. Reservations are all or nothing, and
 * callers must not wait while they hold one: those two rules keep it free of deadlock.
 */
export class MemoryBudget {
  #limitBytes: number;
  #usedBytes = 0;
  #chargedBytes = 0;
  #granting = false;
  readonly #waiters = new Set<Waiter>();
  readonly #reclaimers = new Set<Reclaimer>();

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes;
  }

  get limitBytes(): number {
    return this.#limitBytes;
  }

  get usedBytes(): number {
    return this.#usedBytes;
  }

  /** How many callers are waiting for memory. */
  get waiting(): number {
    return this.#waiters.size;
  }

  resize(limitBytes: number): void {
    this.#limitBytes = limitBytes;
    for (const waiter of this.#waiters)
      if (waiter.bytes > limitBytes) waiter.refuse(this.#tooLarge(waiter.bytes));
    this.#makeRoom(0);
    this.grantWaiters();
  }

  /** Returns a function that removes the reclaimer. */
  addReclaimer(reclaimer: Reclaimer): () => void {
    this.#reclaimers.add(reclaimer);
    return () => this.#reclaimers.delete(reclaimer);
  }

  /** Reserves now, reclaiming if needed. It never overtakes a waiter. */
  tryReserve(bytes: number): boolean {
    return this.#waiters.size === 0 && this.#take(bytes);
  }

  /**
   * Reserves now, ahead of any waiter, and past the limit if nothing can be reclaimed. It is for memory that
   * something else bounds, and whose users must not queue behind consumers.
   */
  charge(bytes: number): void {
    this.#makeRoom(bytes);
    this.#usedBytes += bytes;
    this.#chargedBytes += bytes;
  }

  /** Gives back what `charge` took. */
  refund(bytes: number): void {
    this.#chargedBytes -= bytes;
    this.release(bytes);
  }

  /** Waits its turn. An abort rejects with `signal.reason`. */
  async reserve(bytes: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (bytes > this.#limitBytes) throw this.#tooLarge(bytes);
    if (this.tryReserve(bytes)) return;
    await new Promise<void>((resolve, reject) => {
      const abort = (): void => refuse(signal.reason);
      const refuse = (reason: unknown): void => {
        signal.removeEventListener('abort', abort);
        this.#waiters.delete(waiter);
        reject(reason);
        this.grantWaiters();
      };
      const grant = (): void => {
        signal.removeEventListener('abort', abort);
        resolve();
      };
      const waiter: Waiter = { bytes, grant, refuse };
      this.#waiters.add(waiter);
      signal.addEventListener('abort', abort, { once: true });
    });
  }

  release(bytes: number): void {
    this.#usedBytes -= bytes;
    this.grantWaiters();
  }

  /** Call it when something has become reclaimable. */
  grantWaiters(): void {
    if (this.#granting) return;
    for (const waiter of this.#waiters) {
      if (!this.#take(waiter.bytes)) return;
      this.#waiters.delete(waiter);
      waiter.grant();
    }
  }

  #tooLarge(bytes: number): RangeError {
    return new RangeError(
      `${bytes} bytes do not fit in a budget of ${this.#limitBytes} (reader.memory.max.bytes)`,
    );
  }

  #take(bytes: number): boolean {
    // Charges may never be refunded, so they alone must not keep a caller waiting.
    const fits =
      this.#makeRoom(bytes) || (this.#usedBytes === this.#chargedBytes && bytes <= this.#limitBytes);
    if (!fits) return false;
    this.#usedBytes += bytes;
    return true;
  }

  #makeRoom(bytes: number): boolean {
    const shortfall = (): number => this.#usedBytes + bytes - this.#limitBytes;
    if (shortfall() <= 0) return true;
    this.#granting = true; // Reclaimers call release, which must not hand their bytes to someone else.
    for (const reclaim of this.#reclaimers) if (shortfall() > 0) reclaim(shortfall());
    this.#granting = false;
    return shortfall() <= 0;
  }
}
