import type { ReaderSettings } from '@hedgerow/config';
import type { BatchIndex, PartitionId, PartitionLog } from '@hedgerow/control-plane';
import type { FetchPlanner } from '@hedgerow/fetch-planner';
import { createInstruments, noTelemetry, readerInstruments, type Telemetry } from '@hedgerow/metrics';
import { type Clock, type Logger, silentLogger, systemClock, throttled } from '@hedgerow/runtime';
import type { ReaderContext } from './context.js';
import { IndexGateway } from './index-gateway.js';
import { LogWatcher } from './log-watcher.js';
import { lookUpOffsets, type OffsetAnswer, type OffsetQuery } from './offset-lookup.js';
import { RowLister } from './row-lister.js';
import { Session } from './session.js';

export type ReaderOptions = Readonly<{
  settings: ReaderSettings;
  index: BatchIndex;
  planner: FetchPlanner;
  telemetry?: Telemetry;
  logger?: Logger;
  clock?: Clock;
}>;

/** About 25 MiB of heap. */
const MAX_LISTED_ROWS = 65_536;

/** Answers fetches and offset lookups from a batch index and the objects that it points to. */
export class Reader {
  readonly #context: ReaderContext;
  readonly #gateway: IndexGateway;
  readonly #watcher: LogWatcher;
  readonly #planner: FetchPlanner;

  constructor(options: ReaderOptions) {
    const { settings, clock = systemClock, logger = silentLogger, telemetry = noTelemetry } = options;
    const instruments = createInstruments(telemetry.meter, readerInstruments);
    const reportFailure = throttled(clock, (fields) => logger.warn(fields, 'Could not read a partition'));
    this.#context = {
      settings,
      spareRows: MAX_LISTED_ROWS,
      decompressing: Promise.resolve(),
      clock,
      logger,
      instruments,
      reportFailure,
    };
    this.#planner = options.planner;
    this.#gateway = new IndexGateway(options.index, this.#context);
    this.#watcher = new LogWatcher(this.#gateway, this.#context);
    instruments.indexUp.addCallback((result) => result.observe(Number(this.#gateway.up)));
    instruments.waitingFetches.addCallback((result) => result.observe(this.#watcher.waiting));
  }

  get mayHoldArchives(): boolean {
    return this.#gateway.index.mayHoldArchives;
  }

  /** Open one for each consumer, and close it when the consumer goes. */
  openSession(): Session {
    return new Session(this.#gateway, {
      context: this.#context,
      lister: new RowLister(this.#gateway, this.#context),
      watcher: this.#watcher,
      consumer: this.#planner.openConsumer(),
    });
  }

  listOffsets(queries: readonly OffsetQuery[]): Promise<OffsetAnswer[]> {
    return lookUpOffsets(queries, this.#gateway, this.#planner.openConsumer(), this.#context);
  }

  /** The logs as the primary database has them now, or `null` if it can't say. */
  async confirmLogs(partitions: readonly PartitionId[]): Promise<(PartitionLog | null)[] | null> {
    return this.#gateway.up ? this.#gateway.index.confirmLogs(partitions).catch(() => null) : null;
  }

  /** What the index last said of a partition; `undefined` if there is no telling whether it is there. */
  lastKnownLog(partition: PartitionId): PartitionLog | null | undefined {
    return this.#gateway.lastKnownLog(partition);
  }

  /** The partition's log has just changed, so the next fetch must ask the index again. */
  expire(partition: PartitionId): void {
    this.#gateway.known(partition).expire();
  }

  reconfigure(settings: ReaderSettings): void {
    this.#context.settings = settings;
  }

  close(): void {
    this.#gateway.close();
  }
}
