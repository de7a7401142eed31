import type { LoadedObject, OwnIndex } from '@hedgerow/control-plane';
import { type SlowStore, seededRandom } from '@hedgerow/testkit/slow-store';
import { shuffled, sum, times } from '../stats.js';
import { type Batch, batchOfSize } from './batches.js';
import type { Layout, ObjectShape } from './layouts.js';

/** What a consumer needs to know of a topic. It survives JSON. */
export type Backlog = Readonly<{ name: string; endOffsets: readonly number[]; bytes: number }>;

export type TopicSpec = Readonly<{
  layout: Layout;
  cycles: number;
  age: 'hot' | 'cold';
  /** Indexes partition 0 alone, which keeps a long backlog quick to load. The objects are unchanged. */
  firstPartitionOnly?: boolean;
}>;

export type LoadedTopic = Backlog &
  Readonly<{
    /** Object N of a cold topic was committed N ms after this. */
    firstCommitMs: number;
    /** Commits one more cycle, now. */
    append(): Promise<void>;
  }>;

const COLD_AGE_MS = 24 * 3600 * 1000;

/** Where each cloud's SDK asks for an object. */
const OBJECT_PATHS = ['hedgerow', 'download/storage/v1/b/hedgerow/o', 'account/hedgerow'];

/**
 * Fills the store and the index. Stored batches all have base offset 0, so one body stands behind every key
 * of its size, and a backlog costs only its rows. To a reader each key is a different object.
 */
export class Loader {
  readonly #random: () => number;
  readonly #batches = new Map<number, Batch>();
  readonly #bodies = new Set<string>();
  #topicCount = 0;
  #objectCount = 0;

  constructor(
    private readonly store: SlowStore,
    private readonly index: OwnIndex,
    seed: number,
  ) {
    this.#random = seededRandom(seed);
  }

  batch(size: number): Batch {
    const batch = this.#batches.get(size) ?? batchOfSize(size, this.#random);
    this.#batches.set(size, batch);
    return batch;
  }

  async addTopic({ layout, cycles, age, firstPartitionOnly }: TopicSpec): Promise<LoadedTopic> {
    const name = `topic-${this.#topicCount++}`;
    const partitionCount = firstPartitionOnly ? 1 : layout.partitions;
    const topic = await this.index.createTopic({ name, partitionCount, logAppendTime: false });
    if (!topic) throw new Error(`The topic ${name} exists already`);
    const batch = this.batch(layout.batchBytes);
    const cycle: Template[] = [];
    for (const shape of layout.cycle) {
      const { body, size, runs } = await this.#upload(shape, batch);
      const indexed = runs.filter(({ partition }) => partition < partitionCount);
      if (indexed.length > 0) cycle.push({ body, size, runs: indexed });
    }
    const objectsOf = (count: number, commitMsOf: (object: number) => number): LoadedObject[] =>
      times(count, () => shuffled(cycle, this.#random))
        .flat()
        .map(({ body, size, runs }, object) => {
          const committedAtMs = commitMsOf(object);
          const shared = { topicId: topic.topicId, maxTimestamp: BigInt(committedAtMs) };
          const key = `${body}--alias-${this.#objectCount++}`;
          return { key, size, committedAtMs, runs: runs.map((run) => ({ ...run, ...shared })) };
        });

    const firstCommitMs = Date.now() - (age === 'cold' ? COLD_AGE_MS : 0);
    await this.index.loadObjects(
      objectsOf(cycles, (object) => firstCommitMs + (age === 'cold' ? object : 0)),
    );
    const runs = cycle.flatMap((template) => template.runs);
    const endOffsets = times(partitionCount, () => 0);
    for (const { partition, offsetCount } of runs) {
      endOffsets[partition] = (endOffsets[partition] ?? 0) + offsetCount * cycles;
    }
    return {
      name,
      endOffsets,
      bytes: cycles * sum(runs.map(({ byteSize }) => byteSize)),
      firstCommitMs,
      append: () => this.index.loadObjects(objectsOf(1, Date.now)),
    };
  }

  async #upload(shape: ObjectShape, batch: Batch): Promise<Template> {
    let size = 0;
    const runs = shape.map(({ partition, bytes }) => {
      const batches = Math.floor(bytes / batch.bytes.length);
      const byteSize = batches * batch.bytes.length;
      size += byteSize;
      return { partition, byteOffset: size - byteSize, byteSize, offsetCount: batches * batch.records };
    });
    const body = `${size}-of-${batch.bytes.length}`;
    if (!this.#bodies.has(body)) {
      this.#bodies.add(body);
      const bytes = Buffer.alloc(size, batch.bytes);
      for (const path of OBJECT_PATHS) {
        const { ok } = await fetch(`${this.store.endpoint}/${path}/${body}`, { method: 'PUT', body: bytes });
        if (!ok) throw new Error('The store refused an object');
      }
    }
    return { body, size, runs };
  }
}

type Template = Readonly<{
  body: string;
  size: number;
  runs: readonly Readonly<{ partition: number; byteOffset: number; byteSize: number; offsetCount: number }>[];
}>;
