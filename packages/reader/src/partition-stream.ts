import type { FoundBatches } from '@hedgerow/control-plane';
import type { Held } from '@hedgerow/fetch-planner';
import type { Grant } from './broker-port.js';
import type { KnownLog } from './known-log.js';
import type { ListedRows } from './listed-rows.js';
import type { ForwardReason, ReadFailure } from './locate.js';

/** What a consumer asks of one partition, under Kafka's names. */
export type Position = Readonly<{
  partition: number;
  fetchOffset: bigint;
  partitionMaxBytes: number;
  currentLeaderEpoch?: number;
  lastFetchedEpoch?: number;
}>;

export type Bounds = Readonly<{ highWatermark: bigint; lastStableOffset: bigint; logStartOffset: bigint }>;

/** The rows that a commit added to a log that consumers were waiting on. */
export type NewRows = Readonly<{ offset: bigint; found: FoundBatches }>;

/** docs/architecture.md draws the transitions. */
export type StreamState =
  /** The facts must be recent as of `since`, which is set when a fetch first looks at the stream. */
  | { readonly is: 'locating'; since: number | null; rowQueries: number; readonly newRows: NewRows | null }
  /** At the end of a served log. */
  | Readonly<{ is: 'idle'; known: KnownLog }>
  | Readonly<{ is: 'reading'; rows: ListedRows; until: bigint }>
  /** `isAnswered` once the broker has replied since it came here. Until then its watermarks may be old. */
  | { readonly is: 'forwarded'; readonly reason: ForwardReason; readonly from: bigint; isAnswered: boolean }
  /** The broker has called the offset out of range, and the index has yet to agree. */
  | { readonly is: 'doubted'; asking: boolean }
  /** Neither side has the records for now. */
  | Readonly<{ is: 'waiting'; until: number }>
  /** The consumer is to be told this error. `alone` keeps all else out of that response. */
  | Readonly<{ is: 'refused'; errorCode: number; alone: boolean }>;

export function locating(newRows: NewRows | null = null): StreamState {
  return { is: 'locating', since: null, rowQueries: 0, newRows };
}

/** The partition goes to the broker until `until`, and in any case until the broker has `answered`. */
type Failure = {
  readonly cause: ReadFailure;
  readonly offset: bigint;
  readonly until: number;
  answered: boolean;
};

/** One topic, as one consumer names it. */
export class SessionTopic {
  readonly streams = new Map<number, PartitionStream>();
  grant: Grant | null = null;
  asking = false;
  /** The broker has denied knowing the id, so what was learned of the name before this moment is void. */
  doubtedAt = Number.NEGATIVE_INFINITY;
  /** How many of its streams the store answers for, on the strength of the grant. */
  servedCount = 0;

  /** `key` is the name or the id, as the consumer gives it. */
  constructor(readonly key: string) {}
}

/** One consumer's progress through one partition. Only `Streams.move` changes its state. */
export class PartitionStream {
  state: StreamState = locating();
  /** The number of the last full request that named it, or `null` while the consumer leaves it out. */
  namedIn: number | null = null;
  /** The number of the fetch in which it last had its turn. The lowest goes first. */
  turn = 0;
  /** A fetch was answered without it, though it may have records. The next one waits for it. */
  passedOver = false;

  /** The index's log, under the topic id that the stream was last located with. */
  known: KnownLog | null = null;
  /** The id of the topic whose offsets the consumer has been following. */
  followedId: string | null = null;
  /** The consumer has started over, as it does when its topic is re-created, so a name must be checked again. */
  restarted = true;
  /** The offset that the store last answered. To ask for it again is to start over. */
  servedFrom = -1n;
  /** When this connection's broker was last asked where the log ends, and whether it leads the partition. */
  compared: Readonly<{ at: number; leads: boolean }> | null = null;

  rows: ListedRows | null = null;
  /** The read of its first row, until that is delivered. */
  head: Held | null = null;
  /** Whether the first row has been missing or damaged once. The second time is a failure. */
  retried = false;
  failure: Failure | null = null;

  /** The error to send if a fetch has nothing else to give. */
  refusal: number | null = null;
  brokerBounds: Bounds | null = null;
  /** What the client last heard, which an incremental response does not repeat. */
  reported: Bounds | null = null;

  constructor(
    readonly topic: SessionTopic,
    public position: Position,
  ) {}

  get offset(): bigint {
    return this.position.fetchOffset;
  }

  /** Says whether anything has changed. */
  moveTo(position: Position): boolean {
    const before = this.position;
    this.restarted ||= position.fetchOffset === this.servedFrom;
    if (position.fetchOffset !== before.fetchOffset) {
      this.restarted ||= position.fetchOffset < before.fetchOffset;
      this.rows?.moveTo(position.fetchOffset);
      this.head = this.refusal = null;
      this.retried = this.passedOver = false;
    } else if (
      position.partitionMaxBytes === before.partitionMaxBytes &&
      position.currentLeaderEpoch === before.currentLeaderEpoch &&
      position.lastFetchedEpoch === before.lastFetchedEpoch
    ) {
      return false;
    }
    this.position = position;
    return true;
  }

  /** A failing store is left alone at any offset; damage concerns only its own. */
  unreadable(now: number): ReadFailure | null {
    const { failure } = this;
    if (!failure) return null;
    const isHere = failure.offset === this.offset;
    if (
      isHere ? now < failure.until || !failure.answered : now < failure.until && failure.cause === 'store'
    ) {
      return failure.cause;
    }
    this.failure = null;
    return null;
  }

  /** Keeps only a read that the consumer has yet to get, or one that waits little and comes seldom never would. */
  rest(): void {
    if (this.head) this.rows?.keepFirst();
    else this.dropRows();
  }

  dropRows(): void {
    this.rows?.close();
    this.rows = null;
  }
}
