import type {
  BatchIndex,
  BatchQuery,
  FoundBatches,
  PartitionId,
  PartitionLog,
} from '@hedgerow/control-plane';
import { partitionKey } from '@hedgerow/control-plane';
import { type Cancel, reasonOf, throttled } from '@hedgerow/runtime';
import { LRUCache } from 'lru-cache';
import { Coalescer } from './coalescer.js';
import type { ReaderContext } from './context.js';
import { KnownLog } from './known-log.js';

export type RowQuery = Omit<BatchQuery, keyof PartitionId> & Readonly<{ known: KnownLog }>;

const MAX_KNOWN_LOGS = 100_000;
const RECENT_MS = 10_000;
const PROBE_INTERVAL_MS = 250;
const PROBE: PartitionId = { topicId: '00000000-0000-0000-0000-000000000000', partition: 0 };

const rowsKey = ({ known, offset }: RowQuery): string => `${known.key}@${offset}`;

/** The way to the index: shares queries, remembers logs, and fails fast while the index is down. */
export class IndexGateway {
  readonly #known = new LRUCache<string, KnownLog>({ maxSize: MAX_KNOWN_LOGS, sizeCalculation: () => 1 });
  readonly #logs: Coalescer<KnownLog, KnownLog, PartitionLog | null>;
  readonly #rows: Coalescer<string, RowQuery, FoundBatches>;
  #cancelProbe: Cancel | null = null;
  #closed = false;
  #downAt = Number.NEGATIVE_INFINITY;
  readonly #reportDown: (fields: Record<string, unknown>) => void;
  readonly #reportUp: (fields: Record<string, unknown>) => void;
  up = true;

  constructor(
    readonly index: BatchIndex,
    private readonly context: ReaderContext,
  ) {
    const { clock, logger } = context;
    this.#reportDown = throttled(clock, (fields) =>
      logger.error(fields, 'The index is failing; reads go to the broker'),
    );
    this.#reportUp = throttled(clock, (fields) => logger.info(fields, 'The index answers again'));
    const concurrency = (): number => context.settings.indexConcurrency;
    this.#logs = new Coalescer({
      keyOf: (known) => known,
      merge: (first) => first,
      run: async (logs) => {
        const askedAt = clock.now();
        const found = await this.query('logs', () => index.readLogs(logs.map(({ id }) => id)));
        for (const [place, known] of logs.entries()) known.update(found[place] ?? null, askedAt);
        return found;
      },
      concurrency,
    });
    this.#rows = new Coalescer({
      keyOf: rowsKey,
      merge: (first, { maxBytes, maxRows }) => ({
        ...first,
        maxBytes: Math.max(first.maxBytes, maxBytes),
        maxRows: Math.max(first.maxRows, maxRows),
      }),
      run: (queries) =>
        this.query('batches', () =>
          index.findBatches(
            queries.map(({ known: { id }, offset, maxBytes, maxRows }) => ({
              topicId: id.topicId,
              partition: id.partition,
              offset,
              maxBytes,
              maxRows,
            })),
          ),
        ),
      concurrency,
    });
  }

  known({ topicId, partition }: PartitionId): KnownLog {
    const id = { topicId, partition };
    let known = this.#known.get(partitionKey(id));
    if (!known) {
      known = new KnownLog(id);
      this.#known.set(known.key, known);
    }
    return known;
  }

  /** For when the index can't be asked. A partition that it lacked long before the outage may have been added since. */
  mayHold(id: PartitionId, ifUnknown: boolean): boolean {
    const { log, askedAt } = this.known(id);
    const answeringUntil = this.up ? this.context.clock.now() : this.#downAt;
    return log === undefined || (log === null && answeringUntil - askedAt > RECENT_MS)
      ? ifUnknown
      : log !== null;
  }

  /** The logs as the primary database has them now, or `null` if it can't say. */
  async confirmLogs(partitions: readonly PartitionId[]): Promise<(PartitionLog | null)[] | null> {
    const ids = partitions.map(({ topicId, partition }) => ({ topicId, partition }));
    const askedAt = this.context.clock.now();
    const logs = this.up ? await this.index.confirmLogs(ids).catch(() => null) : null;
    if (logs) for (const [index, id] of ids.entries()) this.known(id).update(logs[index] ?? null, askedAt);
    return logs;
  }

  /** Settles once the logs are up to date. */
  refresh(logs: Iterable<KnownLog>): Promise<unknown> {
    return this.#logs.join(logs);
  }

  async findRows(queries: readonly RowQuery[]): Promise<FoundBatches[]> {
    const askedAt = this.context.clock.now();
    const byKey = await this.#rows.join(queries);
    const found = queries.map((query) => byKey.get(rowsKey(query)) as FoundBatches);
    for (const [index, { known }] of queries.entries()) known.update(found[index]?.log ?? null, askedAt);
    return found;
  }

  async query<T>(query: 'logs' | 'batches' | 'time', run: () => Promise<T>): Promise<T> {
    if (!this.up) throw new Error('The index is down');
    const { clock, instruments } = this.context;
    const startedAt = clock.now();
    let outcome = 'ok';
    try {
      return await run();
    } catch (error) {
      outcome = 'failed';
      // A slow search by time says nothing about the queries that fetches need.
      if (query !== 'time') this.#markDown(error);
      throw error;
    } finally {
      instruments.indexDuration.record((clock.now() - startedAt) / 1000, { query, outcome });
    }
  }

  /** Has the database prepare what every fetch asks, so that the first need not wait for that. It never rejects. */
  async warmUp(): Promise<void> {
    const query = { ...PROBE, offset: 0n, maxBytes: 1, maxRows: 1 };
    await Promise.allSettled([this.index.readLogs([PROBE]), this.index.findBatches([query])]);
  }

  close(): void {
    this.#closed = true;
    this.#cancelProbe?.();
  }

  #markDown(error: unknown): void {
    if (!this.up || this.#closed) return;
    this.up = false;
    this.#reportDown({ reason: reasonOf(error) });
    // The probe can pass while other queries fail, so only a first failure is probed at once.
    const now = this.context.clock.now();
    this.#probeAfter(now - this.#downAt < RECENT_MS ? PROBE_INTERVAL_MS : 0);
    this.#downAt = now;
  }

  #probeAfter(delayMs: number): void {
    if (this.#closed) return;
    this.#cancelProbe = this.context.clock.after(delayMs, () => {
      this.index.readLogs([PROBE]).then(
        () => {
          this.up = true;
          this.#reportUp({});
        },
        () => this.#probeAfter(PROBE_INTERVAL_MS),
      );
    });
  }
}
