import type { PartitionLog } from '@hedgerow/control-plane';
import { ErrorCode } from '@hedgerow/protocol';
import type { Grant } from './broker-port.js';
import type { Compared } from './broker-ranges.js';
import type { KnownLog } from './known-log.js';
import { ListedRows } from './listed-rows.js';
import { type BrokerRange, type ForwardReason, type Location, locate } from './locate.js';
import { locating, type PartitionStream, type StreamState } from './partition-stream.js';
import { isShort, listRows, type RowWant, rowCap } from './row-lister.js';
import type { SessionGrants } from './session-grants.js';
import type { RunningFetch, SessionParts } from './session-parts.js';

type Locating = Extract<StreamState, { is: 'locating' }>;
type ComparedStream = Compared & Readonly<{ stream: PartitionStream }>;

/** How late a fetch may learn that a log's start has moved, or that a name stands for a new topic. */
const MAX_FACT_AGE_MS = 100;
/** A forwarded partition loses nothing by an old answer, and a consumer's lag little. */
const MAX_HINT_AGE_MS = 1000;
/** The first query learns the size of the rows, and the second can then ask for enough. */
const ROW_QUERIES = 2;
/** Rows are listed for this many fetches from the start, so that read-ahead can begin with the first. */
const FIRST_LISTED_FETCHES = 8;

const PASSING_REASONS: ReadonlySet<ForwardReason> = new Set([
  'not_indexed',
  'beyond_end',
  'index_behind',
  'index',
]);

