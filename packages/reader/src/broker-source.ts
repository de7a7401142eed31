import {
  ErrorCode,
  encodeBatch,
  type Fetch,
  type Reply,
  type ReserveReply,
  type ResponseOf,
  totalBytes,
} from '@hedgerow/protocol';
import type { Answer } from './answer.js';
import { earliestOf } from './bounds.js';
import { BrokerSession, type Sent } from './broker-session.js';
import type { ReaderContext } from './context.js';
import { keepWaiting } from './judge.js';
import { locating, type PartitionStream, type StreamState } from './partition-stream.js';
import type { BrokerSide, BrokerTerms, RunningFetch, SessionParts } from './session-parts.js';

type Response = ResponseOf<typeof Fetch>;
type PartitionResponse = Response['responses'][number]['partitions'][number];

/** A partition's records, error or redirection. `bytes` leaves out a batch that only bridges a gap. */
type News = Readonly<{ sent: Sent; response: PartitionResponse; bytes: number }>;

type Ask = {
  readonly fetchNumber: number;
  readonly terms: BrokerTerms;
  readonly sentAt: number;
  readonly dueAt: number;
  /** It is for a stream that has been passed over, so the fetch waits for the reply. */
  readonly isOwed: boolean;
  needsMemory: boolean;
};

type State =
  | Readonly<{ is: 'free'; last: Ask | null }>
  | Readonly<{ is: 'asking'; ask: Ask }>
  | {
      readonly is: 'holding';
      readonly ask: Ask;
      readonly reply: Reply<Response>;
      readonly wasEarly: boolean;
      news: News[];
    };

/** `freeBy` is when the connection is next needed for something else: now, if other streams are at work. */
type Need = Readonly<{ neededBytes: number; waitUntil: number; freeBy: number }>;

/** The least time between two requests that bring nothing, and the most that one is held back for other streams. */
const PAUSE_MS = 25;
/** A poll blocks the connection, so it is short while other streams may need that. */
const POLL_MS = { busy: 45, longest: 5000 };
/** Two timers that are set to the same moment, here and at the broker, end about this close together. */
export const SAME_MOMENT_MS = 5;

/** Answers that only say that the broker can't read the partition either. */
const UNHELPFUL: ReadonlySet<number> = new Set([
  ErrorCode.NONE,
  ErrorCode.UNKNOWN_SERVER_ERROR,
  ErrorCode.KAFKA_STORAGE_ERROR,
  ErrorCode.CORRUPT_MESSAGE,
]);

