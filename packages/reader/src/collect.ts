import type { Cancel, Turns } from '@hedgerow/runtime';
import type { Answer } from './answer.js';
import { SAME_MOMENT_MS } from './broker-source.js';
import { deliver } from './deliver.js';
import { judgeDoubted } from './judge.js';
import type { RunningFetch, SessionParts } from './session-parts.js';
import type { Sources } from './sources.js';

/** How long past the deadline a fetch that has records waits for a broker's reply that is just due. */
const REPLY_GRACE_MS = 25;
/** A client leaves a partition out while it works through its records, which seldom takes longer than this. */
const RETURNS_WITHIN_MS = 2000;
/** A step counts as one more for each this many streams that it must look at. */
const STREAMS_PER_STEP = 8;
const NEVER = Number.POSITIVE_INFINITY;
const SETTLED = Promise.resolve();

type Outcome = Readonly<{ resolve: (answer: Answer) => void; reject: (error: unknown) => void }>;

/** One fetch's wait, and the only one on the path. Each step advances all that can move, then decides when to answer. */
export class Collection {
  #waitUntil: number;
  #deadline: number;
  #enoughAt: number | null = null;
  /** Since when it has been at work, as opposed to waiting for new records. */
  #workingSince: number | null;
  #timer: Readonly<{ at: number; cancel: Cancel }> | null = null;
  #isWatching = false;
  #hasAskedForPoll = false;
  #state: 'waiting' | 'woken' | 'ended' = 'waiting';

  constructor(
    private readonly parts: SessionParts,
    private readonly sources: Sources,
    private readonly fetch: RunningFetch,
    private readonly outcome: Outcome,
  ) {
    this.#waitUntil = fetch.waitUntil;
    this.#deadline = fetch.deadline;
    this.#workingSince = fetch.startedAt;
  }

  start(): void {
    this.#queueIn(this.parts.context.steps.first);
  }

  wake(): void {
    if (this.#state === 'waiting') this.#queueIn(this.parts.context.steps.later);
  }

  #queueIn(turns: Turns): void {
    this.#state = 'woken';
    const { locating, reading } = this.parts.streams.in;
    const steps = 1 + (locating.size + reading.size) / STREAMS_PER_STEP;
    // Never at once, since the caller may be halfway through a change. This is cheaper than queueMicrotask.
    if (turns.take(Math.floor(steps), this.#step)) void SETTLED.then(this.#step);
    else this.#workingSince ??= this.parts.context.clock.now();
  }

  /** Ends the wait for new records early. Reads are still waited for. */
  shorten(waitMs: number): void {
    this.#waitUntil = Math.min(this.#waitUntil, this.fetch.startedAt + waitMs);
    this.wake();
  }

  /** Answers at once, with what there is. */
  stop(): void {
    this.#waitUntil = this.#deadline = Number.NEGATIVE_INFINITY;
    this.#step();
  }

  fail(error: unknown): void {
    if (this.#state === 'ended') return;
    this.#end();
    this.outcome.reject(error);
  }

  readonly #step = (): void => {
    if (this.#state === 'ended') return;
    this.#state = 'waiting';
    try {
      const now = this.parts.context.clock.now();
      this.#advance(now);
      if (this.#isWoken && now < this.#deadline) return;
      const answerAt = this.#answerAt(now);
      if (now >= answerAt) this.#answer(now);
      else this.#sleepUntil(Math.min(answerAt, this.#nextChoreAt), now);
    } catch (error) {
      this.fail(error);
    }
  };

  get #isWoken(): boolean {
    return this.#state === 'woken';
  }

  get #isWorking(): boolean {
    const { locating, doubted } = this.parts.streams.in;
    return locating.size + doubted.size > 0 || this.sources.store.isPending;
  }

  get #isThrottled(): boolean {
    return this.fetch.servedMaxBytes <= 0 && this.parts.streams.in.reading.size > 0;
  }

  get #nextChoreAt(): number {
    const { locator, grants, broker } = this.sources;
    return Math.min(locator.wakeAt, grants?.renewAt ?? NEVER, broker?.wakeAt ?? NEVER);
  }