/** Gathers what `locate` needs for each locating stream, and moves the stream to where it says. */
export class Locator {
  readonly #refreshing = new Set<KnownLog>();
  #comparing = false;
  #reviewAt = 0;
  #maxRows = 0;
  #staleLogs: KnownLog[] = [];
  #rowWants: RowWant[] = [];
  #toCompare: ComparedStream[] = [];
  /** When `advance` should run again, if nothing happens first. */
  wakeAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly parts: SessionParts,
    private readonly grants: SessionGrants | null,
  ) {}

  /** Places the streams whose facts are at hand, and asks for what the others lack, one request of each kind. */
  advance(fetch: RunningFetch, now: number): void {
    const { streams, context, gateway } = this.parts;
    this.wakeAt = Number.POSITIVE_INFINITY;
    for (const stream of streams.in.waiting) {
      if (stream.state.is !== 'waiting') continue;
      if (now >= stream.state.until) streams.move(stream, locating());
      else this.wakeAt = Math.min(this.wakeAt, stream.state.until);
    }
    this.#maxRows = rowCap(context, streams.in.locating.size + streams.in.reading.size);
    for (const stream of streams.in.locating) {
      const next = this.#place(stream, stream.state as Locating, fetch, now);
      if (next) streams.move(stream, next);
    }
    if (
      this.grants &&
      !gateway.index.mayHoldArchives &&
      streams.in.idle.size + streams.in.forwarded.size > 0
    ) {
      if (now >= this.#reviewAt) this.#review(now);
      this.wakeAt = Math.min(this.wakeAt, this.#reviewAt);
    }
    if (this.#staleLogs.length > 0) this.#askForLogs(fetch);
    if (this.#rowWants.length > 0) this.#askForRows(fetch);
    this.grants?.ask();
    this.#askBroker(fetch);
  }

  /** `null` while a fact is missing. */
  #place(stream: PartitionStream, state: Locating, fetch: RunningFetch, now: number): StreamState | null {
    const { gateway, broker } = this.parts;
    const { topic, offset } = stream;
    // A commit that is announced during a fetch is news to it, however long the crowd before it has taken.
    state.since ??= state.newRows ? fetch.startedAt : now;
    const recently = state.since - MAX_FACT_AGE_MS;
    const byName = broker?.by === 'name';
    // A refusal is not kept either: the topic may have been created since.
    const mustBeRecent = (byName && stream.restarted) || topic.grant?.errorCode;
    const grant = this.grants?.live(topic, mustBeRecent ? recently : undefined) ?? null;

    const topicId = byName ? this.#idOf(stream, grant) : topic.key;
    if (topicId === undefined) return this.#wantGrant(stream);
    if (topicId === null)
      return grant?.errorCode ? refused(grant.errorCode) : forwarded(stream, 'not_indexed');
    if (stream.followedId !== null && stream.followedId !== topicId && offset > 0n) {
      // Its offset belongs to a topic that is gone. kafkajs acts on only one error of a response.
      return grant ? refused(ErrorCode.OFFSET_OUT_OF_RANGE, true) : this.#wantGrant(stream);
    }

    const known = this.#logOf(stream, topicId);
    if (gateway.up && known.log === undefined) return this.#wantLog(known);
    const location = this.#locate(stream, known, grant, now);
    const { log } = known;
    if (location.at === 'broker') {
      const { reason } = location;
      // The client has seen further than we have, from the broker or from another reader.
      const isOvertaken = reason === 'beyond_end' && !log?.archived;
      if (isOvertaken && known.askedAt < state.since) return this.#wantLog(known);
      if (gateway.up && known.askedAt < state.since - MAX_HINT_AGE_MS) {
        this.#wantLog(known);
        if (!broker || !gateway.index.mayHoldArchives) return null;
      }
      // Inkless holds an empty fetch for 100 ms, so an empty log is better served here, if the broker calls it empty.
      const mayBeEmpty = broker && reason === 'not_indexed' && log && offset === 0n;
      const restsOnBroker = mayBeEmpty || reason === 'diverged';
      if (restsOnBroker && !this.#isCompared(stream, known, grant, state.since)) return null;
      return forwarded(stream, reason);
    }
    if (location.at !== 'store') return null;

    const isAtEnd = offset === location.log.highWatermark;
    const rows = isAtEnd ? null : this.#listed(stream, known, location.log, state, fetch);
    const isFresh = known.askedAt >= recently;
    if (!isFresh && !stream.rows?.listing) this.#wantLog(known);
    if (this.grants && !grant) return this.#wantGrant(stream);
    if (broker && location.log.archived && !this.#isCompared(stream, known, grant, state.since)) return null;
    if (!isFresh || (!isAtEnd && !rows)) return null;
    const isBehind = !isAtEnd && !state.newRows;
    if (isBehind && now - known.askedAt > MAX_FACT_AGE_MS / 2) this.#wantLog(known); // So the next fetch need not wait.

    const first = rows?.track.at(0);
    if (rows && !(first && first.baseOffset < location.until)) {
      // The watermark is further on, yet the index has no rows to show for it.
      stream.failure = { cause: 'store', offset, until: now + MAX_HINT_AGE_MS, answered: !broker };
      return forwarded(stream, 'store');
    }
    stream.restarted = false;
    stream.followedId = topicId;
    if (rows) return { is: 'reading', rows, until: location.until };
    stream.dropRows();
    stream.refusal = null;
    stream.passedOver = false;
    return { is: 'idle', known };
  }

  #locate(stream: PartitionStream, known: KnownLog, grant: Grant | null, now: number): Location {
    const { gateway, ranges } = this.parts;
    const range: BrokerRange = stream.compared?.leads === false ? { elsewhere: true } : ranges.of(known);
    return locate({
      offset: stream.offset,
      mayRead: grant?.mayRead ?? true, // Until it is known, which it must be before anything is served.
      log: gateway.up ? known.log : undefined,
      inkless: !gateway.index.mayHoldArchives,
      expected: false,
      unreadable: stream.unreadable(now),
      broker: range,
    });
  }

  /** `undefined` if the broker must be asked; `null` if it has no id to give. */
  #idOf({ topic }: PartitionStream, grant: Grant | null): string | null | undefined {
    if (grant) return grant.topicId;
    const { grant: lapsed, doubtedAt } = topic;
    if (!lapsed)
      return doubtedAt > Number.NEGATIVE_INFINITY
        ? undefined
        : this.parts.broker?.port.lastKnownId(topic.key);
    return lapsed.errorCode || lapsed.askedAt < doubtedAt ? undefined : lapsed.topicId;
  }

  #logOf(stream: PartitionStream, topicId: string): KnownLog {
    if (stream.known?.id.topicId === topicId) return stream.known;
    stream.dropRows();
    stream.head = stream.failure = stream.compared = stream.brokerBounds = null;
    stream.known = this.parts.gateway.known({ topicId, partition: stream.position.partition });
    return stream.known;
  }

  /** The stream's rows, once there are enough for this fetch. */
  #listed(
    stream: PartitionStream,
    known: KnownLog,
    log: PartitionLog,
    state: Locating,
    fetch: RunningFetch,
  ): ListedRows | null {
    const { context, consumer } = this.parts;
    const isFirst = stream.rows === null;
    stream.rows ??= new ListedRows(known, consumer.openTrack(), stream.offset, context);
    const { rows } = stream;
    rows.revise(log.revision);
    if (isFirst && state.newRows?.found.log?.revision === log.revision) {
      rows.accept(state.newRows.offset, state.newRows.found);
      if (rows.track.length > 0) return rows;
    }
    const bytes = Math.min(stream.position.partitionMaxBytes, fetch.maxBytes);
    const isEmpty = rows.track.length === 0;
    if (!isShort(rows, bytes, this.#maxRows)) return rows;
    if (rows.listing) return null;
    if (state.rowQueries++ >= ROW_QUERIES && !isEmpty) return rows;
    const readsAhead = context.settings.readAheadMaxBytes > 0 && context.settings.coordinateTtlMs > 0;
    this.#rowWants.push({
      rows,
      bytes: readsAhead ? Math.max(bytes, this.#aheadBytes(bytes, fetch)) : bytes,
    });
    rows.listing = true;
    return null;
  }

  /** What one stream is likely to take in the next fetches, given that all share each fetch's limit. */
  #aheadBytes(bytes: number, { askedBytes }: RunningFetch): number {
    const { locating, reading } = this.parts.streams.in;
    return FIRST_LISTED_FETCHES * Math.min(bytes, askedBytes / (locating.size + reading.size));
  }

  /** Whether the end of the broker's log is known well enough. If not, or not for long, the broker is asked. */
  #isCompared(stream: PartitionStream, known: KnownLog, grant: Grant | null, since: number): boolean {
    const { ranges } = this.parts;
    const ownAt = stream.compared?.at ?? Number.NEGATIVE_INFINITY;
    const isKnown = Math.max(ranges.askedAt(known), ownAt) >= since - MAX_HINT_AGE_MS;
    if (!grant) this.#wantGrant(stream);
    else if (!isKnown || (ranges.isDue(known) && ownAt < since - MAX_FACT_AGE_MS))
      this.#compare(stream, known, grant);
    return isKnown;
  }

  /**
   * Beside Inkless, a quiet stream can come to belong to the other side. At the end of a frozen replica's log it would
   * wait for ever, so the broker is asked now and then.
   */
  #review(now: number): void {
    const { streams, ranges, wake } = this.parts;
    this.#reviewAt = now + MAX_HINT_AGE_MS;
    const returning = [...streams.in.forwarded].filter(
      ({ state, known }) =>
        state.is === 'forwarded' && PASSING_REASONS.has(state.reason) && known && known.log !== null,
    );
    streams.relocate(returning);
    if (returning.length > 0) wake();
    for (const stream of streams.in.idle) {
      const { known, topic } = stream;
      if (!known || !topic.grant) continue;
      if (this.#locate(stream, known, topic.grant, now).at !== 'store') {
        streams.move(stream, locating());
        wake();
      } else if (ranges.isDue(known)) this.#compare(stream, known, topic.grant);
    }
  }

  #wantGrant({ topic }: PartitionStream): null {
    this.grants?.want(topic);
    return null;
  }

  #wantLog(known: KnownLog): null {
    if (!this.#refreshing.has(known)) this.#staleLogs.push(known);
    this.#refreshing.add(known);
    return null;
  }

  #compare(stream: PartitionStream, known: KnownLog, { name }: Grant): void {
    if (!this.#comparing) this.#toCompare.push({ stream, known, name, partition: known.id.partition });
  }

  #askForLogs({ trace }: RunningFetch): void {
    const logs = this.#staleLogs;
    this.#staleLogs = [];
    const lookup = trace?.child('index.lookup', { 'hedgerow.partitions': logs.length });
    const end = (): void => {
      for (const known of logs) this.#refreshing.delete(known);
      lookup?.end();
      this.parts.wake();
    };
    this.parts.gateway.refresh(logs).then(end, end); // The gateway has logged a failure, and is now down.
  }

  #askForRows({ trace }: RunningFetch): void {
    const wants = this.#rowWants;
    this.#rowWants = [];
    const lookup = trace?.child('index.lookup', { 'hedgerow.partitions': wants.length });
    const listed = listRows(this.parts.gateway, wants, this.#maxRows);
    this.parts.inBackground(lookup ? listed.then(() => lookup.end()) : listed);
  }

  #askBroker(fetch: RunningFetch): void {
    const { broker, ranges, context, inBackground } = this.parts;
    const partitions = this.#toCompare;
    if (!broker || partitions.length === 0) return;
    this.#toCompare = [];
    this.#comparing = true;
    const at = context.clock.now();
    const noteAnswers = (unanswered: readonly ComparedStream[]): void => {
      this.#comparing = false;
      this.#reviewAt = 0;
      for (const { stream } of partitions) stream.compared = { at, leads: true };
      // A client with a rack may be at a follower on purpose (KIP-392). Any other must hear that the leader has moved.
      if (!fetch.broker?.rackId) for (const { stream } of unanswered) stream.compared = { at, leads: false };
    };
    inBackground(ranges.refresh(broker.port, partitions).then(noteAnswers));
  }
}

function forwarded(stream: PartitionStream, reason: ForwardReason): StreamState {
  stream.dropRows();
  stream.head = null;
  return { is: 'forwarded', reason, from: stream.offset, isAnswered: false };
}

function refused(errorCode: number, alone = false): StreamState {
  return { is: 'refused', errorCode, alone };
}
