import { freeBytes, type MemoryBudget } from '@hedgerow/runtime';
import { type BlockLayout, CHUNK_BYTES, seal, unseal } from './block-layout.js';
import { isWrongType, type RedisSession } from './redis-session.js';

/** Chunks of one block on the wire at once. Few, so that a small block does not queue behind a large one. */
const WINDOW_CHUNKS = 4;

/** Moves blocks to and from Redis, within a cap on the bytes in flight and within the memory budget. */
export class BlockTransfers {
  #bytesInFlight = 0;
  /** By lease key. A write goes on only while it is the one listed here. */
  readonly #writes = new Map<string, BlockLayout>();

  constructor(
    private readonly maxBytesInFlight: number,
    private readonly memory: MemoryBudget,
  ) {}

  get bytesInFlight(): number {
    return this.#bytesInFlight;
  }

  canEverMove(layout: BlockLayout): boolean {
    return layout.bytes > 0 && layout.bytes <= this.maxBytesInFlight;
  }

  read(
    session: RedisSession,
    layout: BlockLayout,
    signal: AbortSignal,
  ): Promise<Uint8Array[] | 'damaged' | 'no_room'> {
    return this.#withRoom(layout, async () => {
      const parts: Uint8Array[] = [];
      const intact = await inWindows(layout.chunks, async (chunk, index) => {
        signal.throwIfAborted();
        const part = unseal(chunk, await session.get(chunk));
        if (part) parts[index] = part;
        return part !== null;
      }).catch((error: unknown) => {
        if (isWrongType(error)) return false;
        throw error;
      });
      return intact ? parts : 'damaged';
    });
  }

  /** Copies `bytes` before it returns. */
  write(
    session: RedisSession,
    layout: BlockLayout,
    bytes: Uint8Array,
  ): Promise<'stored' | 'discarded' | 'no_room'> {
    return this.#withRoom(layout, async () => {
      const sealed = layout.chunks.map((chunk) => ({ chunk, value: seal(chunk, bytes) }));
      const wanted = (): boolean => this.#writes.get(layout.leaseKey) === layout;
      this.#writes.set(layout.leaseKey, layout);
      try {
        const whole = await inWindows(sealed, async ({ chunk, value }) => {
          if (wanted()) await session.set(chunk, value);
          // Not after a failure: the socket may then still be sending it.
          freeBytes(value);
          return wanted();
        });
        return whole ? 'stored' : 'discarded';
      } finally {
        if (wanted()) this.#writes.delete(layout.leaseKey);
      }
    });
  }

  /** Damage is often found while the block is still being written, so that write stops too. */
  remove(session: RedisSession, layout: BlockLayout): Promise<unknown> {
    this.#writes.delete(layout.leaseKey);
    return session.remove(layout);
  }

  async #withRoom<T>({ bytes }: BlockLayout, transfer: () => Promise<T>): Promise<T | 'no_room'> {
    // ioredis holds a second copy of each chunk that is on the wire.
    const reserved = bytes + Math.min(bytes, WINDOW_CHUNKS * CHUNK_BYTES);
    if (this.#bytesInFlight + bytes > this.maxBytesInFlight || !this.memory.tryReserve(reserved))
      return 'no_room';
    this.#bytesInFlight += bytes;
    try {
      return await transfer();
    } finally {
      this.#bytesInFlight -= bytes;
      this.memory.release(reserved);
    }
  }
}

/** Stops at the first step that gives `false` or fails, but settles only when no step is left running. */
async function inWindows<T>(
  items: readonly T[],
  step: (item: T, index: number) => Promise<boolean>,
): Promise<boolean> {
  const pending = items.entries();
  let going = true;
  const work = async (): Promise<void> => {
    try {
      for (const [index, item] of pending) if (!going || !(await step(item, index))) going = false;
    } catch (error) {
      going = false;
      throw error;
    }
  };
  const workers = Array.from({ length: Math.min(WINDOW_CHUNKS, items.length) }, work);
  await Promise.allSettled(workers);
  await Promise.all(workers);
  return going;
}
