import { MemoryBudget } from '@hedgerow/runtime';

/**
 * A share of the memory budget with a queue of its own. Those who wait here wait only for each other, so a producer
 * never queues behind consumers. The cache gives way to them.
 */
export class ByteRoom {
  readonly #room: MemoryBudget;

  constructor(
    private readonly memory: MemoryBudget,
    private readonly share: number,
  ) {
    this.#room = new MemoryBudget(memory.limitBytes * share);
  }

  get waiting(): number {
    return this.#room.waiting;
  }

  /** Gives the function that frees the bytes. Something larger than the room has it alone. */
  readonly reserve = async (bytes: number, signal: AbortSignal): Promise<() => void> => {
    const roomBytes = Math.min(bytes, this.#room.limitBytes);
    // Trying first lets the last frames of a producer with acks=0 through after it has gone.
    if (!this.#room.tryReserve(roomBytes)) await this.#room.reserve(roomBytes, signal);
    this.memory.charge(bytes);
    return () => {
      this.memory.refund(bytes);
      this.#room.release(roomBytes);
    };
  };

  /** Call it once the memory budget has a new size. */
  resize(): void {
    this.#room.resize(this.memory.limitBytes * this.share);
  }
}
