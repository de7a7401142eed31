import type { BatchRow } from '@hedgerow/control-plane';
import { interleave, type Lease } from '@hedgerow/fetch-planner';
import { reasonOf } from '@hedgerow/runtime';
import { StoreError } from '@hedgerow/storage';
import type { Answer } from './answer.js';
import { assemble, hasRecordFrom } from './assemble.js';
import { boundsOf } from './bounds.js';
import { type Candidate, chooseRows, type Share } from './choose-rows.js';
import { nextGapStart, type ReadFailure } from './locate.js';
import { locating, type PartitionStream } from './partition-stream.js';
import { readAhead, verifyAhead } from './read-ahead.js';
import type { RunningFetch, SessionParts } from './session-parts.js';
import { verifyRow } from './verify-row.js';

/** The reads of one fetch, for the reading streams as they were at `changes`. */
type Reads = Readonly<{ shares: readonly Share[]; lease: Lease; changes: number; startedAt: number }>;

const SHORTEST_FAILURE_PAUSE_MS = 500;

/** Turns the reading streams' rows into verified batches. */
export class StoreSource {
  #reads: Reads | null = null;
  #memoryWait: AbortController | null = null;
  #releaseHeads: (() => void) | null = null;
  /** The streams whose read was let go before it was delivered. This fetch waits for theirs. */
  readonly #overdue = new Set<PartitionStream>();
  /** Verified bytes that this fetch could send now. */
  readyBytes = 0;
  /** Whether the index has enough for the fetch's minimum, within its limits or beyond them. */
  hasBacklog = false;
  /** Whether a read has failed during this fetch. */
  hasFailed = false;

  constructor(private readonly parts: SessionParts) {}

  get isPending(): boolean {
    if (this.parts.streams.in.reading.size === 0) return false;
    return this.#memoryWait !== null || this.#reads?.lease.settled === false;
  }

  get hasOverdue(): boolean {
    return this.#overdue.size > 0 && this.isPending;
  }

  get holdsReads(): boolean {
    return this.#memoryWait !== null || this.#releaseHeads !== null;
  }

  /** The turn of the stream that has waited longest among those with records ready. */
  get firstTurn(): number {
    return this.#reads?.shares.find(({ ready }) => ready > 0)?.stream.turn ?? Number.POSITIVE_INFINITY;
  }

