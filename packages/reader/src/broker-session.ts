import { ErrorCode, type Fetch, type RequestInputOf, type ResponseOf } from '@hedgerow/protocol';
import type { PartitionStream, Position } from './partition-stream.js';
import type { BrokerTerms } from './session-parts.js';
import type { Streams } from './streams.js';

/** One partition, as the broker was last asked for it. */
export type Sent = Readonly<{ stream: PartitionStream; key: string; position: Position; from: bigint }>;

type Request = RequestInputOf<typeof Fetch>;
export type SessionRequest = Pick<Request, 'sessionId' | 'sessionEpoch' | 'topics' | 'forgottenTopicsData'>;

const FIRST_VERSION = { sessions: 7, ids: 13 };
/** A broker has room for few sessions, and a narrow request gains nothing by one. */
const WORTH_A_SESSION = 16;
const SESSION_ERRORS: ReadonlySet<number> = new Set([
  ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
  ErrorCode.INVALID_FETCH_SESSION_EPOCH,
  ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
]);

export const nextEpoch = (epoch: number): number => (epoch === 0x7fffffff ? 1 : epoch + 1);

/** Our own fetch session with the broker (KIP-227): it is told only how the forwarded streams have changed. */
export class BrokerSession {
  readonly #sent = new Map<PartitionStream, Sent>();
  readonly #byKey = new Map<string, Map<number, Sent>>();
  #id = 0;
  /** 0 makes the next request a full one. */
  #epoch = 0;
  version = 0;

  constructor(private readonly streams: Streams) {}

  get isOpen(): boolean {
    return this.#id !== 0;
  }

  /** Whether the stream still asks what the broker was asked. */
  isCurrent({ stream, position, from }: Sent): boolean {
    const { state } = stream;
    return (
      stream.namedIn !== null &&
      stream.position === position &&
      state.is === 'forwarded' &&
      state.from === from
    );
  }

  find(
    { topic, topicId }: Readonly<{ topic: string; topicId: string }>,
    partition: number,
  ): Sent | undefined {
    return this.#byKey.get(this.version >= FIRST_VERSION.ids ? topicId : topic)?.get(partition);
  }

  /** The next request lists every partition, longest unserved first. */
  reset(): void {
    this.#epoch = 0;
  }

  /** The next request, with the partitions that it names. */
  next(terms: BrokerTerms): Readonly<{ request: SessionRequest; asked: readonly Sent[] }> {
    const { forwarded } = this.streams.in;
    const changed = [...this.streams.forBroker];
    this.streams.forBroker.clear();
    // By id wherever there are ids, so that a re-created topic can't pass for its predecessor.
    const lacksId = (stream: PartitionStream): boolean => forwarded.has(stream) && stream.known === null;
    const byName = changed.some(lacksId) || (this.version > 0 && this.version < FIRST_VERSION.ids);
    const version = byName ? terms.version : Math.max(terms.version, FIRST_VERSION.ids);
    if (version !== this.version) this.reset();
    this.version = version;

    const isFull = this.#epoch === 0;
    if (isFull) {
      this.#sent.clear();
      this.#byKey.clear();
    }
    const asked: Sent[] = [];
    const forgotten: Sent[] = [];
    for (const stream of isFull ? inTurn(forwarded) : changed) {
      const before = this.#sent.get(stream);
      const key = byName ? stream.topic.key : (stream.known?.id.topicId ?? '');
      // After a failure the broker's silence decides what comes next, so that stream is named anyway.
      if (before?.key === key && this.isCurrent(before) && !stream.failure) continue;
      if (before && (before.key !== key || !forwarded.has(stream))) forgotten.push(this.#forget(before));
      if (forwarded.has(stream)) asked.push(this.#remember(stream, key));
    }

    const wantsSession =
      forwarded.size >= (terms.hasSession ? 1 : WORTH_A_SESSION) && version >= FIRST_VERSION.sessions;
    const topicOf = <P>(
      key: string,
      partitions: P[],
    ): Readonly<{ topic?: string; topicId?: string; partitions: P[] }> =>
      byName ? { topic: key, partitions } : { topicId: key, partitions };
    const request = {
      sessionId: this.#id,
      sessionEpoch: isFull && !wantsSession ? -1 : this.#epoch,
      topics: runsOf(asked).map(([key, run]) => topicOf(key, run.map(positionOf))),
      forgottenTopicsData: runsOf(forgotten).map(([key, run]) =>
        topicOf(
          key,
          run.map(({ position }) => position.partition),
        ),
      ),
    };
    return { request, asked };
  }

  /** The request that frees the broker's slot. */
  closing(): SessionRequest {
    const request = { sessionId: this.#id, sessionEpoch: -1, topics: [] };
    this.#id = this.#epoch = 0;
    return request;
  }

  /** Says whether the response answers the request. If not, the broker has lost the session. */
  accept({ sessionEpoch }: SessionRequest, { errorCode, sessionId }: ResponseOf<typeof Fetch>): boolean {
    const wasReset = (sessionEpoch ?? 0) > 0 && this.#epoch === 0;
    const hasSession = errorCode === ErrorCode.NONE && sessionId !== 0;
    if (hasSession || errorCode !== ErrorCode.INVALID_FETCH_SESSION_EPOCH)
      this.#id = hasSession ? sessionId : 0;
    this.#epoch = hasSession && !wasReset ? nextEpoch(this.#epoch) : 0;
    return !SESSION_ERRORS.has(errorCode);
  }

  #remember(stream: PartitionStream, key: string): Sent {
    const { position, state } = stream;
    const sent = {
      stream,
      key,
      position,
      from: state.is === 'forwarded' ? state.from : position.fetchOffset,
    };
    this.#sent.set(stream, sent);
    this.#byKey.set(key, (this.#byKey.get(key) ?? new Map()).set(position.partition, sent));
    return sent;
  }

  #forget(sent: Sent): Sent {
    const partitions = this.#byKey.get(sent.key);
    this.#sent.delete(sent.stream);
    if (partitions?.get(sent.position.partition) === sent) partitions.delete(sent.position.partition);
    if (partitions?.size === 0) this.#byKey.delete(sent.key);
    return sent;
  }
}

/** Longest unserved first. An idle consumer's are in order already, and sorting even two allocates a KiB. */
function inTurn(streams: Iterable<PartitionStream>): PartitionStream[] {
  const list = [...streams];
  const isSorted = list.every(
    ({ turn }, place) => place === 0 || turn >= (list[place - 1] as PartitionStream).turn,
  );
  return isSorted ? list : list.sort((a, b) => a.turn - b.turn);
}

function positionOf({ position, from }: Sent): Position {
  return from === position.fetchOffset ? position : { ...position, fetchOffset: from };
}

/** Neighbours of one topic, together. The order is kept, since the broker spends its byte limit in that order. */
function runsOf(partitions: readonly Sent[]): [key: string, run: Sent[]][] {
  const runs: [string, Sent[]][] = [];
  for (const sent of partitions) {
    const last = runs.at(-1);
    if (last?.[0] === sent.key) last[1].push(sent);
    else runs.push([sent.key, [sent]]);
  }
  return runs;
}
