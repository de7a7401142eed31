import type { TraceSpan } from '@hedgerow/metrics';
import type { StoreError } from '@hedgerow/storage';
import type { Extent } from './extent.js';
import { HedgedRead, type ReadRoute } from './hedged-read.js';
import type { Job } from './lane.js';
import type { SharedTier } from './shared-tier.js';

type DownloadOptions = Readonly<{
  route: ReadRoute;
  consumer: object;
  tier: SharedTier | null;
  trace: TraceSpan | undefined;
  onFailure: (error: StoreError) => void;
}>;

/** Takes an extent through its stages: the shared tier, the lane's queue, a hedged read. */
export class Download {
  readonly #job: Job;
  #lookup: AbortController | null = null;
  #read: HedgedRead | null = null;
  #urgentSince: number;

  constructor(
    private readonly extent: Extent,
    private readonly options: DownloadOptions,
  ) {
    this.#job = { consumer: options.consumer, start: () => this.#start() };
    this.#urgentSince = options.route.context.clock.now();
    extent.download = this;
    if (options.tier) void this.#askTier(options.tier);
    else options.route.lane.submit(this.#job, extent.demanded);
  }

  /** A fetch now waits for what began as read-ahead. */
  hurry(): void {
    this.#urgentSince = this.options.route.context.clock.now();
    this.options.route.lane.promote(this.#job);
    this.#read?.hurry();
  }

  cancel(): void {
    if (this.#read) {
      this.#read.cancel();
      return;
    }
    this.#lookup?.abort();
    this.options.route.lane.withdraw(this.#job);
    this.#finish(null);
  }

  async #askTier(tier: SharedTier): Promise<void> {
    const { extent } = this;
    const { lane, policy } = this.options.route;
    this.#lookup = new AbortController();
    const { signal } = this.#lookup;
    const trace = this.options.trace?.child('shared_cache.lookup');
    const chunks = await tier.lookup(
      extent,
      policy.hedgedReadMs(extent.range.end - extent.range.start),
      signal,
    );
    trace?.end({ 'hedgerow.outcome': chunks ? 'hit' : 'miss' });
    if (signal.aborted) {
      tier.abandon(extent);
    } else if (chunks) {
      extent.download = null;
      for (const chunk of chunks) extent.fill(extent.filledTo, chunk);
      tier.free(chunks);
    } else {
      lane.submit(this.#job, extent.demanded);
    }
  }

  #start(): void {
    const { route, trace } = this.options;
    const { clock, instruments } = route.context;
    if (this.extent.demanded) {
      instruments.queueWait.record((clock.now() - this.#urgentSince) / 1000, { path: this.extent.path });
    }
    this.#read = new HedgedRead(this.extent, route, trace, (error) => {
      route.lane.finish();
      this.#finish(error);
    });
  }

  #finish(error: StoreError | null): void {
    const { extent } = this;
    const { tier, onFailure } = this.options;
    extent.download = null;
    if (extent.complete)
      tier?.publish(extent, extent.buffer.subarray(0, extent.range.end - extent.range.start));
    else tier?.abandon(extent);
    if (error) onFailure(error);
  }
}