  #advance(now: number): void {
    const { parts, fetch } = this;
    const { locator, store, grants, broker } = this.sources;
    const { streams, watcher } = parts;
    grants?.review(now);
    if (grants && parts.broker) judgeDoubted(parts, parts.broker, grants);
    locator.advance(fetch, now);
    if (!this.#isThrottled) store.advance(fetch, now);
    if (this.#isWorking) this.#workingSince ??= now;
    else if (streams.in.reading.size === 0) this.#workingSince = null;

    // The client may name a partition that it has left out as soon as a served one has ended this fetch.
    const awaitsReturn =
      streams.in.idle.size > 0 &&
      streams.namedCount < streams.size &&
      now - streams.lastPausedAt < RETURNS_WITHIN_MS;
    const isBusy = awaitsReturn || this.#isWorking || streams.in.reading.size + streams.in.waiting.size > 0;
    const neededBytes = fetch.minBytes - store.readyBytes;
    broker?.advance(fetch, now, {
      neededBytes,
      waitUntil: this.#waitUntil,
      freeBy: isBusy ? now : (grants?.renewAt ?? NEVER),
    });
    const isShort = neededBytes > 0 && store.readyBytes > 0 && !store.hasBacklog && !store.isPending;
    if (isShort) streams.watchReading();
    if ((isShort || streams.in.idle.size > 0) && !this.#isWatching) {
      this.#isWatching = true;
      watcher.waiting++;
      watcher.poll();
    }
  }

  #answerAt(now: number): number {
    const { streams, context } = this.parts;
    const { store, broker } = this.sources;
    if (this.#deadline === Number.NEGATIVE_INFINITY) return now;
    const readyBytes = store.readyBytes + (broker?.readyBytes ?? 0);
    const isEnough =
      readyBytes >= this.fetch.minBytes ||
      (readyBytes > 0 && store.hasBacklog && !store.isPending) ||
      streams.in.refused.size > 0 ||
      broker?.isUrgent ||
      this.#isThrottled;
    if (!isEnough) {
      this.#enoughAt = null;
      return this.#giveUpAt(now, readyBytes);
    }
    this.#enoughAt ??= now;
    if (this.#owesAWait) return this.#deadline;
    const lastAt = Math.min(this.#deadline, this.#enoughAt + context.settings.stragglerWaitMs);
    // A broker that has records answers at once. After that, its fetch is a long poll.
    return this.#isWorking ? lastAt : Math.min(lastAt, (broker?.ask?.sentAt ?? -NEVER) + SAME_MOMENT_MS);
  }

  /** A stream that quicker ones have already left behind once must not starve. */
  get #owesAWait(): boolean {
    const { store, broker } = this.sources;
    if (store.hasOverdue || broker?.ask?.isOwed) return true;
    const { locating, doubted } = this.parts.streams.in;
    for (const streams of [locating, doubted])
      for (const { passedOver } of streams) if (passedOver) return true;
    return false;
  }

  /** When to answer with less than the minimum. */
  #giveUpAt(now: number, readyBytes: number): number {
    const { streams, watcher } = this.parts;
    const { grants, broker } = this.sources;
    // Where there is no broker, the caller must hear at once which partitions to ask one for.
    const waitUntil = !broker && streams.in.forwarded.size > 0 ? now : this.#waitUntil;
    const ask = broker?.ask;
    const isBrokerFree = !ask || (!ask.needsMemory && ask.dueAt <= Math.max(now, waitUntil) + SAME_MOMENT_MS);
    const awaitsBroker =
      (ask && streams.in.forwarded.size > 0) || (grants?.asking && streams.in.locating.size > 0);
    // With nothing to give, a slow broker makes the answer as late as it would be without us.
    if (awaitsBroker && isBrokerFree) return readyBytes > 0 ? this.#deadline + REPLY_GRACE_MS : NEVER;
    if (this.#isWorking || ask?.needsMemory) return this.#deadline;
    if (now < waitUntil || streams.in.idle.size === 0 || watcher.polledAt >= this.fetch.startedAt)
      return waitUntil;
    if (!this.#hasAskedForPoll) watcher.poll(() => this.wake());
    this.#hasAskedForPoll = true;
    return this.#deadline;
  }

  #sleepUntil(at: number, now: number): void {
    if (at >= (this.#timer?.at ?? NEVER)) return;
    this.#timer?.cancel();
    const cancel = this.parts.context.clock.after(Math.ceil(at - now), () => {
      this.#timer = null;
      this.#step();
    });
    this.#timer = { at, cancel };
  }

  #answer(now: number): void {
    const { streams, context, gateway } = this.parts;
    const { instruments } = context;
    const servedCount = streams.in.idle.size + streams.in.reading.size;
    const hasFailed = !gateway.up || this.sources.store.hasFailed;
    const answer = deliver(this.parts, this.sources, this.fetch);
    answer.isThrottled = this.#isThrottled;
    if (servedCount > 0 || hasFailed) {
      const outcome = hasFailed ? 'failed' : answer.servedBytes > 0 ? 'records' : 'empty';
      instruments.fetchDuration.record((now - (this.#workingSince ?? now)) / 1000, { outcome });
      instruments.partitionsPerFetch.record(servedCount);
      instruments.responseSize.record(answer.servedBytes);
    }
    this.#end();
    this.outcome.resolve(answer);
  }

  #end(): void {
    this.#state = 'ended';
    this.#timer?.cancel();
    if (this.#isWatching) this.parts.watcher.waiting--;
    this.sources.store.pause();
  }
}
