import type { TraceSpan } from '@hedgerow/metrics';
import { type Cancel, deferRead, hurryRead, reasonOf, wasPaused } from '@hedgerow/runtime';
import { type ObjectSource, StoreError } from '@hedgerow/storage';
import type { PlannerContext } from './context.js';
import type { Extent } from './extent.js';
import type { Lane } from './lane.js';
import type { ReadPolicy, Trigger } from './read-policy.js';

type Role = 'primary' | 'hedge' | 'retry';

type Outcome = 'won' | 'lost' | 'failed';

type Attempt = {
  readonly role: Role;
  readonly controller: AbortController;
  readonly trace: TraceSpan | undefined;
  readonly startedAt: number;
  cancelTimeout: Cancel;
  firstByteAt: number | null;
  lastByteAt: number;
  receivedBytes: number;
  /** For how long we have paused its body ourselves. That time says nothing of the store. */
  pausedMs: number;
};

export type ReadRoute = Readonly<{
  context: PlannerContext;
  source: ObjectSource;
  lane: Lane;
  policy: ReadPolicy;
}>;

/** One object for every loser: building an abort error with its stack costs more than the abort. */
const NOT_NEEDED = new Error('The read is no longer needed');
/** How soon a refused hedge asks again. */
const REFUSAL_PAUSE_MS = 25;

function notePause(attempt: Attempt, now: number): void {
  if (!wasPaused(attempt.controller.signal)) return;
  attempt.pausedMs += now - attempt.lastByteAt;
  attempt.lastByteAt = now;
}

/**
 * Fills one extent from the store, starting now. The primary, its one hedge and any retries all write into the
 * same buffer, each asking only for what is missing; whichever brings the last byte wins.
 */
export class HedgedRead {
  readonly #attempts = new Set<Attempt>();
  readonly #startedAt: number;
  readonly #cancelDeadline: Cancel;
  #cancelTimer: Cancel | null = null;
  #hedge: { trigger: Trigger; outcome: string; sent: boolean } | null = null;
  #primaryError: StoreError | null = null;
  #retries = 0;
  #ended = false;

