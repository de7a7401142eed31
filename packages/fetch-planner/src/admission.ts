import type { TraceSpan } from '@hedgerow/metrics';
import type { ObjectSource } from '@hedgerow/storage';
import { LRUCache } from 'lru-cache';
import type { PlannerContext } from './context.js';
import { Download } from './download.js';
import { Extent } from './extent.js';
import { ExtentPool } from './extent-pool.js';
import { Lane } from './lane.js';
import { Lease } from './lease.js';
import { type Path, type PlannedRead, type PlanPolicy, planReads, type Span } from './plan.js';
import { ReadPolicy } from './read-policy.js';
import type { SharedTier } from './shared-tier.js';
import { allocate, costOf } from './spare-buffers.js';

const MAX_COLD_READ_BYTES = 16 * 1024 * 1024;
/** One fetch holds at most this share of what other fetches leave, so that slow sockets can't take it all. */
const LEASE_SHARE = 0.25;

/** Whoever reads are started for. */
type Requester = { startedReads: number; readonly trackCount: number };

type Plan = ReadonlyMap<Span, PlannedRead>;

type Source = 'memory' | 'in_flight' | 'store';

/** Turns spans into extents: finds those in memory, plans the rest, and starts what there is room for. */
export class Admission {
  readonly pool: ExtentPool;
  readonly policy: ReadPolicy;
  readonly lanes: Readonly<Record<Path, Lane>>;
  /** Objects lately seen damaged, whose next read must come from the store itself. */
  readonly #suspects = new LRUCache<string, true>({ max: 1024 });

  constructor(
    private readonly context: PlannerContext,
    private readonly sources: Readonly<Record<Path, ObjectSource>>,
    private readonly tier: SharedTier | null,
  ) {
    this.pool = new ExtentPool(context);
    this.policy = new ReadPolicy(context);
    this.lanes = { hot: new Lane('hot', context), cold: new Lane('cold', context) };
  }

  get planPolicy(): PlanPolicy {
    const { settings, clock, memory } = this.context;
    const { concurrency, thresholdMs } = settings.cold;
    return {
      coldBeforeMs: concurrency > 0 ? clock.epochMs() - thresholdMs : Number.NEGATIVE_INFINITY,
      blockBytes: settings.hot.blockBytes,
      maxColdReadBytes: Math.min(MAX_COLD_READ_BYTES, memory.limitBytes / 16),
    };
  }

  /**
   * Leases as many of the spans, in order, as there is room for; at least the first. It waits for memory only
   * while it holds none, so fetches can't deadlock each other.
   */
  async lease(
    spans: readonly Span[],
    consumer: Requester,
    signal: AbortSignal,
    trace?: TraceSpan,
  ): Promise<Lease> {
    const { memory } = this.context;
    let result = this.#tryLease(spans, consumer, 0, trace);
    while (typeof result === 'number') {
      await memory.reserve(result, signal);
      result = this.#tryLease(spans, consumer, result, trace);
    }
    return result;
  }

  /** As `lease`, but `null` where that would wait. */
  tryLease(spans: readonly Span[], consumer: Requester, trace?: TraceSpan): Lease | null {
    const result = this.#tryLease(spans, consumer, 0, trace);
    return typeof result === 'number' ? null : result;
  }

  /** Starts reading the spans in order, until there is no room. Gives each one's extent to `claim`. */
  readAhead(
    spans: readonly Span[],
    consumer: Requester,
    claim: (index: number, extent: Extent) => void,
  ): void {
    let plan: Plan | undefined;
    for (const [index, span] of spans.entries()) {
      let extent = this.pool.find(span, consumer);
      if (!extent) {
        plan ??= this.#plan(spans, consumer);
        const read = plan.get(span);
        const buffer =
          read && this.lanes[read.path].hasRoom(false) && this.pool.bufferForReadAhead(read.range);
        if (!buffer) return;
        extent = this.#start(read, span, buffer, consumer, false);
      }
      claim(index, extent);
    }
  }

