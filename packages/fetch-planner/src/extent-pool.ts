import type { Cancel } from '@hedgerow/runtime';
import type { ByteRange } from '@hedgerow/storage';
import type { PlannerContext } from './context.js';
import type { Extent } from './extent.js';
import { rangeOf, type Span, type Surroundings } from './plan.js';
import { allocate, costOf, SpareBuffers } from './spare-buffers.js';

/**
 * Where an extent that no fetch holds waits:
 * - `cache`: a hot block that a fetch has used.
 * - `ahead`: inside some consumer's read-ahead window.
 * - `leftover`: part of an object that some consumer will reach later.
 */
type Shelf = 'cache' | 'ahead' | 'leftover';

type ObjectState = { readonly extents: Extent[]; readonly expected: Set<Readonly<{ span: Span }>> };

type Placement = { shelf: Shelf | null; cached: boolean; findable: boolean };

/** The hot cache and the cold side can each take this share of the budget back from the other. */
export const FAIR_SHARE = 0.5;
/** Read-ahead leaves the rest free, so that a fetch seldom has to evict. */
const READ_AHEAD_CEILING = 0.9;
/** For this long a leftover outranks read-ahead, so that a group's leader slows down before it evicts what the rest need. */
const LEFTOVER_GRACE_MS = 1000;
const SWEEP_INTERVAL_MS = 1000;

/** Holds every extent in memory, and decides which to let go. */
export class ExtentPool {
  readonly #objects = new Map<string, ObjectState>();
  readonly #placements = new Map<Extent, Placement>();
  /** Sets keep insertion order, so each runs from least to most recently shelved. */
  readonly #shelves: Record<Shelf, Set<Extent>> = { cache: new Set(), ahead: new Set(), leftover: new Set() };
  readonly spares: SpareBuffers;
  readonly #removeReclaimer: () => void;
  #cancelSweep: Cancel | null = null;
  cacheBytes = 0;
  cacheCount = 0;
  coldBytes = 0;
  pinnedBytes = 0;

  constructor(private readonly context: PlannerContext) {
    this.spares = new SpareBuffers(context);
    this.#removeReclaimer = context.memory.addReclaimer((bytes) => this.#reclaim(bytes));
  }

