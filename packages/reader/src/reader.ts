import type { ReaderSettings } from '@hedgerow/config';
import type { BatchIndex, PartitionId } from '@hedgerow/control-plane';
import type { FetchPlanner } from '@hedgerow/fetch-planner';
import { createInstruments, noTelemetry, readerInstruments, type Telemetry } from '@hedgerow/metrics';
import { type Clock, type Logger, silentLogger, systemClock, Turns, throttled } from '@hedgerow/runtime';
import { BrokerRanges } from './broker-ranges.js';
import { type Answered, behindBroker, wouldSkip } from './checked-offsets.js';
import type { ReaderContext } from './context.js';
import { FetchSession } from './fetch-session.js';
import { IndexGateway } from './index-gateway.js';
import { Lingering } from './lingering.js';
import { LogWatcher } from './log-watcher.js';
import { lookUpOffsets, type OffsetAnswer, type OffsetQuery } from './offset-lookup.js';
import type { PartitionStream } from './partition-stream.js';
import { Session } from './session.js';
import type { AskedBroker, BrokerSide, SharedParts } from './session-parts.js';
import { NEEDS_ACTION, waitLogger } from './wait-reports.js';

export type ReaderOptions = Readonly<{
  settings: ReaderSettings;
  index: BatchIndex;
  planner: FetchPlanner;
  telemetry?: Telemetry;
  logger?: Logger;
  clock?: Clock;
}>;

/** A few milliseconds of work. Fetches that have begun get the most, so that an overload does not leave all half done. */
const STEPS_PER_TURN = { first: 16, later: 64 };
/** About 25 MiB of heap. */
const MAX_LISTED_ROWS = 65_536;

/** Answers fetches and offset lookups from a batch index and the objects that it points to. */
export class Reader {
  readonly #shared: SharedParts;
  readonly #planner: FetchPlanner;

  constructor(options: ReaderOptions) {
    const {
      settings,
      planner,
      clock = systemClock,
      logger = silentLogger,
      telemetry = noTelemetry,
    } = options;
    const instruments = createInstruments(telemetry.meter, readerInstruments);
    const logWait = waitLogger(clock, logger);
    const context: ReaderContext = {
      settings,
      spareRows: MAX_LISTED_ROWS,
      decompressing: Promise.resolve(),
      steps: { first: new Turns(STEPS_PER_TURN.first), later: new Turns(STEPS_PER_TURN.later) },
      lingering: new Lingering(clock),
      clock,
      logger,
      instruments,
      reportFailure: throttled(clock, (fields) => logger.warn(fields, 'Could not read a partition')),
      reportWait(reason, fields) {
        instruments.consumerWaits.add(1, { reason });
        logWait(reason, fields);
      },
    };
    const gateway = new IndexGateway(options.index, context);
    const watcher = new LogWatcher<PartitionStream>(gateway, planner.openConsumer(), context);
    this.#planner = planner;
    this.#shared = { context, gateway, watcher, ranges: new BrokerRanges(clock) };
    for (const reason of NEEDS_ACTION) instruments.consumerWaits.add(0, { reason }); // So that an alert sees the first.
    instruments.indexUp.addCallback((result) => result.observe(Number(gateway.up)));
    instruments.waitingFetches.addCallback((result) => result.observe(watcher.waiting));
  }

  /** Open one for each consumer, and close it when the consumer goes. */
  openSession(): Session {
    return new Session(
      new FetchSession(this.#shared, this.#planner.openConsumer(), null),
      this.#shared.context,
    );
  }

  listOffsets(queries: readonly OffsetQuery[]): Promise<OffsetAnswer[]> {
    const { gateway, context } = this.#shared;
    return lookUpOffsets(queries, gateway, this.#planner.openConsumer(), context);
  }

  /** @internal A session that answers for the broker's partitions too. */
  openFetchSession(broker: BrokerSide): FetchSession {
    return new FetchSession(this.#shared, this.#planner.openConsumer(), broker);
  }

  /** @internal */
  behindBroker<A extends Answered>(broker: AskedBroker, answered: readonly A[]): Promise<A[]> {
    return behindBroker(this.#shared, broker, answered);
  }

  /** @internal */
  wouldSkip<A extends Answered>(broker: AskedBroker, answered: readonly A[]): Promise<A[]> {
    return wouldSkip(this.#shared, broker, answered);
  }

  /** @internal */
  warmUp(): Promise<void> {
    return this.#shared.gateway.warmUp();
  }

  /** The partition's log has just changed, so the next fetch must ask the index again. */
  expire(partition: PartitionId): void {
    this.#shared.gateway.known(partition).expire();
  }

  reconfigure(settings: ReaderSettings): void {
    this.#shared.context.settings = settings;
  }

  close(): void {
    const { gateway, watcher, context } = this.#shared;
    watcher.close();
    gateway.close();
    context.lingering.close();
  }
}
