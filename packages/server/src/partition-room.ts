import type { LimitSettings } from '@hedgerow/config';
import { MemoryBudget } from '@hedgerow/runtime';

/** A fetch session that holds room. */
export interface Tenant {
  /** Between fetches, gives all its room back. During one, ends its wait soon. */
  vacate(): void;
}

/** What one partition of a session or a request takes on the heap, as measured. */
const HEAP_BYTES_PER_PARTITION = 1024;
const MEMORY_SHARE = 1 / 4;
/** This many cost about as much as their connection, so they never wait. */
const FEW_PARTITIONS = 16;

const counted = (partitions: number): number => (partitions > FEW_PARTITIONS ? partitions : 0);

/** Bounds the partitions that all sessions and requests keep state for, and charges them to the memory budget. */
export class PartitionRoom {
  readonly #room = new MemoryBudget(0);
  /** From the least to the most recently used. */
  readonly #tenants = new Set<Tenant>();

  constructor(
    private readonly memory: MemoryBudget,
    limits: LimitSettings,
  ) {
    this.resize(limits);
    this.#room.addReclaimer((partitions) => {
      const target = this.#room.usedBytes - partitions;
      for (const tenant of this.#tenants) if (this.#room.usedBytes > target) tenant.vacate();
    });
  }

  /** Changes what a caller holds, unless that would have to wait. */
  tryChange(from: number, to: number): boolean {
    const more = counted(to) - counted(from);
    if (more > 0 && !this.#room.tryReserve(more)) return false;
    if (more < 0) this.#room.release(-more);
    if (to > from) this.memory.charge((to - from) * HEAP_BYTES_PER_PARTITION);
    else if (to < from) this.memory.refund((from - to) * HEAP_BYTES_PER_PARTITION);
    return true;
  }

  /** The caller must hold no room meanwhile, and nothing decoded. */
  async take(partitions: number, signal: AbortSignal): Promise<void> {
    await this.#room.reserve(counted(partitions), signal);
    this.memory.charge(partitions * HEAP_BYTES_PER_PARTITION);
  }

  /** Call it when the tenant's fetch begins or ends, and when it has given up its room. */
  note(tenant: Tenant, partitions: number): void {
    this.#tenants.delete(tenant);
    if (counted(partitions) > 0) this.#tenants.add(tenant);
    this.#room.grantWaiters();
  }

  /** Always room for two requests at the limit. */
  resize({ maxPartitionsPerRequest }: LimitSettings): void {
    const affordable = (this.memory.limitBytes * MEMORY_SHARE) / HEAP_BYTES_PER_PARTITION;
    this.#room.resize(Math.max(affordable, 2 * maxPartitionsPerRequest));
  }
}
