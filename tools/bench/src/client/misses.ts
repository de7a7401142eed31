import { setTimeout as sleep } from 'node:timers/promises';
import { ONE_BUSY } from '../data/layouts.js';
import type { Backlog, Loader } from '../data/loader.js';
import { type Intake, mergeIntakes } from '../measurement.js';
import { times } from '../stats.js';
import { withConnection } from './connection.js';
import { Consumer } from './consumer.js';

export type Sampling = Readonly<{
  consumers: number;
  /** It ends with whichever of these two comes first. */
  fetches?: number;
  seconds?: number;
  /** The least time from the start of a consumer's fetch to the start of its next. */
  intervalMs?: number;
}>;

/**
 * Fetches that each miss the cache and need one hot object. A reader is never asked for an object twice, and
 * consumers seek backwards, so that read-ahead cannot hide the store.
 */
export class Misses {
  readonly #objectsLeftByPort = new Map<number, number>();

  private constructor(
    private readonly backlog: Backlog,
    private readonly objects: number,
  ) {}

  /** `objects` is the most fetches that any one reader will get. */
  static async load(loader: Loader, objects: number): Promise<Misses> {
    const spec = { layout: ONE_BUSY, cycles: objects, age: 'hot', firstPartitionOnly: true } as const;
    return new Misses(await loader.addTopic(spec), objects);
  }

  async sample(port: number, sampling: Sampling): Promise<Intake> {
    const { consumers, seconds = Infinity, intervalMs = 0 } = sampling;
    let { fetches = Infinity } = sampling;
    const until = performance.now() + seconds * 1000;
    const consume = (index: number): Promise<Intake> =>
      withConnection(port, async (connection) => {
        const consumer = new Consumer(connection, this.backlog.name);
        await sleep((index * intervalMs) / consumers);
        while (performance.now() < until && fetches-- > 0) {
          const pause = intervalMs > 0 && sleep(intervalMs);
          consumer.positions.set(0, this.#unreadOffset(port));
          await consumer.next();
          await pause;
        }
        return consumer;
      });
    return mergeIntakes(await Promise.all(times(consumers, consume)));
  }

  #unreadOffset(port: number): number {
    const object = (this.#objectsLeftByPort.get(port) ?? this.objects) - 1;
    if (object < 0) throw new RangeError('The scenario has run out of unread objects');
    this.#objectsLeftByPort.set(port, object);
    return (object * (this.backlog.endOffsets[0] ?? 0)) / this.objects;
  }
}
