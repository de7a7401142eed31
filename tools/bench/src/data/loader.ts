import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { request as requestSecurely } from 'node:https';
import { type SlowStore, seededRandom } from '@hedgerow/testkit/slow-store';
import type { Services } from '../services.js';
import { MIB, shuffled, sum, times } from '../stats.js';
import type { Backlog } from './backlog.js';
import { type Batch, batchOfSize } from './batches.js';
import { createKafkaTopic } from './kafka-topics.js';
import type { Layout, ObjectShape } from './layouts.js';

export type TopicSpec = Readonly<{
  layout: Layout;
  /** About how much there is to consume. */
  mib: number;
  age: keyof typeof AGES_MS;
  /** The topic is partition 0 alone. The objects are unchanged, as if other topics filled the rest. */
  firstPartitionOnly?: boolean;
}>;

export type LoadedTopic = Backlog &
  Readonly<{
    objects: number;
    /** Commits one more cycle of the layout, now. */
    append(): Promise<void>;
  }>;

/** An object's body, and the index rows that point into it. */
type Template = Readonly<{
  body: string;
  size: number;
  runs: readonly Readonly<{ partition: number; byteOffset: number; byteSize: number; records: number }>[];
}>;

/** `hot` is hot under `STAY_HOT`, yet not a commit that consumers have been waiting for. */
const AGES_MS = { hot: 60_000, cold: 24 * 3600 * 1000 };

const COMMIT = `
  WITH new_files AS (
    INSERT INTO files (object_key, size) SELECT * FROM json_to_recordset($2) AS given (key text, size bigint)
    RETURNING file_id, object_key
  ), new_batches AS (
    INSERT INTO batches (topic_id, partition, base_offset, last_offset, file_id, byte_offset, byte_size,
      timestamp_type, log_append_timestamp, batch_max_timestamp)
    SELECT $1::uuid, partition, base, base + records - 1, file_id, "byteOffset", "byteSize", 0, "atMs", "atMs"
    FROM json_to_recordset($3) AS given (key text, partition integer, base bigint, records bigint,
      "byteOffset" bigint, "byteSize" bigint, "atMs" bigint)
    JOIN new_files ON object_key = key ORDER BY "atMs", file_id, partition
    RETURNING partition, last_offset, byte_size
  )
  UPDATE logs SET high_watermark = added.last_offset + 1, byte_size = logs.byte_size + added.byte_size
  FROM (SELECT partition, max(last_offset) AS last_offset, sum(byte_size) AS byte_size FROM new_batches GROUP BY 1) added
  WHERE topic_id = $1::uuid AND logs.partition = added.partition`;

/**
 * Writes diskless topics into the store and Inkless's tables. Stored batches all have base offset 0, so one body
 * stands behind every key of its size, and a backlog costs only its rows. To a reader each key is another object.
 */
export class Loader {
  readonly #random: () => number;
  readonly #batches = new Map<number, Batch>();
  readonly #bodies = new Map<string, Promise<unknown>>();

  constructor(
    private readonly services: Services,
    private readonly store: SlowStore,
    seed: number,
  ) {
    this.#random = seededRandom(seed);
  }

  batch(size: number): Batch {
    const batch = this.#batches.get(size) ?? batchOfSize(size, this.#random);
    this.#batches.set(size, batch);
    return batch;
  }

  async addTopic({ layout, mib, age, firstPartitionOnly }: TopicSpec): Promise<LoadedTopic> {
    const { inkless } = this.services;
    const partitions = firstPartitionOnly ? 1 : layout.partitions;
    const { name, topicId } = await createKafkaTopic(this.services, partitions);
    await inkless.createTopic({ name, topicId, partitions });
    const templates = await Promise.all(
      layout.cycle.map((shape) => this.#upload(shape, this.batch(layout.batchBytes))),
    );
    const cycle = templates
      .map((template) => ({
        ...template,
        runs: template.runs.filter(({ partition }) => partition < partitions),
      }))
      .filter(({ runs }) => runs.length > 0);
    const cycleBytes = sum(cycle.flatMap(({ runs }) => runs.map(({ byteSize }) => byteSize)));
    const cycles = Math.ceil((mib * MIB) / cycleBytes);
    const endOffsets = times(partitions, () => 0);

    const commit = async (count: number, firstAtMs: number): Promise<void> => {
      const files = times(count, () => shuffled(cycle, this.#random))
        .flat()
        .map(({ body, size, runs }) => ({ key: `${body}--alias-${randomUUID()}`, size, runs }));
      const rows = files.flatMap(({ key, runs }, place) =>
        runs.map((run) => {
          const base = endOffsets[run.partition] ?? 0;
          endOffsets[run.partition] = base + run.records;
          return { ...run, key, base, atMs: firstAtMs + place };
        }),
      );
      await inkless.query(COMMIT, [topicId, JSON.stringify(files, ['key', 'size']), JSON.stringify(rows)]);
    };

    await commit(cycles, Date.now() - AGES_MS[age]);
    await inkless.query('ANALYZE');
    return {
      name,
      endOffsets: [...endOffsets],
      bytes: cycles * cycleBytes,
      objects: cycles * cycle.length,
      append: () => commit(1, Date.now()),
    };
  }

  async #upload(shape: ObjectShape, batch: Batch): Promise<Template> {
    let size = 0;
    const runs = shape.map(({ partition, bytes }) => {
      const batches = Math.floor(bytes / batch.bytes.length);
      const byteSize = batches * batch.bytes.length;
      size += byteSize;
      return { partition, byteOffset: size - byteSize, byteSize, records: batches * batch.records };
    });
    const body = `${size}-of-${batch.bytes.length}`;
    if (!this.#bodies.has(body)) this.#bodies.set(body, this.#put(body, Buffer.alloc(size, batch.bytes)));
    await this.#bodies.get(body);
    return { body, size, runs };
  }

  async #put(key: string, bytes: Buffer): Promise<void> {
    const url = `${this.store.endpoint}/hedgerow/${key}`;
    const send = url.startsWith('https:') ? requestSecurely : request;
    const options = { method: 'PUT', ca: this.services.certificates.ca, agent: false };
    const [response] = await once(send(url, options).end(bytes), 'response');
    if (response.resume().statusCode !== 200) throw new Error('The store refused an object');
  }
}
