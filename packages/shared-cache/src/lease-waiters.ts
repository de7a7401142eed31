import type { Cancel } from '@hedgerow/runtime';

/** Lookups that want to hear when a lease ends, by the lease's key. */
export class LeaseWaiters {
  readonly #byLease = new Map<string, Set<() => void>>();

  add(leaseKey: string, wake: () => void): Cancel {
    const waiters = this.#byLease.get(leaseKey) ?? new Set();
    this.#byLease.set(leaseKey, waiters.add(wake));
    return () => {
      if (waiters.delete(wake) && waiters.size === 0) this.#byLease.delete(leaseKey);
    };
  }

  wake(leaseKey: string): void {
    for (const wake of this.#byLease.get(leaseKey) ?? []) wake();
  }
}