/** Keeps one fetch at the broker for the forwarded streams. It may outlive the client's, and then serves the next. */
export class BrokerSource {
  readonly #session: BrokerSession;
  #state: State = { is: 'free', last: null };
  /** When `advance` should run again, if nothing happens first. */
  wakeAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly parts: SessionParts,
    private readonly broker: BrokerSide,
  ) {
    this.#session = new BrokerSession(parts.streams);
  }

  /** The request that is at the broker. */
  get ask(): Readonly<Ask> | null {
    return this.#state.is === 'asking' ? this.#state.ask : null;
  }

  get holdsReply(): boolean {
    return this.#state.is === 'holding';
  }

  get readyBytes(): number {
    return this.#news.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** Whether the client must hear the reply now: the broker found it enough, or it has an error or a redirection. */
  get isUrgent(): boolean {
    const state = this.#state;
    if (state.is !== 'holding') return false;
    const { errorCode, throttleTimeMs } = state.reply.body;
    const isUrgent = ({ bytes, response }: News): boolean =>
      bytes > 0 ? state.wasEarly : response.records.length === 0;
    return errorCode !== ErrorCode.NONE || throttleTimeMs > 0 || state.news.some(isUrgent);
  }

  get firstTurn(): number {
    return this.#news.reduce(
      (first, { sent }) => Math.min(first, sent.stream.turn),
      Number.POSITIVE_INFINITY,
    );
  }

  get #news(): readonly News[] {
    return this.#state.is === 'holding' ? this.#state.news : [];
  }

  /** Asks the broker, if it is free. */
  advance(fetch: RunningFetch, now: number, need: Need): void {
    const { neededBytes, waitUntil, freeBy } = need;
    const { streams } = this.parts;
    this.wakeAt = Number.POSITIVE_INFINITY;
    if (this.#state.is === 'holding') this.#review(this.#state, fetch, now, need);
    if (this.#state.is !== 'free' || streams.in.forwarded.size === 0 || !fetch.broker) return;
    const { last } = this.#state;
    const hasAsked = last?.fetchNumber === fetch.number;
    if (hasAsked && waitUntil - now <= SAME_MOMENT_MS) return;
    // A stream that is still being located may turn out to be the broker's, and could not join a poll.
    const isUnsettled = streams.in.locating.size + streams.in.doubted.size > 0;
    const askAt = hasAsked ? last.sentAt + PAUSE_MS : isUnsettled ? fetch.startedAt + PAUSE_MS : now;
    if (now < askAt) {
      this.wakeAt = askAt;
      return;
    }
    const pollMs = Math.min(POLL_MS.longest, Math.max(POLL_MS.busy, freeBy - now));
    this.#ask(fetch, fetch.broker, now, Math.min(waitUntil - now, pollMs), neededBytes);
  }

  /** Moves the reply that is in hand into the answer. */
  deliver(answer: Answer, fetch: RunningFetch): void {
    const state = this.#state;
    if (state.is !== 'holding') return;
    this.#state = { is: 'free', last: state.ask };
    answer.hold(state.reply.release);
    answer.fromBroker = state.reply.body;
    for (const { sent, response, bytes } of state.news) {
      const { stream } = sent;
      const logStartOffset = earliestOf(stream, response.logStartOffset);
      answer.deliveries.set(
        stream,
        logStartOffset === response.logStartOffset ? response : { ...response, logStartOffset },
      );
      answer.forwardedBytes += bytes;
      stream.turn = fetch.number;
      stream.passedOver = false;
      this.parts.streams.move(stream, locating()); // The store may be able to answer the same offset next time.
    }
  }

  /** Drops the reply that is in hand. The broker will send its records again. */
  letGo(): void {
    const state = this.#state;
    if (state.is !== 'holding') return;
    this.#state = { is: 'free', last: state.ask };
    for (const { sent } of state.news) sent.stream.passedOver = true;
    // The broker has moved those partitions to the back of its order, as if they had had their turn.
    if (state.news.length > 0) this.#session.reset();
    state.reply.release();
  }

  /** Forgets the partitions, and frees the session's slot at the broker. */
  close(): void {
    this.letGo();
    this.parts.streams.forBroker.clear();
    if (!this.#session.isOpen) return;
    const request = { ...this.#session.closing(), maxWaitMs: 0, minBytes: 0 };
    const closed = this.broker.port.fetch(this.#session.version, request, async () => () => {});
    closed.then(({ release }) => release()).catch(() => {}); // The connection may be closing too.
  }

  #review(
    state: Extract<State, { is: 'holding' }>,
    fetch: RunningFetch,
    now: number,
    { neededBytes, waitUntil }: Need,
  ): void {
    const { terms, fetchNumber } = state.ask;
    if (terms.isolationLevel !== fetch.broker?.isolationLevel) {
      this.letGo();
      return;
    }
    state.news = state.news.filter(({ sent }) => {
      const isCurrent = this.#session.isCurrent(sent);
      if (!isCurrent && sent.stream.position === sent.position) sent.stream.passedOver = true;
      return isCurrent;
    });
    if (this.isUrgent) return;
    // A reply that has seen one answer go by is kept for the next, however small, or it might never be sent.
    const bytes = this.readyBytes;
    const mayGrow =
      bytes > 0 && bytes < neededBytes && fetchNumber === fetch.number && waitUntil - now > PAUSE_MS;
    if (state.news.length > 0 && !mayGrow) return;
    this.#state = { is: 'free', last: state.ask };
    state.reply.release();
  }

  #ask(fetch: RunningFetch, terms: BrokerTerms, now: number, waitMs: number, neededBytes: number): void {
    const { streams, context, inBackground, wake } = this.parts;
    const { port, memory } = this.broker;
    const entered = [...streams.forBroker].map((stream) => ({ stream, state: stream.state }));
    const { request, asked } = this.#session.next(terms);
    countByReason(asked, context.instruments.forwardedPartitions);
    const isOwed = asked.some(({ stream }) => stream.passedOver);
    const isCrossingGap = asked.some(({ stream, from }) => from !== stream.offset);
    // Where a read has failed, the records are known to exist, so there is nothing to wait for.
    const mustAnswer = isOwed || asked.some(({ stream }) => stream.failure !== null);
    const maxWaitMs = mustAnswer ? 0 : Math.max(0, Math.ceil(waitMs));
    const ask: Ask = {
      fetchNumber: fetch.number,
      terms,
      sentAt: now,
      dueAt: now + maxWaitMs,
      isOwed,
      needsMemory: false,
    };
    this.#state = { is: 'asking', ask };

    const reserve: ReserveReply = async (bytes, signal) => {
      if (!memory.tryReserve(bytes)) {
        ask.needsMemory = true;
        wake();
        await memory.reserve(bytes, signal);
      }
      return () => memory.release(bytes);
    };
    const maxBytes = streams.in.reading.size > 0 ? Math.ceil(fetch.maxBytes / 2) : fetch.maxBytes;
    const trace = fetch.trace?.child('broker.fetch', { 'hedgerow.partitions': streams.in.forwarded.size });
    const body = {
      sessionId: request.sessionId,
      sessionEpoch: request.sessionEpoch,
      topics: request.topics,
      forgottenTopicsData: request.forgottenTopicsData,
      maxWaitMs,
      maxBytes,
      minBytes: Math.max(1, Math.min(neededBytes, maxBytes)),
      isolationLevel: terms.isolationLevel,
      // With a rack, the client would be sent to a follower while still before the gap.
      rackId: isCrossingGap ? '' : terms.rackId,
    };
    const onReply = (reply: Reply<Response>): void => {
      trace?.end();
      const isAnswer = this.#session.accept(request, reply.body);
      for (const { stream, state } of entered) {
        if (stream.state !== state || state.is !== 'forwarded' || stream.namedIn === null) continue;
        state.isAnswered = isAnswer && reply.body.throttleTimeMs === 0;
        streams[state.isAnswered ? 'forClient' : 'forBroker'].add(stream);
      }
      this.#receive(ask, asked, reply, isAnswer);
    };
    inBackground(port.fetch(this.#session.version, body, reserve).then(onReply));
  }

  #receive(ask: Ask, asked: readonly Sent[], reply: Reply<Response>, isAnswer: boolean): void {
    const { streams, context } = this.parts;
    const now = context.clock.now();
    if (!isAnswer || streams.size === 0) {
      this.#state = { is: 'free', last: ask };
      reply.release();
      return;
    }
    const news: News[] = [];
    for (const topic of reply.body.responses) {
      for (const response of topic.partitions) {
        const sent = this.#session.find(topic, response.partitionIndex);
        if (!sent) continue;
        const { highWatermark, lastStableOffset, logStartOffset, errorCode } = response;
        sent.stream.brokerBounds =
          highWatermark < 0n ? null : { highWatermark, lastStableOffset, logStartOffset };
        if (sent.stream.namedIn !== null) streams.forClient.add(sent.stream);
        if (!this.#session.isCurrent(sent)) {
          // The client may come back for it, and the broker repeats no error or watermark unasked.
          if (sent.stream.position === sent.position && (errorCode || response.records.length > 0))
            sent.stream.passedOver = true;
          continue;
        }
        if (sent.stream.state.is === 'forwarded') sent.stream.state.isAnswered = true;
        const outcome = this.#outcomeOf(sent, response, now);
        if (outcome && 'is' in outcome) streams.move(sent.stream, outcome);
        else if (outcome) news.push(outcome);
      }
    }
    // A throttled broker leaves partitions out, and a full one leaves them empty.
    if (reply.body.throttleTimeMs === 0 && !news.some(({ bytes }) => bytes > 0))
      this.#noteSilence(asked, news, now);
    this.#state = { is: 'holding', ask, reply, news, wasEarly: now < ask.dueAt - SAME_MOMENT_MS };
  }

  /** What to tell the client, or the state in which to look further, or `null` if there is nothing new. */
  #outcomeOf(sent: Sent, response: PartitionResponse, now: number): News | StreamState | null {
    const { stream, key } = sent;
    const { errorCode } = response;
    const bytes = totalBytes(response.records);
    const reason = stream.state.is === 'forwarded' ? stream.state.reason : null;
    const hasFailed = reason === 'store' || reason === 'corrupt';
    if (stream.failure && (errorCode || bytes > 0)) stream.failure.answered = true;
    if (stream.compared?.leads === false) stream.compared = null;

    if (errorCode === ErrorCode.OFFSET_OUT_OF_RANGE && reason === 'not_leader') {
      // A follower answers consumers too (KIP-392), and would never send this one on.
      return { is: 'refused', errorCode: ErrorCode.NOT_LEADER_OR_FOLLOWER, alone: false };
    }
    if (errorCode === ErrorCode.OFFSET_OUT_OF_RANGE) return { is: 'doubted', asking: false };
    const isUnknownId =
      errorCode === ErrorCode.UNKNOWN_TOPIC_ID || errorCode === ErrorCode.INCONSISTENT_TOPIC_ID;
    if (isUnknownId && key !== stream.topic.key) {
      stream.topic.doubtedAt = now;
      return locating();
    }
    if (errorCode !== ErrorCode.NONE) {
      if (hasFailed && UNHELPFUL.has(errorCode)) return keepWaiting(stream, reason, now);
      // Inkless's answer when its database is down. It would stop a kafkajs consumer for good.
      if (reason === 'index' && errorCode === ErrorCode.UNKNOWN_SERVER_ERROR)
        return keepWaiting(stream, reason, now);
      stream.known?.expire();
      return { sent, response, bytes: 0 };
    }

    stream.followedId = stream.known?.id.topicId ?? null;
    if (bytes > 0 || !hasFailed) stream.refusal = null;
    if (bytes > 0 || response.preferredReadReplica >= 0 || response.divergingEpoch.epoch >= 0)
      return { sent, response, bytes };
    if (sent.from !== stream.offset && response.highWatermark === sent.from) return bridgeOf(sent, response);
    if (hasFailed || response.lastStableOffset <= sent.from || sent.from !== stream.offset) return null;
    // The broker has records and gave none: it had no room, or leaves them to us, as the dev broker does.
    if (!stream.known?.log?.archived && reason !== 'denied') stream.known?.expire();
    return locating();
  }

  #noteSilence(asked: readonly Sent[], news: readonly News[], now: number): void {
    const told = new Set<PartitionStream>(news.map(({ sent }) => sent.stream));
    for (const sent of asked) {
      const { stream } = sent;
      if (!this.#session.isCurrent(sent) || told.has(stream)) continue;
      const reason = stream.state.is === 'forwarded' && stream.state.reason;
      stream.passedOver = false;
      if (reason !== 'store' && reason !== 'corrupt') continue;
      if (stream.failure) stream.failure.answered = true;
      this.parts.streams.move(stream, keepWaiting(stream, reason, now));
    }
  }
}

function countByReason(
  asked: readonly Sent[],
  counter: ReaderContext['instruments']['forwardedPartitions'],
): void {
  const counts = new Map<string, number>();
  for (const {
    stream: { state },
  } of asked) {
    if (state.is === 'forwarded') counts.set(state.reason, (counts.get(state.reason) ?? 0) + 1);
  }
  for (const [reason, count] of counts) counter.add(count, { reason });
}

/**
 * With no record after a gap, a client that reads to the end would never get there. An empty batch, such as
 * compaction leaves, moves it on. It does not end a wait, or kafkajs, which ignores it, would spin.
 */
function bridgeOf(sent: Sent, response: PartitionResponse): News {
  const batch = encodeBatch([], { baseOffset: sent.from - 1n, leaderEpoch: -1, timestamp: -1n });
  return { sent, response: { ...response, records: [batch] }, bytes: 0 };
}
