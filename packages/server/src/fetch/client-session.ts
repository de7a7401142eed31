import { ErrorCode, Fetch, MAX_TOPIC_NAME_LENGTH, type RequestOf } from '@hedgerow/protocol';
import {
  type BrokerPort,
  type FetchSession,
  nextEpoch,
  type PartitionStream,
  type TopicsBy,
} from '@hedgerow/reader';
import { HangUp } from '../hang-up.js';
import { tooManyPartitions } from '../partition-limit.js';
import type { Tenant } from '../partition-room.js';
import type { SharedContext } from '../shared-context.js';

type Request = RequestOf<typeof Fetch>;

/** A fetch that has been let in. `named` is `null` for an incremental one, whose response lists only what changed. */
export type Admitted = Readonly<{
  session: FetchSession;
  id: number;
  named: readonly PartitionStream[] | null;
}>;

const EPOCH = { opens: 0, closes: -1 };
/** How long a wide fetch waits for new records while other requests wait for its room. */
const CONTENDED_WAIT_MS = 250;

/**
 * One connection's fetch session (KIP-227). The streams are kept whether or not the client knows of sessions. A
 * session ends with its connection; its client then hears that it is unknown, and starts another.
 */
export class ClientSession implements Tenant {
  #open: Readonly<{ session: FetchSession; by: TopicsBy }> | null = null;
  /** 0 while the client has none. */
  #id = 0;
  #lastId: number;
  #epoch = 0;
  #heldPartitions = 0;
  #state: 'idle' | 'fetching' | 'closed' = 'idle';
  #reportedReads = 0;

  constructor(
    private readonly server: SharedContext,
    private readonly port: BrokerPort,
  ) {
    // Far from those of other connections, so that an id from an earlier one is not taken for ours.
    this.#lastId = Math.imul(server.connectionsMade, 0x10001) >>> 1;
  }

  /** Takes the request's positions. Gives an error code for the whole response, or says that it must wait for room. */
  admit(request: Request, by: TopicsBy, count: number): Admitted | number | 'no_room' {
    const isFull = request.sessionEpoch === EPOCH.opens || request.sessionEpoch === EPOCH.closes;
    if (this.#state === 'closed') return ErrorCode.FETCH_SESSION_ID_NOT_FOUND;
    this.#state = 'fetching';
    const admitted = isFull ? this.#admitFull(request, by, count) : this.#admitIncremental(request, by);
    if (typeof admitted !== 'object') this.#state = 'idle';
    return admitted;
  }

  /** Waits without any streams, so that those who wait never keep room from each other. */
  async awaitRoom(partitions: number, signal: AbortSignal): Promise<void> {
    const { partitionRoom } = this.server;
    this.#end(false);
    await partitionRoom.take(partitions, signal);
    if (this.#state === 'closed') partitionRoom.tryChange(partitions, 0);
    else this.#heldPartitions = partitions;
  }

  /** Call it once the fetch is waiting, so that it can be asked to hurry. */
  noteWaiting(): void {
    this.server.partitionRoom.note(this, this.#heldPartitions);
  }

  /** Call it once the response has been encoded. */
  release(): void {
    if (this.#state === 'closed') return;
    this.#state = 'idle';
    if (this.#open?.session.streams.namedCount === 0 && this.#id === 0) this.#end(false);
    else this.server.partitionRoom.note(this, this.#heldPartitions);
  }

  /** How many reads have been started since the last call. */
  takeReads(): number {
    const before = this.#reportedReads;
    this.#reportedReads = this.#open?.session.consumer.startedReads ?? before;
    return this.#reportedReads - before;
  }

  vacate(): void {
    if (this.#state === 'fetching') {
      this.#open?.session.shorten(CONTENDED_WAIT_MS);
      return;
    }
    this.server.instruments.sessionEvictions.add(1);
    this.#end(true);
  }

  /** Has the fetch in progress answer now. */
  stop(): void {
    this.#open?.session.stop();
  }

  close(): void {
    this.#state = 'closed';
    this.#end(true);
  }

  #admitFull(request: Request, by: TopicsBy, count: number): Admitted | 'no_room' {
    if (!this.#hold(Math.max(count, this.#heldPartitions))) return 'no_room';
    if (this.#open && this.#open.by !== by) this.#dropStreams(false);
    const { reader, archive, memory } = this.server;
    this.#open ??= {
      session: reader.openFetchSession({ port: this.port, by, archives: archive, memory }),
      by,
    };
    const { session } = this.#open;
    const named = session.streams.nameOnly(
      request.topics.map((topic) => ({ key: keyOf(by, topic), partitions: topic.partitions })),
    );
    this.#fit(session);
    this.#lastId = request.sessionEpoch === EPOCH.opens ? nextEpoch(this.#lastId) : this.#lastId;
    this.#id = request.sessionEpoch === EPOCH.opens ? this.#lastId : 0;
    this.#epoch = nextEpoch(EPOCH.opens);
    return { session, id: this.#id, named };
  }

  #admitIncremental(request: Request, by: TopicsBy): Admitted | number {
    if (!this.#open || this.#id === 0 || request.sessionId !== this.#id)
      return ErrorCode.FETCH_SESSION_ID_NOT_FOUND;
    if (request.sessionEpoch !== this.#epoch) return ErrorCode.INVALID_FETCH_SESSION_EPOCH;
    if (by !== this.#open.by) return ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR;
    const { session } = this.#open;
    const { streams } = session;
    for (const topic of request.topics)
      for (const position of topic.partitions) streams.name(keyOf(by, topic), position);
    for (const topic of request.forgottenTopicsData) {
      for (const partition of topic.partitions) {
        const stream = streams.find(keyOf(by, topic), partition);
        if (stream) streams.pause(stream);
      }
    }
    if (streams.namedCount > this.server.limits.maxPartitionsPerRequest)
      throw tooManyPartitions(Fetch, this.server.limits);
    if (!this.#fit(session)) {
      this.#end(true);
      return ErrorCode.FETCH_SESSION_ID_NOT_FOUND;
    }
    this.#epoch = nextEpoch(this.#epoch);
    return { session, id: this.#id, named: null };
  }

  /** Streams that the client leaves out are the first to go. */
  #fit({ streams }: FetchSession): boolean {
    if (streams.size <= this.server.limits.maxPartitionsPerRequest && this.#hold(streams.size)) return true;
    streams.prune();
    return this.#hold(streams.size);
  }

  #hold(partitions: number): boolean {
    if (!this.server.partitionRoom.tryChange(this.#heldPartitions, partitions)) return false;
    this.#heldPartitions = partitions;
    return true;
  }

  #dropStreams(keepsReads: boolean): void {
    this.#open?.session.close(keepsReads);
    this.#open = null;
    this.#id = this.#reportedReads = 0;
  }

  #end(keepsReads: boolean): void {
    const held = this.#heldPartitions;
    this.#dropStreams(keepsReads);
    this.#heldPartitions = 0;
    this.server.partitionRoom.note(this, 0);
    this.server.partitionRoom.tryChange(held, 0);
  }
}

function keyOf(by: TopicsBy, { topic, topicId }: Readonly<{ topic: string; topicId: string }>): string {
  if (topic.length > MAX_TOPIC_NAME_LENGTH)
    throw new HangUp('limit', `A topic's name has at most ${MAX_TOPIC_NAME_LENGTH} characters`);
  return by === 'name' ? topic : topicId;
}
