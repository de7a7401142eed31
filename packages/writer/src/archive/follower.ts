import type { HostPort } from '@hedgerow/config';
import { partitionKey } from '@hedgerow/control-plane';
import {
  controlType,
  ErrorCode,
  errorName,
  Fetch,
  lastOffset,
  producerId,
  READ_COMMITTED,
  type ResponseOf,
} from '@hedgerow/protocol';
import { reasonOf, sleep } from '@hedgerow/runtime';
import { type BrokerAccess, BrokerSession } from './broker-session.js';
import { type ArchivedPartition, type Cursor, type Position, positionAt } from './cursor.js';
import type { ArchiveContext, ObjectBuffer } from './object-buffer.js';
import { byTopic, existingTopics, listOffsets } from './partition-requests.js';
import { checkedBatches, identify } from './row-builder.js';

type Answer = ResponseOf<typeof Fetch>['responses'][number]['partitions'][number];

/** `verifying` starts one offset early, to see the archive's last batch again. */
type Asked = Readonly<{
  id: ArchivedPartition;
  cursor: Cursor;
  position: Position;
  fetchOffset: bigint;
  verifying: boolean;
}>;

const MAX_WAIT_MS = 250;
const MAX_FETCH_BYTES = 4 * 1024 * 1024;
const IDLE_MS = 50;
const NO_RECORDS = Buffer.alloc(0);

/** After a leader move, two followers may have asked for the same offsets. */
function isCurrent({ cursor, position, fetchOffset }: Asked): boolean {
  return cursor.position === position && position.fetchOffset === fetchOffset;
}

/** Fetches the partitions that one broker leads. */
export class Follower {
  readonly done: Promise<void>;
  readonly #session: BrokerSession;
  readonly #stopping = new AbortController();
  /** In the order to ask: one that has just been served goes to the back. */
  #cursors = new Set<Cursor>();

  constructor(
    readonly address: HostPort,
    access: BrokerAccess,
    private readonly buffer: ObjectBuffer,
    private readonly context: ArchiveContext,
  ) {
    this.#session = new BrokerSession(address, access, context.budget);
    this.done = this.#run();
  }

  assign(cursors: ReadonlySet<Cursor>): void {
    this.#cursors = new Set([...[...this.#cursors].filter((cursor) => cursors.has(cursor)), ...cursors]);
  }

