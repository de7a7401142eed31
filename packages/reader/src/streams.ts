import type { Clock } from '@hedgerow/runtime';
import type { LogWatcher, Watch } from './log-watcher.js';
import {
  locating,
  PartitionStream,
  type Position,
  SessionTopic,
  type StreamState,
} from './partition-stream.js';

export type NamedTopic = Readonly<{ key: string; partitions: readonly Position[] }>;

const isServed = ({ is }: StreamState): boolean => is === 'idle' || is === 'reading';

/** One consumer's streams, filed by state, so that a fetch works only on those where something is going on. */
export class Streams {
  readonly topics = new Map<string, SessionTopic>();
  /** The streams that the consumer now names. One that it leaves out keeps its state, and is in none of these. */
  readonly in: Readonly<Record<StreamState['is'], Set<PartitionStream>>> = {
    locating: new Set(),
    idle: new Set(),
    reading: new Set(),
    forwarded: new Set(),
    doubted: new Set(),
    waiting: new Set(),
    refused: new Set(),
  };
  /** The topics that have idle or reading streams. */
  readonly servedTopics = new Set<SessionTopic>();
  /** The streams that have entered or left `forwarded` since the broker was last asked. */
  readonly forBroker = new Set<PartitionStream>();
  /** The streams that have moved since the last response. */
  readonly forClient = new Set<PartitionStream>();
  /** The streams that have had a `refusal`. Some may have lost it since. */
  readonly troubled = new Set<PartitionStream>();
  /** Counts changes to the set of reading streams. */
  readingChanges = 0;
  size = 0;
  namedCount = 0;
  /** When the consumer last left a stream out. */
  lastPausedAt = Number.NEGATIVE_INFINITY;
  #fullRequests = 0;
  /** The streams that are left out and still have rows, each with the time of that, oldest first. */
  readonly #paused = new Map<PartitionStream, number>();
  readonly #watch: Watch<PartitionStream>;

  constructor(
    private readonly watcher: LogWatcher<PartitionStream>,
    private readonly clock: Clock,
    wake: () => void,
  ) {
    this.#watch = (stream, newRows) => {
      this.move(stream, locating(newRows));
      wake();
    };
  }

  *all(): Generator<PartitionStream> {
    for (const { streams } of this.topics.values()) yield* streams.values();
  }

  find(topic: string, partition: number): PartitionStream | undefined {
    return this.topics.get(topic)?.streams.get(partition);
  }

  /** A full request: the consumer asks for these and leaves out the rest. Gives their streams, each once, in order. */
  nameOnly(topics: readonly NamedTopic[]): PartitionStream[] {
    const request = ++this.#fullRequests;
    const named: PartitionStream[] = [];
    for (const { key, partitions } of topics) {
      for (const position of partitions) {
        const isRepeated = this.find(key, position.partition)?.namedIn === request;
        const stream = this.name(key, position);
        if (!isRepeated) named.push(stream);
      }
    }
    if (this.namedCount > named.length)
      for (const stream of this.all()) if (stream.namedIn !== request) this.pause(stream);
    return named;
  }

  /** The consumer asks for this position. As at a broker, the last mention of a partition counts. */
  name(key: string, position: Position): PartitionStream {
    const stream = this.find(key, position.partition) ?? this.#open(key, position);
    const hasMoved = stream.moveTo(position);
    const wasPaused = stream.namedIn === null;
    stream.namedIn = this.#fullRequests;
    if (wasPaused) {
      this.namedCount++;
      this.#paused.delete(stream);
      stream.state =
        !hasMoved && stream.state.is === 'forwarded' ? { ...stream.state, isAnswered: false } : locating();
      stream.reported = null;
      this.#file(stream);
    } else if (hasMoved) {
      this.move(stream, locating());
    }
    return stream;
  }

  /** Clients leave out a partition while they have its records buffered, so it keeps its turn and its rows. */
  pause(stream: PartitionStream): void {
    if (stream.namedIn === null) return;
    this.#unfile(stream);
    this.forClient.delete(stream);
    this.namedCount--;
    stream.namedIn = null;
    this.troubled.delete(stream);
    this.lastPausedAt = this.clock.now();
    if (stream.rows) this.#paused.set(stream, this.lastPausedAt);
  }

  /** Rests the streams that have been left out since that time. */
  restPaused(since: number): void {
    for (const [stream, pausedAt] of this.#paused) {
      if (pausedAt > since) return;
      stream.rest();
      this.#paused.delete(stream);
    }
  }

  move(stream: PartitionStream, state: StreamState): void {
    if (stream.namedIn !== null) this.#unfile(stream);
    stream.state = state;
    if (stream.namedIn !== null) this.#file(stream);
  }

  relocate(streams: Iterable<PartitionStream>): void {
    for (const stream of streams) this.move(stream, locating());
  }

  /** The reading streams have too little for the fetch's minimum, so a commit to one must wake it too. */
  watchReading(): void {
    for (const stream of this.in.reading)
      if (stream.known) this.watcher.watch(stream.known, stream, this.#watch);
  }

  /** Removes the streams that the consumer does not name. */
  prune(): void {
    this.#paused.clear();
    for (const [key, { streams }] of this.topics) {
      for (const [partition, stream] of streams) {
        if (stream.namedIn !== null) continue;
        stream.dropRows();
        streams.delete(partition);
        this.size--;
      }
      if (streams.size === 0) this.topics.delete(key);
    }
  }

  #open(key: string, position: Position): PartitionStream {
    const topic = this.topics.get(key) ?? new SessionTopic(key);
    const stream = new PartitionStream(topic, position);
    this.topics.set(key, topic);
    topic.streams.set(position.partition, stream);
    this.size++;
    return stream;
  }

  #file(stream: PartitionStream): void {
    const { state, topic } = stream;
    this.in[state.is].add(stream);
    if (state.is !== 'locating') this.forClient.add(stream);
    if (stream.refusal !== null) this.troubled.add(stream);
    if (state.is === 'idle') this.watcher.watch(state.known, stream, this.#watch);
    else if (state.is === 'reading') this.readingChanges++;
    else if (state.is === 'forwarded') this.forBroker.add(stream);
    if (isServed(state) && topic.servedCount++ === 0) this.servedTopics.add(topic);
  }

  #unfile(stream: PartitionStream): void {
    const { state, topic } = stream;
    this.in[state.is].delete(stream);
    if (isServed(state) && stream.known) this.watcher.unwatch(stream.known, stream);
    if (state.is === 'reading') this.readingChanges++;
    else if (state.is === 'forwarded') this.forBroker.add(stream);
    if (isServed(state) && --topic.servedCount === 0) this.servedTopics.delete(topic);
  }
}
