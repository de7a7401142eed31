import type { PlannerSettings } from '@hedgerow/config';
import { createInstruments, noTelemetry, plannerInstruments, type Telemetry } from '@hedgerow/metrics';
import { type Clock, type MemoryBudget, systemClock } from '@hedgerow/runtime';
import type { ObjectSource } from '@hedgerow/storage';
import { Admission } from './admission.js';
import { Consumer } from './consumer.js';
import type { PlannerContext } from './context.js';
import { type Path, type PlannedRead, planReads, type Span } from './plan.js';
import { type Expectation, ReadAheadWindow } from './read-ahead-window.js';
import type { SharedTier } from './shared-tier.js';

export type FetchPlannerOptions = Readonly<{
  settings: PlannerSettings;
  /** Give each path its own connections, so that a backfill can't take the tail's. */
  sources: Readonly<Record<Path, ObjectSource>>;
  memory: MemoryBudget;
  sharedTier?: SharedTier | null;
  telemetry?: Telemetry;
  clock?: Clock;
  random?: () => number;
}>;

/** Reads spans of immutable objects: cached when recent, shared and read ahead when old, hedged either way. */
export class FetchPlanner {
  readonly #context: PlannerContext;
  readonly #admission: Admission;
  readonly #lagging = new Set<Consumer>();
  readonly #expectation: Expectation = { readsOn: 1 };

  constructor(options: FetchPlannerOptions) {
    const { settings, memory, clock = systemClock, random = Math.random, telemetry = noTelemetry } = options;
    const instruments = createInstruments(telemetry.meter, plannerInstruments);
    this.#context = { settings, memory, clock, random, instruments };
    this.#admission = new Admission(this.#context, options.sources, options.sharedTier ?? null);
    this.#observe();
  }

  openConsumer(): Consumer {
    const window = new ReadAheadWindow(this.#context.clock, this.#expectation);
    return new Consumer(this.#context, this.#admission, this.#lagging, window);
  }

  /** What reading these spans would take with nothing in memory. */
  plan(spans: readonly Span[]): PlannedRead[] {
    return planReads(spans, this.#admission.planPolicy);
  }

  reconfigure(settings: PlannerSettings): void {
    this.#context.settings = settings;
    this.#admission.pool.trimCache();
    for (const lane of Object.values(this.#admission.lanes)) lane.dispatch();
  }

  /** Cancels every read and empties the cache. */
  close(): void {
    this.#admission.pool.close();
  }

  #observe(): void {
    const { instruments } = this.#context;
    const { pool, policy, lanes } = this.#admission;
    instruments.hedgeThreshold.addCallback((result) => result.observe(policy.firstByteThresholdMs / 1000));
    instruments.cacheEntries.addCallback((result) => result.observe(pool.cacheCount));
    instruments.heldBytes.addCallback((result) => {
      result.observe(pool.cacheBytes, { pool: 'cache' });
      result.observe(pool.coldBytes, { pool: 'cold' });
      result.observe(pool.spares.bytes, { pool: 'spare' });
    });
    instruments.laneReads.addCallback((result) => {
      for (const [path, lane] of Object.entries(lanes)) {
        for (const state of ['queued', 'running', 'hedging'] as const)
          result.observe(lane[state], { path, state });
      }
    });
  }
}
