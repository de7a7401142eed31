import type { Consumer, Lease } from '@hedgerow/fetch-planner';
import { reasonOf } from '@hedgerow/runtime';
import { type Assembled, assemble } from './assemble.js';
import { chooseRows, cursorsBehind, type Share } from './choose-rows.js';
import type { ReaderContext } from './context.js';
import type { Cursor } from './cursor.js';
import type { FetchRequest, FetchResult, Forwarded, Route, Served } from './fetch-types.js';
import type { LogWatcher } from './log-watcher.js';
import { readShares } from './read-shares.js';
import type { RowLister } from './row-lister.js';

export type FetchParts = Readonly<{
  context: ReaderContext;
  lister: RowLister;
  watcher: LogWatcher;
  consumer: Consumer;
}>;

/** Past this a fetch answers, empty if need be. Clients give a request 30 s. */
const READ_PATIENCE_MS = 15_000;
const STARTING_HORIZON_FETCHES = 4;

export function routeOf(cursor: Cursor, indexUp: boolean): Route {
  const log = cursor.known.log ?? null;
  const reason = indexUp ? cursor.forwardReason : 'index';
  return log && !reason ? { served: true, log } : { served: false, reason: reason ?? 'not_indexed', log };
}

/** One fetch: find the batches, wait for more if need be, read, assemble. */
export class FetchRun {
  readonly #stop: AbortSignal;
  readonly #startedAt: number;
  readonly #hurryAt: number;
  readonly #assembled = new Map<Cursor, Assembled>();
  #lease: Lease | null = null;
  #indexUp = true;
  #waitedMs = 0;
  /** How far past the limits to look, when all within them turned out to be empty batches. */
  #extraBytes = 0;

  constructor(
    private readonly parts: FetchParts,
    private readonly request: FetchRequest,
    private readonly cursors: readonly Cursor[],
    private readonly turn: number,
  ) {
    this.#stop = request.stop ?? new AbortController().signal;
    this.#startedAt = parts.context.clock.now();
    this.#hurryAt = this.#startedAt + (request.withinMs ?? Number.POSITIVE_INFINITY);
  }

