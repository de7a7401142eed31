type Batch<Item, Result> = Readonly<{
  items: Map<string, Item>;
  results: Promise<Map<string, Result>>;
  start: () => void;
}>;

type CoalescerOptions<Item, Result> = Readonly<{
  keyOf: (item: Item) => string;
  /** One item that stands for two with the same key. */
  merge: (first: Item, second: Item) => Item;
  run: (items: readonly Item[]) => Promise<readonly Result[]>;
  concurrency: () => number;
}>;

/** Joins the lookups of one turn of the event loop, and all that queue for a free slot, into one query. */
export class Coalescer<Item, Result> {
  #next: Batch<Item, Result> | null = null;
  #running = 0;

  constructor(private readonly options: CoalescerOptions<Item, Result>) {}

  async ask(items: readonly Item[]): Promise<Result[]> {
    const { keyOf, merge } = this.options;
    this.#next ??= this.#openBatch();
    const batch = this.#next;
    const keys = items.map((item) => {
      const key = keyOf(item);
      const twin = batch.items.get(key);
      batch.items.set(key, twin ? merge(twin, item) : item);
      return key;
    });
    const results = await batch.results;
    return keys.map((key) => results.get(key) as Result);
  }

  #openBatch(): Batch<Item, Result> {
    const items = new Map<string, Item>();
    let start = (): void => {};
    const results = new Promise<void>((resolve) => {
      start = resolve;
    })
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