  /** Starts the reads that are missing and verifies what has arrived. A stream that meets a fault is located again. */
  advance(fetch: RunningFetch, now: number): void {
    const { streams } = this.parts;
    if (streams.in.reading.size === 0) this.#dropReads();
    else if (this.#reads?.changes !== streams.readingChanges && !this.#memoryWait) this.#start(fetch, now);
    const reads = this.#reads;
    if (reads) for (const share of reads.shares) if (!share.ended) this.#verify(share, reads, now);
  }

  /** Adds what is ready to the answer, longest unserved first, until it holds `maxBytes` from the store. */
  deliver(answer: Answer, fetch: RunningFetch, maxBytes: number): void {
    const { context, ranges } = this.parts;
    const { clock, instruments, settings } = context;
    const reads = this.#reads;
    if (!reads || this.readyBytes === 0) return;
    const startedAt = clock.now();
    let mayExceed = answer.bytes === 0;
    let rowCount = 0;
    for (const share of reads.shares) {
      const { stream } = share;
      rowCount += share.rows.length;
      if (share.ready === 0) continue;
      const limit = Math.min(stream.position.partitionMaxBytes, maxBytes - answer.servedBytes);
      const { records, bytes, hasRecords, aborted } = assemble(share, reads.lease, limit, mayExceed);
      if (bytes === 0) continue;
      if (hasRecords) mayExceed = false;
      if (share.ready < share.rows.length) instruments.partialPartitions.add(1);
      answer.servedBytes += bytes;
      answer.deliveries.set(stream, {
        ...boundsOf(stream, ranges),
        records,
        abortedTransactions: fetch.broker?.isolationLevel === 0 ? null : aborted,
        servedBytes: bytes,
      });
      stream.servedFrom = stream.offset;
      stream.turn = fetch.number;
      stream.head = stream.refusal = null;
      stream.retried = stream.passedOver = false;
      if (settings.coordinateTtlMs === 0) share.listed.forget();
    }
    answer.hold(() => reads.lease.release());
    this.#reads = null;
    const behind = reads.shares.filter(({ listed, ready }) => listed.track.arrivedAt(ready));
    if (behind.length > 0) this.parts.inBackground(verifyAhead(this.parts, behind));
    instruments.assemblyDuration.record((clock.now() - startedAt) / 1000);
    instruments.rowsPerPartition.record(rowCount / reads.shares.length);
  }

  /** Ends a fetch. Each stream keeps the read of its first row, if that was not delivered. */
  pause(): void {
    this.#keepHeads();
    this.#dropReads();
    this.#overdue.clear();
    this.hasFailed = false;
  }

  /** Gives up the reads that were kept. They go on as long as memory allows and their rows are listed. */
  letGo(): void {
    this.#memoryWait?.abort();
    this.#memoryWait = null;
    this.#releaseHeads?.();
    this.#releaseHeads = null;
  }

  #start(fetch: RunningFetch, now: number): void {
    const { streams, consumer, context, ranges, wake } = this.parts;
    const candidates = this.#candidates(now);
    const shares = chooseRows(candidates, Math.min(fetch.maxBytes, fetch.servedMaxBytes), context.settings);
    const spans = interleave(shares.map(({ rows }) => rows));
    const lease = spans.length > 0 ? consumer.tryRead(spans, fetch.trace) : null;
    this.#dropReads();
    if (!lease) {
      if (spans.length > 0) this.#waitForMemory(shares, spans);
      return;
    }
    lease.onProgress = wake;
    this.#reads = { shares, lease, changes: streams.readingChanges, startedAt: now };
    this.#noteHeads(shares, lease);
    let listedBytes = 0;
    for (const { listed } of candidates) {
      const { known } = listed;
      const goesOnAtBroker =
        known.log && ranges.watermarks(known, known.log).highWatermark > known.log.highWatermark;
      listedBytes += listed.hasUnlisted || goesOnAtBroker ? fetch.minBytes : listed.remainingBytes;
    }
    this.hasBacklog = listedBytes >= fetch.minBytes;
    readAhead(this.parts, fetch, candidates, shares);
  }