  async run(): Promise<FetchResult> {
    const { clock } = this.parts.context;
    try {
      await this.#awaitRows();
      const giveUpAt = Math.max(clock.now() + 1000, this.#startedAt + READ_PATIENCE_MS);
      const answerAt = Math.min(giveUpAt, this.#hurryAt);
      while (this.#indexUp && (await this.#read(answerAt, giveUpAt)) === 'again' && clock.now() < answerAt) {
        this.#discardAttempt();
        await this.#list();
      }
      return this.#result();
    } catch (error) {
      this.#discardAttempt();
      throw error;
    }
  }

  async #list(): Promise<void> {
    const { maxBytes, trace } = this.request;
    const bytesFor = (cursor: Cursor): number => Math.min(cursor.maxBytes, maxBytes) + this.#extraBytes;
    this.#indexUp = await this.parts.lister.list(this.cursors, bytesFor, trace);
  }

  async #awaitRows(): Promise<void> {
    const { context, watcher } = this.parts;
    const { clock, settings } = context;
    // At least one poll, so that a client that never waits neither spins nor misses a commit.
    const waitMs = Math.max(this.request.maxWaitMs, 2 * settings.pollIntervalMs);
    const deadline = Math.min(this.#startedAt + waitMs, this.#hurryAt);
    for (await this.#list(); this.#shouldWait(); await this.#list()) {
      const now = clock.now();
      if (now >= deadline) return;
      if (this.cursors.some((cursor) => cursor.hasUnlisted)) continue; // A log moved while we were asking.
      const logs = this.cursors.map(({ known }) => known);
      await watcher.change(logs, Math.ceil(deadline - now), this.#stop);
      this.#waitedMs += clock.now() - now;
    }
  }

  #shouldWait(): boolean {
    let bytes = 0;
    for (const cursor of this.cursors) {
      if (cursor.forwardReason || (cursor.hasUnlisted && cursor.track.length > 0)) return false;
      bytes += cursor.remainingBytes;
    }
    return this.#indexUp && !this.#stop.aborted && bytes < this.request.minBytes;
  }

  async #read(answerAt: number, giveUpAt: number): Promise<'done' | 'again'> {
    const { context, consumer } = this.parts;
    const { clock, settings, instruments } = context;
    const { maxBytes, minBytes, trace } = this.request;
    const served = this.cursors.filter((cursor) => cursor.forwardReason === null);
    const shares = chooseRows(served, maxBytes, settings, this.#extraBytes);
    const [first] = shares;
    if (!first) return 'done';

    const onStarted = (): void => this.#readAhead(served, shares);
    try {
      this.#lease = await readShares(
        consumer,
        { shares, minBytes, answerAt, giveUpAt, stop: this.#stop, onStarted, trace },
        context,
      );
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      first.cursor.fail('store', clock.now(), this.#workedMs(), { reason: reasonOf(error) }); // Larger than the whole budget.
    }
    if (!this.#lease) return 'done';

    const assemblyStartedAt = clock.now();
    const results = assemble(shares, this.#lease, maxBytes);
    instruments.assemblyDuration.record((clock.now() - assemblyStartedAt) / 1000);
    instruments.rowsPerPartition.record(
      shares.reduce((sum, { rows }) => sum + rows.length, 0) / shares.length,
    );
    const worthAnotherTry = shares.map((share, index) => this.#note(share, results[index] as Assembled));
    const hasRecords = results.some((result) => result.hasRecords);
    return !hasRecords && worthAnotherTry.includes(true) && !this.#stop.aborted ? 'again' : 'done';
  }

  #readAhead(served: readonly Cursor[], shares: readonly Share[]): void {
    const { context, consumer, lister } = this.parts;
    const { readAheadMaxBytes, coordinateTtlMs } = context.settings;
    const behind = cursorsBehind(served, shares);
    const tracks = behind.map(({ track }) => track);
    const maxBytes = coordinateTtlMs > 0 ? readAheadMaxBytes : 0;
    const horizonBytes = consumer.readAhead(tracks, maxBytes);
    if (horizonBytes > 0) lister.listAhead(behind, horizonBytes);
    if (maxBytes === 0) return;
    // Rows only, no bytes: members of a group that start together can then share their second reads.
    const starting = served.filter((cursor) => cursor.servedTurn === 0 && !cursor.sequential);
    lister.listAhead(
      starting,
      STARTING_HORIZON_FETCHES * Math.min(this.request.maxBytes / served.length, starting[0]?.maxBytes ?? 0),
    );
  }

  /** Records what a partition got, and says whether reading it again now could get it further. */
  #note({ cursor, rows }: Share, result: Assembled): boolean {
    const { clock, instruments } = this.parts.context;
    const { obstacle, hasRecords, bytes } = result;
    this.#assembled.set(cursor, result);
    if (obstacle?.kind === 'damaged') instruments.damagedRows.add(1);
    if (hasRecords) {
      cursor.servedTurn = this.turn;
      cursor.servedHere = true;
      cursor.setbacks.clear();
      if (obstacle) instruments.partialPartitions.add(1);
      return false;
    }
    if (obstacle) return cursor.meet(obstacle, clock.now(), this.#workedMs());
    if (bytes === 0 || (rows.length === cursor.track.length && !cursor.hasUnlisted)) return false;
    this.#extraBytes += bytes;
    return true;
  }

  #workedMs(): number {
    return this.parts.context.clock.now() - this.#startedAt - this.#waitedMs;
  }

  #discardAttempt(): void {
    this.#lease?.release();
    this.#lease = null;
    this.#assembled.clear();
  }

  #result(): FetchResult {
    const { instruments } = this.parts.context;
    let bytes = 0;
    let failed = false;
    const partitions = this.cursors.map((cursor): Served | Forwarded => {
      const route = routeOf(cursor, this.#indexUp);
      if (!route.served) {
        failed ||= route.reason === 'index' || route.reason === 'store' || route.reason === 'corrupt';
        return route;
      }
      const assembled = this.#assembled.get(cursor);
      bytes += assembled?.bytes ?? 0;
      return {
        served: true,
        log: route.log,
        records: assembled?.records ?? [],
        aborted: assembled?.aborted ?? [],
      };
    });
    const outcome = failed ? 'failed' : bytes > 0 ? 'records' : 'empty';
    instruments.fetchDuration.record(this.#workedMs() / 1000, { outcome });
    instruments.partitionsPerFetch.record(partitions.length);
    instruments.responseSize.record(bytes);
    const lease = this.#lease;
    return { partitions, bytes, release: () => lease?.release() };
  }
}
