import type { PartitionId, PartitionLog } from './batch-index.js';
import type { Sighting } from './rewind-guard.js';
import type { Scalar } from './sql/database.js';

const MAX_ENTRIES = 100_000;

/** The logs read since the database last changed. Most polls find no change, and SQLite blocks the thread. */
export class LogMemo {
  readonly #topics = new Map<string, Map<number, PartitionLog | null>>();
  #entries = 0;
  #position = -1;

  constructor(readonly mark: Scalar) {}

  get isFull(): boolean {
    return this.#entries > MAX_ENTRIES;
  }

  async read(
    partitions: readonly PartitionId[],
    query: (missing: readonly PartitionId[]) => Promise<Sighting<(PartitionLog | null)[]>>,
  ): Promise<Sighting<(PartitionLog | null)[]>> {
    const missing = partitions.filter((id) => this.#get(id) === undefined);
    if (missing.length > 0) {
      const { position, value: found } = await query(missing);
      for (const [place, { topicId, partition }] of missing.entries()) {
        this.#topics.getOrInsertComputed(topicId, () => new Map()).set(partition, found[place] ?? null);
      }
      this.#entries += missing.length;
      this.#position = position;
    }
    return { position: this.#position, value: partitions.map((id) => this.#get(id) ?? null) };
  }

  #get({ topicId, partition }: PartitionId): PartitionLog | null | undefined {
    return this.#topics.get(topicId)?.get(partition);
  }
}