  /** Gives the lease, or how many bytes its first read must wait for. `credit` is already reserved. */
  #tryLease(spans: readonly Span[], consumer: Requester, credit: number, trace?: TraceSpan): Lease | number {
    const { clock, memory, instruments } = this.context;
    const startedAt = clock.now();
    let plan: Plan | undefined;
    const lease = new Lease(this.pool, (extent) => this.#discard(extent), consumer.trackCount > 1);
    const uses = new Map<Extent, { source: Source; bytes: number }>();
    const creditBytes = (memory.limitBytes - this.pool.pinnedBytes) * LEASE_SHARE;
    let leasedBytes = 0;
    let unspentCredit = credit;
    let shortfall = 0;

    for (const span of spans) {
      let extent = this.pool.find(span, consumer);
      let use = extent && uses.get(extent);
      if (!extent || !use) {
        if (!extent) plan ??= this.#plan(spans, consumer);
        const read = extent ?? plan?.get(span);
        if (!read) break; // Evicted since the plan was made.
        const cost = costOf(read.range);
        const first = leasedBytes === 0;
        if (!first && leasedBytes + cost > creditBytes) break;
        use = { source: extent ? (extent.has(span) ? 'memory' : 'in_flight') : 'store', bytes: 0 };
        if (!extent) {
          // A full queue still takes each fetch's first read, so that it waits and never fails.
          if (!first && !this.lanes[read.path].hasRoom(true)) {
            instruments.deferred.add(1, { cause: 'queue' });
            break;
          }
          const onCredit = cost <= unspentCredit;
          const buffer = onCredit ? allocate(read.range) : this.pool.bufferForDemand(read.range);
          if (onCredit) unspentCredit -= cost;
          if (!buffer) {
            instruments.deferred.add(1, { cause: 'memory' });
            if (first) shortfall = cost;
            break;
          }
          extent = this.#start(read, span, buffer, consumer, true, trace);
        } else if (!extent.demanded) {
          extent.demanded = true;
          extent.download?.hurry();
        }
        extent.usedAt = startedAt;
        leasedBytes += cost;
        uses.set(extent, use);
      }
      use.bytes += span.byteSize;
      lease.add(span, extent);
    }

    if (unspentCredit > 0) memory.release(unspentCredit);
    if (shortfall > 0) return shortfall;
    for (const [{ path }, { source, bytes }] of uses) {
      instruments.ranges.add(1, { path, source });
      instruments.rangeBytes.add(bytes, { path, source });
    }
    instruments.rangesPerFetch.record(uses.size);
    instruments.planDuration.record((clock.now() - startedAt) / 1000);
    return lease;
  }

  #plan(spans: readonly Span[], consumer: Requester): Plan {
    const missing = spans.filter((span) => !this.pool.find(span, consumer));
    const surroundings = this.context.settings.cold.shared
      ? (objectKey: string) => this.pool.surroundingsOf(objectKey)
      : undefined;
    const plan = new Map<Span, PlannedRead>();
    for (const read of planReads(missing, this.planPolicy, surroundings)) {
      for (const span of read.spans) plan.set(span, read);
    }
    return plan;
  }

  #start(
    read: Omit<PlannedRead, 'spans'>,
    { committedAtMs }: Span,
    buffer: Buffer,
    consumer: Requester,
    demanded: boolean,
    trace?: TraceSpan,
  ): Extent {
    const { context, policy } = this;
    const { objectKey, range, path } = read;
    const owner = path === 'cold' && !context.settings.cold.shared ? consumer : null;
    const extent = new Extent(objectKey, range, path, buffer, owner, context.clock.now());
    extent.demanded = demanded;
    extent.committedAtMs = committedAtMs;
    consumer.startedReads++;
    this.pool.add(extent);
    new Download(extent, {
      route: { context, policy, source: this.sources[path], lane: this.lanes[path] },
      consumer,
      tier: path === 'hot' && !this.#suspects.has(objectKey) ? this.tier : null,
      trace,
      onFailure: (error) => {
        extent.fail(error);
        this.pool.drop(extent);
      },
    });
    return extent;
  }

  #discard(extent: Extent): void {
    this.#suspects.set(extent.objectKey, true);
    if (extent.path === 'hot') this.tier?.discard(extent);
    this.pool.drop(extent);
  }
}