  find(span: Span, consumer: object): Extent | undefined {
    for (const extent of this.#objects.get(span.objectKey)?.extents ?? [])
      if (extent.covers(span) && (extent.owner ?? consumer) === consumer) return extent;
    return undefined;
  }

  surroundingsOf(objectKey: string): Surroundings {
    const { extents = [], expected = [] } = this.#objects.get(objectKey) ?? {};
    const missing = [...expected].filter(({ span }) => !extents.some((extent) => extent.covers(span)));
    return { expected: missing.map(({ span }) => rangeOf(span)), held: extents.map(({ range }) => range) };
  }

  /** The caller has reserved the extent's cost, and goes on to pin or claim it. */
  add(extent: Extent): void {
    this.#objectFor(extent.objectKey).extents.push(extent);
    this.#placements.set(extent, { shelf: null, cached: false, findable: true });
    this.coldBytes += costOf(extent.range);
  }

  /** A reserved buffer for a fetch, which may evict anything that no other fetch holds. */
  bufferForDemand(range: ByteRange): Buffer | undefined {
    return (
      this.spares.take(range) ?? (this.context.memory.tryReserve(costOf(range)) ? allocate(range) : undefined)
    );
  }

  /** Read-ahead takes free memory, stale leftovers and the hot cache's excess; never other read-ahead. */
  bufferForReadAhead(range: ByteRange): Buffer | undefined {
    const { memory, clock } = this.context;
    for (;;) {
      const spare = this.spares.take(range);
      if (spare) return spare;
      if (memory.usedBytes + costOf(range) <= memory.limitBytes * READ_AHEAD_CEILING)
        return this.bufferForDemand(range);
      if (!this.#evictCheap(clock.now() - LEFTOVER_GRACE_MS)) return undefined;
    }
  }

  expect(expectation: Readonly<{ span: Span }>): void {
    this.#objectFor(expectation.span.objectKey).expected.add(expectation);
  }

  unexpect(expectation: Readonly<{ span: Span }>): void {
    const { objectKey } = expectation.span;
    const object = this.#objects.get(objectKey);
    if (!object?.expected.delete(expectation) || object.expected.size > 0) return;
    if (object.extents.length === 0) this.#objects.delete(objectKey);
    for (const extent of [...object.extents]) this.place(extent);
  }

  pin(extent: Extent): void {
    if (extent.pins++ === 0) this.pinnedBytes += costOf(extent.range);
    this.place(extent);
  }

  unpin(extent: Extent): void {
    if (--extent.pins === 0) this.pinnedBytes -= costOf(extent.range);
    this.place(extent);
  }

  /** Call it whenever an extent's claims have changed. */
  place(extent: Extent): void {
    const placement = this.#placements.get(extent);
    if (!placement) return;
    if (!placement.cached && extent.path === 'hot' && extent.demanded) {
      placement.cached = true;
      this.coldBytes -= costOf(extent.range);
      this.cacheBytes += costOf(extent.range);
      this.cacheCount++;
      this.#scheduleSweep();
    }
    const shelf = extent.pins > 0 || !placement.findable ? null : this.#shelfFor(extent, placement);
    if (shelf === null && extent.pins === 0) {
      this.#free(extent, placement);
    } else if (shelf !== placement.shelf) {
      if (placement.shelf) this.#shelves[placement.shelf].delete(extent);
      placement.shelf = shelf;
      if (shelf === null) return;
      this.#shelves[shelf].add(extent);
      this.trimCache();
      this.context.memory.grantWaiters();
    }
  }

  /** Nobody finds the extent from now on. Its memory goes once no fetch holds it. */
  drop(extent: Extent): void {
    const placement = this.#placements.get(extent);
    if (!placement) return;
    this.#hide(extent, placement);
    this.place(extent);
  }

  trimCache(): void {
    const { cacheMaxBytes, cacheMaxCount } = this.context.settings.hot;
    while (this.cacheBytes > cacheMaxBytes || this.cacheCount > cacheMaxCount) {
      if (!this.#evictOldest('cache')) return;
    }
  }

  close(): void {
    this.#removeReclaimer();
    for (const extent of [...this.#placements.keys()]) {
      extent.download?.cancel();
      if (!extent.complete) extent.fail(new Error('The planner was closed'));
      this.drop(extent);
    }
    this.#cancelSweep?.();
    this.spares.close();
  }

  #shelfFor(extent: Extent, { cached }: Placement): Shelf | null {
    if (cached) return 'cache';
    if (extent.claims > 0) return 'ahead';
    return this.#objects.get(extent.objectKey)?.expected.size ? 'leftover' : null;
  }

  #reclaim(bytes: number): void {
    const { memory } = this.context;
    const targetBytes = memory.usedBytes - bytes;
    while (memory.usedBytes > targetBytes) {
      // The newest read-ahead is the furthest from being needed.
      const evicted =
        this.#evictCheap(Number.POSITIVE_INFINITY) ||
        this.#evict([...this.#shelves.ahead].at(-1), 'ahead') ||
        this.#evictOldest('cache');
      if (!evicted) return;
    }
  }

  #evictCheap(leftoversUsedBefore: number): boolean {
    const [leftover] = this.#shelves.leftover;
    const cacheIsOver = this.cacheBytes > this.context.memory.limitBytes * FAIR_SHARE;
    return (
      this.spares.freeOldest() ||
      (cacheIsOver && this.#evictOldest('cache')) ||
      (leftover !== undefined && leftover.usedAt < leftoversUsedBefore && this.#evict(leftover, 'leftover'))
    );
  }

  #evictOldest(shelf: Shelf): boolean {
    return this.#evict(this.#shelves[shelf].values().next().value, shelf);
  }

  #evict(extent: Extent | undefined, shelf: Shelf): boolean {
    if (!extent) return false;
    extent.evicted = true;
    this.context.instruments.evictedBytes.add(extent.range.end - extent.range.start, { shelf });
    this.drop(extent);
    return true;
  }

  #hide(extent: Extent, placement: Placement): void {
    const object = this.#objects.get(extent.objectKey);
    if (!placement.findable || !object) return;
    placement.findable = false;
    object.extents.splice(object.extents.indexOf(extent), 1);
    if (object.extents.length === 0 && object.expected.size === 0) this.#objects.delete(extent.objectKey);
  }

  #free(extent: Extent, placement: Placement): void {
    const cost = costOf(extent.range);
    this.#hide(extent, placement);
    this.#placements.delete(extent);
    if (placement.shelf) this.#shelves[placement.shelf].delete(extent);
    if (placement.cached) {
      this.cacheBytes -= cost;
      this.cacheCount--;
    } else {
      this.coldBytes -= cost;
    }
    extent.download?.cancel();
    this.spares.give(extent.surrenderBuffer());
  }

  #objectFor(objectKey: string): ObjectState {
    let object = this.#objects.get(objectKey);
    if (!object) {
      object = { extents: [], expected: new Set() };
      this.#objects.set(objectKey, object);
    }
    return object;
  }

  #scheduleSweep(): void {
    this.#cancelSweep ??= this.context.clock.after(SWEEP_INTERVAL_MS, () => {
      const now = this.context.clock.now();
      const { lifespanMs, maxIdleMs } = this.context.settings.hot;
      for (const [extent, { cached }] of this.#placements) {
        if (cached && (now - extent.createdAt >= lifespanMs || now - extent.usedAt >= maxIdleMs))
          this.drop(extent);
      }
      this.#cancelSweep = null;
      if (this.cacheCount > 0) this.#scheduleSweep();
    });
  }
}