  stop(): void {
    this.#stopping.abort();
    this.#session.close();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      await this.buffer.room();
      const due = [...this.#cursors].filter((cursor) => cursor.isDue);
      try {
        await this.#startArchives(due.filter((cursor) => cursor.position === 'new'));
        if (!(await this.#fetch(due))) await sleep(this.context.clock, IDLE_MS, signal);
      } catch (error) {
        if (!signal.aborted) this.#fail(due, reasonOf(error));
      }
    }
  }

  #fail(cursors: readonly Cursor[], reason: string): void {
    const [first, ...others] = cursors.filter((cursor) => cursor.fail(reason));
    if (first) {
      const fields = { ...first.logFields, otherPartitions: others.length, reason };
      this.context.logger.warn(fields, 'Could not archive; will try again');
    }
    this.context.requestRefresh();
  }

  async #startArchives(cursors: readonly Cursor[]): Promise<void> {
    if (cursors.length === 0) return;
    const earliest = await listOffsets(this.#session, cursors, 'earliest');
    const answered = cursors.filter((cursor) => {
      const { errorCode } = earliest(cursor);
      if (errorCode !== 0) this.#fail([cursor], errorName(errorCode));
      return errorCode === 0;
    });
    await this.context.index.createArchives(
      answered.map((cursor) => ({ ...cursor.id, startOffset: earliest(cursor).offset })),
    );
    for (const cursor of answered) {
      if (cursor.position === 'new') cursor.position = positionAt(earliest(cursor).offset, null);
    }
  }

  /** Resolves with false when there was nothing to ask for. */
  async #fetch(cursors: readonly Cursor[]): Promise<boolean> {
    const asked = new Map<string, Asked>();
    for (const cursor of cursors) {
      const { id, position } = cursor;
      if (typeof position !== 'object') continue;
      const verifying =
        !position.verified && position.lastBatch !== null && position.fetchOffset === position.endOffset;
      asked.set(partitionKey(id), { id, cursor, position, fetchOffset: position.fetchOffset, verifying });
    }
    if (asked.size === 0) return false;
    // The first partition with a backlog may take the whole response, which is what makes runs long.
    const maxBytes = Math.min(Math.ceil(this.buffer.objectBytes / 2), MAX_FETCH_BYTES);
    const reply = await this.#session.request(Fetch, {
      maxWaitMs: MAX_WAIT_MS,
      minBytes: Math.ceil(maxBytes / 8),
      maxBytes,
      isolationLevel: READ_COMMITTED,
      topics: byTopic([...asked.values()], ({ id, cursor, fetchOffset, verifying }) => ({
        partition: id.partition,
        currentLeaderEpoch: cursor.leaderEpoch,
        fetchOffset: fetchOffset - BigInt(verifying),
        partitionMaxBytes: maxBytes,
      })),
    });

    const outcomes = {
      stored: [] as Asked[],
      idle: [] as Asked[],
      outOfRange: [] as Asked[],
      diverged: [] as Asked[],
    };
    for (const { topicId, partitions } of reply.body.responses) {
      for (const answer of partitions) {
        const request = asked.get(partitionKey({ topicId, partition: answer.partitionIndex }));
        if (!request || !isCurrent(request) || !this.#cursors.has(request.cursor)) continue;
        try {
          outcomes[this.#take(request, answer)].push(request);
        } catch (error) {
          this.#fail([request.cursor], reasonOf(error));
        }
      }
    }
    if (outcomes.stored.length > 0) this.buffer.hold(reply);
    else reply.release();
    if (reply.body.errorCode !== 0) throw new Error(errorName(reply.body.errorCode));
    for (const request of outcomes.diverged) await this.#stopDiverged(request, 'holds other records at');
    await this.#locate(outcomes.outOfRange);
    return true;
  }

  #take(
    { cursor, position, verifying }: Asked,
    answer: Answer,
  ): 'stored' | 'idle' | 'outOfRange' | 'diverged' {
    if (answer.errorCode === ErrorCode.OFFSET_OUT_OF_RANGE) return 'outOfRange';
    if (answer.errorCode !== 0) throw new Error(errorName(answer.errorCode));
    cursor.lastStableOffset = answer.lastStableOffset;
    cursor.isReadable = true;
    if (!cursor.isMarked) {
      this.context.requestRefresh();
      return 'idle';
    }
    const records = answer.records?.[0] ?? NO_RECORDS;
    const starts = checkedBatches(records);
    const [first] = starts;
    if (first === undefined) {
      if (position.settledOffset >= answer.lastStableOffset) cursor.succeed();
      return 'idle';
    }
    if (verifying) {
      const { crc, leaderEpoch } = identify(records, first);
      const same = crc === position.lastBatch?.crc && leaderEpoch === position.lastBatch.leaderEpoch;
      if (!same || lastOffset(records, first) !== position.endOffset - 1n) return 'diverged';
    }
    position.verified = true;
    this.#cursors.delete(cursor);
    this.#cursors.add(cursor);
    const news = starts.filter((at) => lastOffset(records, at) >= position.fetchOffset);
    if (news.length === 0) return 'idle';
    let aborted = answer.abortedTransactions ?? [];
    if (verifying && controlType(records, first) === 'abort') {
      // That marker is already archived, and so is all of the transaction that it ends.
      const ended = producerId(records, first);
      aborted = aborted.filter(
        (abort) => abort.producerId !== ended || abort.firstOffset >= position.endOffset,
      );
    }
    this.buffer.add(cursor, position, { records, starts: news, aborted });
    return 'stored';
  }

  /** Finds out on which side of the broker's log each position lies. */
  async #locate(requests: readonly Asked[]): Promise<void> {
    if (requests.length === 0) return;
    const cursors = requests.map(({ cursor }) => cursor);
    const earliest = await listOffsets(this.#session, cursors, 'earliest');
    const latest = await listOffsets(this.#session, cursors, 'latest');
    // ListOffsets goes by name. If the id still answers afterwards, the name was not another topic's by then.
    const existing = await existingTopics(this.#session, cursors);
    for (const request of requests.filter(isCurrent)) {
      const { id, cursor, position } = request;
      const [start, end] = [earliest(cursor), latest(cursor)];
      const errorCode = existing.has(id.topicId)
        ? start.errorCode || end.errorCode
        : ErrorCode.UNKNOWN_TOPIC_ID;
      if (errorCode !== 0) this.#fail([cursor], errorName(errorCode));
      else if (start.offset > position.fetchOffset) await this.#skipGap(request, start.offset);
      else if (start.offset === position.fetchOffset && request.verifying) position.verified = true;
      else if (end.offset < position.endOffset && position.lastBatch)
        await this.#stopDiverged(request, 'ends before');
      else this.#fail([cursor], `The broker's log does not reach offset ${position.fetchOffset} yet`);
    }
  }

  async #skipGap({ id, cursor, position }: Asked, endOffset: bigint): Promise<void> {
    const { index, logger, instruments } = this.context;
    const startOffset = position.endOffset;
    const lost = await index.recordGap({ ...id, startOffset, endOffset });
    if (position.settledOffset === position.fetchOffset) position.settledOffset = endOffset;
    position.fetchOffset = endOffset;
    if (lost <= 0n) return;
    instruments.lostOffsets.add(Number(lost), { topic: id.topicName });
    const fields = { ...cursor.logFields, firstOffset: `${startOffset}`, lastOffset: `${endOffset - 1n}` };
    logger.error(fields, 'The broker deleted records before they were archived');
  }

  async #stopDiverged({ id, cursor, position }: Asked, how: string): Promise<void> {
    const reason = `The broker's log has diverged from the archive: it ${how} offset ${position.endOffset - 1n}`;
    await this.buffer.drain(); // What was read before the cut may exist nowhere else.
    await this.context.index.stopArchive(id, { reason, withhold: false });
    cursor.stop(reason);
  }
}
