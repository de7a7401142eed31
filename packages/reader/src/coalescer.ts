type Batch<Key, Item, Result> = Readonly<{
  items: Map<Key, Item>;
  results: Promise<ReadonlyMap<Key, Result>>;
  start: () => void;
}>;

type CoalescerOptions<Key, Item, Result> = Readonly<{
  keyOf: (item: Item) => Key;
  /** One item that stands for two with the same key. */
  merge: (first: Item, second: Item) => Item;
  run: (items: readonly Item[]) => Promise<readonly Result[]>;
  concurrency: () => number;
}>;

/** Joins the lookups of one turn of the event loop, and all that queue for a free slot, into one query. */
export class Coalescer<Key, Item, Result> {
  #next: Batch<Key, Item, Result> | null = null;
  #running = 0;

  constructor(private readonly options: CoalescerOptions<Key, Item, Result>) {}

  /** Gives the results of the whole query, by key. All who join it share one promise. */
  join(items: Iterable<Item>): Promise<ReadonlyMap<Key, Result>> {
    const { keyOf, merge } = this.options;
    this.#next ??= this.#openBatch();
    const batch = this.#next;
    for (const item of items) {
      const key = keyOf(item);
      const twin = batch.items.get(key);
      batch.items.set(key, twin ? merge(twin, item) : item);
    }
    return batch.results;
  }

  #openBatch(): Batch<Key, Item, Result> {
    const items = new Map<Key, Item>();
    const { promise: started, resolve: start } = Promise.withResolvers<void>();
    const results = started
      .then(() => this.options.run([...items.values()]))
      .then((found) => new Map([...items.keys()].map((key, index) => [key, found[index] as Result])))
      .finally(() => {
        this.#running--;
        this.#flush();
      });
    setImmediate(() => this.#flush());
    return { items, results, start };
  }

  #flush(): void {
    if (!this.#next || this.#running >= this.options.concurrency()) return;
    this.#running++;
    this.#next.start();
    this.#next = null;
  }
}