  constructor(
    private readonly extent: Extent,
    private readonly route: ReadRoute,
    private readonly trace: TraceSpan | undefined,
    /** Called once, with `null` on success or cancellation. */
    private readonly onEnd: (error: StoreError | null) => void,
  ) {
    const { clock, settings } = route.context;
    this.#startedAt = clock.now();
    this.#cancelDeadline = clock.after(settings.readTimeoutMs, () =>
      this.#end(new StoreError('transient', `The read did not finish within ${settings.readTimeoutMs} ms`)),
    );
    route.policy.notePrimary();
    this.#send('primary');
    if (!this.#hedge?.sent && route.lane.hasHedgeSlot && route.policy.hedgesAtOnce(extent.committedAtMs)) {
      this.#cancelTimer?.();
      this.#hedge = { trigger: 'new_object', outcome: 'lost', sent: true };
      this.#send('hedge');
    }
  }

  cancel(): void {
    this.#end(null);
  }

  /** A fetch now waits for it. */
  hurry(): void {
    for (const { controller } of this.#attempts) hurryRead(controller.signal);
    this.#checkHedge();
  }

  /** Hedges if that is due, or sets the timer for when it will be. */
  #checkHedge(): void {
    const [primary] = this.#attempts;
    if (!primary || this.#hedge?.sent) return;
    const { context, lane, policy } = this.route;
    const now = context.clock.now();
    notePause(primary, now);
    const due = policy.hedgeDue(primary, this.extent.demanded);
    this.#cancelTimer?.();
    if (!due) return;
    if (due.at > now) {
      // After a busy spell timers run before sockets are read, so let what has arrived count first.
      this.#cancelTimer = context.clock.after(Math.ceil(due.at - now), () =>
        setImmediate(() => this.#checkHedge()),
      );
      return;
    }
    const refusal = lane.hasHedgeSlot ? policy.refuseHedge() : 'no_slot';
    this.#hedge = { trigger: due.trigger, outcome: refusal ?? 'lost', sent: refusal === null };
    if (refusal === null) this.#send('hedge');
    else this.#cancelTimer = context.clock.after(REFUSAL_PAUSE_MS, () => this.#checkHedge());
  }

  #send(role: Role): void {
    const { context, source, lane } = this.route;
    const { clock, settings, instruments } = context;
    const { objectKey, path, filledTo: start } = this.extent;
    const range = { start, end: this.extent.range.end };
    const startedAt = clock.now();
    const attempt: Attempt = {
      role,
      controller: new AbortController(),
      trace: this.trace?.child(`store.${role}`, {
        'hedgerow.path': path,
        'hedgerow.bytes': range.end - start,
      }),
      startedAt,
      cancelTimeout: clock.after(settings.attemptTimeoutMs, () => this.#timeOut(attempt)),
      firstByteAt: null,
      lastByteAt: startedAt,
      receivedBytes: 0,
      pausedMs: 0,
    };
    this.#attempts.add(attempt);
    if (role === 'hedge') lane.hedging++;
    if (!this.extent.demanded) deferRead(attempt.controller.signal, this.#startedAt);
    instruments.requests.add(1, { path, role });
    source
      .read(objectKey, range, attempt.controller.signal, (chunk) => this.#receive(attempt, start, chunk))
      .then(
        () => this.#succeed(attempt),
        (error: unknown) => this.#fail(attempt, error),
      );
    this.#checkHedge();
  }

  #timeOut(attempt: Attempt): void {
    const { clock, settings } = this.route.context;
    const now = clock.now();
    notePause(attempt, now);
    const leftMs = attempt.startedAt + attempt.pausedMs + settings.attemptTimeoutMs - now;
    if (leftMs >= 1) attempt.cancelTimeout = clock.after(leftMs, () => this.#timeOut(attempt));
    else this.#fail(attempt, new Error(`The request did not finish within ${settings.attemptTimeoutMs} ms`));
  }

  #receive(attempt: Attempt, start: number, chunk: Uint8Array): void {
    if (!this.#attempts.has(attempt)) return;
    const { clock, instruments } = this.route.context;
    const now = clock.now();
    notePause(attempt, now);
    attempt.lastByteAt = now;
    const isFirst = attempt.firstByteAt === null;
    if (isFirst) {
      const elapsedMs = attempt.lastByteAt - attempt.startedAt;
      attempt.firstByteAt = attempt.lastByteAt;
      instruments.firstByte.record(elapsedMs / 1000, { path: this.extent.path });
      if (this.#isFairSample(attempt)) this.route.policy.model.observeFirstByte(elapsedMs);
    }
    this.extent.fill(start + attempt.receivedBytes, chunk);
    attempt.receivedBytes += chunk.length;
    // Without waiting for the promise: a caller that lets go at the last byte must not cancel the winner.
    if (this.extent.complete) this.#succeed(attempt);
    // A stalled body can be due sooner than the first byte was. Later bytes only put that time off.
    else if (isFirst) this.#checkHedge();
  }

  /** Of hedges, and of primaries that race one from the start, only the quick live long enough to be seen. */
  #isFairSample({ role }: Attempt): boolean {
    return role === 'primary' && this.#hedge?.trigger !== 'new_object';
  }

  #succeed(attempt: Attempt): void {
    if (!this.#attempts.has(attempt)) return;
    if (!this.extent.complete) {
      this.#fail(attempt, new Error('The body ended early'));
      return;
    }
    const { context, policy } = this.route;
    const { path, range } = this.extent;
    policy.model.observeBody(
      attempt.receivedBytes,
      attempt.lastByteAt - (attempt.firstByteAt ?? 0) - attempt.pausedMs,
    );
    context.instruments.readDuration.record((attempt.lastByteAt - this.#startedAt) / 1000, { path });
    context.instruments.readSize.record(range.end - range.start, { path });
    this.#retire(attempt, 'won');
    this.#end(null);
  }

  #fail(attempt: Attempt, cause: unknown): void {
    if (!this.#attempts.has(attempt)) return;
    const { context, policy } = this.route;
    const error = cause instanceof StoreError ? cause : new StoreError('transient', reasonOf(cause));
    context.instruments.requestErrors.add(1, { path: this.extent.path, kind: error.kind });
    if (error.kind === 'throttled') policy.noteThrottled();
    if (attempt.role !== 'hedge') this.#primaryError = error;
    this.#retire(attempt, 'failed');
    if (this.#attempts.size > 0) return;

    const reported = this.#primaryError ?? error;
    const retriable = reported.kind === 'transient' || reported.kind === 'throttled';
    const delayMs = retriable ? policy.retryDelayMs(reported.kind, this.#retries++) : null;
    this.#cancelTimer?.();
    if (delayMs === null) this.#end(reported);
    else this.#cancelTimer = context.clock.after(delayMs, () => this.#send('retry'));
  }

  #retire(attempt: Attempt, outcome: Outcome): void {
    const { context, lane, policy } = this.route;
    const { role } = attempt;
    this.#attempts.delete(attempt);
    attempt.cancelTimeout();
    attempt.trace?.end({ 'hedgerow.outcome': outcome, 'hedgerow.hedge.trigger': this.#hedge?.trigger });
    context.instruments.downloadedBytes.add(attempt.receivedBytes, { path: this.extent.path, role });
    if (this.#isFairSample(attempt) && attempt.firstByteAt === null && this.#hedge) {
      policy.model.observeFirstByte(context.clock.now() - attempt.startedAt);
    }
    if (role === 'hedge' && this.#hedge) {
      lane.hedging--;
      this.#hedge.outcome = outcome;
    }
    if (outcome !== 'won') attempt.controller.abort(NOT_NEEDED);
  }

  #end(error: StoreError | null): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#cancelDeadline();
    this.#cancelTimer?.();
    for (const attempt of this.#attempts) this.#retire(attempt, error ? 'failed' : 'lost');
    if (this.#hedge) {
      const { trigger, outcome } = this.#hedge;
      this.route.context.instruments.hedges.add(1, { path: this.extent.path, trigger, outcome });
    }
    this.onEnd(error);
  }
}