  /** The reading streams, longest unserved first, less those whose kept read has failed meanwhile. */
  #candidates(now: number): Candidate[] {
    const candidates: Candidate[] = [];
    for (const stream of this.parts.streams.in.reading) {
      const { state, head } = stream;
      if (state.is !== 'reading') continue;
      // Rows may have been listed since it was located, and with them a gap.
      const { log } = state.rows.known;
      if (log) state.rows.revise(log.revision);
      const gapStart = log ? nextGapStart(log, stream.offset) : state.until;
      const until = gapStart < state.until ? gapStart : state.until;
      const first = state.rows.track.at(0);
      if (!first || first.baseOffset >= until) {
        this.#relocate(stream);
      } else if (head?.error && head.objectKey === first.objectKey && !head.has(first)) {
        this.#meet(stream, first, head.error, now, 0);
      } else {
        if (head?.freed) this.#overdue.add(stream);
        candidates.push({ stream, listed: state.rows, until });
      }
    }
    return candidates.sort((a, b) => a.stream.turn - b.stream.turn);
  }

  /** The wait outlives the fetch, so that a consumer in a hurry keeps its place in the queue. It holds nothing. */
  #waitForMemory(shares: readonly Share[], spans: readonly BatchRow[]): void {
    const { consumer, context, inBackground } = this.parts;
    this.letGo();
    const waiting = new AbortController();
    this.#memoryWait = waiting;
    const [{ stream, rows }] = shares as [Share];
    const { offset } = stream;
    const wait = async (): Promise<void> => {
      try {
        const lease = await consumer.read(spans, waiting.signal);
        if (!waiting.signal.aborted) {
          this.#noteHeads(
            shares.filter(({ stream, rows }) => stream.rows?.track.at(0) === rows[0]),
            lease,
          );
          this.#keepHeads();
        }
        lease.release();
      } catch (error) {
        // It is larger than the whole budget.
        if (!waiting.signal.aborted && stream.offset === offset) {
          this.#fail(stream, 'store', rows[0] as BatchRow, reasonOf(error), context.clock.now(), 0);
        }
      }
      if (this.#memoryWait === waiting) this.#memoryWait = null;
    };
    inBackground(wait());
  }

  #noteHeads(shares: readonly Share[], lease: Lease): void {
    for (const { stream, rows } of shares) stream.head = lease.holding(rows[0] as BatchRow) ?? stream.head;
  }

  #keepHeads(): void {
    const { streams, consumer } = this.parts;
    const heads = [...streams.in.reading, ...streams.in.locating].flatMap(({ head }) =>
      head && !head.freed ? [head] : [],
    );
    const release = this.#releaseHeads;
    this.#releaseHeads = heads.length > 0 ? consumer.keep(heads) : null;
    release?.();
  }

  #dropReads(): void {
    this.#reads?.lease.release();
    this.#reads = null;
    this.readyBytes = 0;
    this.hasBacklog = false;
  }

  #verify(share: Share, { lease, startedAt }: Reads, now: number): void {
    const { stream, listed, rows } = share;
    for (let row = rows[share.ready]; row; row = rows[share.ready]) {
      if (lease.awaits(row)) return;
      const held = lease.holding(row);
      const problem = held?.has(row) ? verifyRow(row, held, listed.known.log) : held?.error;
      if (typeof problem === 'string') {
        lease.discard(row);
        this.parts.context.instruments.damagedRows.add(1);
      }
      if (!held || problem) {
        if (problem && share.ready === 0) this.#meet(stream, row, problem, now, now - startedAt);
        break;
      }
      if (
        share.ready === 0 &&
        (listed.track.length > 1 || listed.hasUnlisted) &&
        !hasRecordFrom(row, held, stream.offset)
      ) {
        listed.skip(1); // kafkajs would never get past a response of empty batches.
        this.#relocate(stream);
        break;
      }
      this.readyBytes += row.byteSize - (share.ready++ === 0 ? listed.passedBytes : 0);
      this.#overdue.delete(stream);
    }
    share.ended = true;
  }

  /** A stream's first row has failed to arrive, or is damaged, which a string describes. */
  #meet(stream: PartitionStream, row: BatchRow, problem: Error | string, now: number, tookMs: number): void {
    const isDamaged = typeof problem === 'string';
    const isMissing = problem instanceof StoreError && problem.kind === 'missing';
    if (stream.retried || !(isDamaged || isMissing)) {
      this.#fail(stream, isDamaged ? 'corrupt' : 'store', row, reasonOf(problem), now, tookMs);
      return;
    }
    stream.retried = true;
    if (isMissing) {
      // Retention or a merge may have removed the object since its row was listed.
      stream.rows?.forget();
      stream.known?.expire();
    }
    this.#relocate(stream);
  }

  /** The broker gets the partition for as long as the failure took, so that a dead store costs few reads. */
  #fail(
    stream: PartitionStream,
    cause: ReadFailure,
    row: BatchRow,
    reason: string,
    now: number,
    tookMs: number,
  ): void {
    const { context, broker } = this.parts;
    const { offset, known } = stream;
    context.reportFailure({ ...known?.id, offset: String(offset), cause, reason, objectKey: row.objectKey });
    stream.failure = {
      cause,
      offset,
      until: now + Math.max(SHORTEST_FAILURE_PAUSE_MS, tookMs),
      answered: !broker,
    };
    stream.retried = false;
    this.hasFailed = stream.passedOver = true;
    this.#relocate(stream);
  }

  #relocate(stream: PartitionStream): void {
    stream.head = null;
    stream.passedOver ||= this.#overdue.delete(stream);
    this.parts.streams.move(stream, locating());
    this.parts.wake();
  }
}
