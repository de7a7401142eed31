import { EVERY_OFFSET, partitionKey } from '@hedgerow/control-plane';
import {
  baseOffset,
  controlType,
  ErrorCode,
  errorName,
  Fetch,
  lastOffset,
  producerId,
  READ_COMMITTED,
  type ResponseOf,
} from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import type { Requester } from './broker-session.js';
import type { ArchiveContext } from './context.js';
import type { Cursor, Position } from './cursor.js';
import { followDivergence } from './divergence.js';
import { acceptance, editArchives, gapBefore, openArchives } from './edits.js';
import type { ObjectBuffer } from './object-buffer.js';
import { describeLog, listRanges } from './partition-requests.js';
import { contradicts } from './row-batches.js';
import { checkedBatches } from './row-builder.js';

type Answer = ResponseOf<typeof Fetch>['responses'][number]['partitions'][number];
type FetchedTopic = Readonly<{
  topicId: string;
  partitions: {
    partition: number;
    currentLeaderEpoch: number;
    fetchOffset: bigint;
    partitionMaxBytes: number;
  }[];
}>;
type Outcome = 'stored' | 'idle' | 'outOfRange' | 'diverged';

/** `verifying` starts one offset early, to see the last batch again. */
type Asked = Readonly<{
  id: Cursor['id'];
  cursor: Cursor;
  position: Position;
  fetchOffset: bigint;
  verifying: boolean;
}>;

const MAX_WAIT_MS = 250;
const MAX_FETCH_BYTES = 4 * 1024 * 1024;
const NO_RECORDS = Buffer.alloc(0);

/** After a leader move, two followers may have asked for the same offsets. */
function isCurrent({ cursor, position, fetchOffset }: Asked): boolean {
  return cursor.position === position && position.fetchOffset === fetchOffset;
}

/** Not grouped: a topic appears again rather than letting its later partitions jump the queue. */
function topicsInTurn(asked: Iterable<Asked>, partitionMaxBytes: number): FetchedTopic[] {
  const topics: FetchedTopic[] = [];
  for (const { id, cursor, fetchOffset, verifying } of asked) {
    if (topics.at(-1)?.topicId !== id.topicId) topics.push({ topicId: id.topicId, partitions: [] });
    topics.at(-1)?.partitions.push({
      partition: id.partition,
      currentLeaderEpoch: cursor.leaderEpoch,
      fetchOffset: fetchOffset - BigInt(verifying),
      partitionMaxBytes,
    });
  }
  return topics;
}

/** Fetches the partitions that one broker leads. */
export class Follower {
  /** In the order to ask: one that has just been served goes to the back. */
  #cursors = new Set<Cursor>();

  constructor(
    private readonly session: Requester,
    private readonly buffer: ObjectBuffer,
    private readonly context: ArchiveContext,
  ) {}

  assign(cursors: ReadonlySet<Cursor>): void {
    this.#cursors = new Set([...[...this.#cursors].filter((cursor) => cursors.has(cursor)), ...cursors]);
  }

  /** One fetch, and what it calls for. Never rejects. Resolves with false when there was nothing to ask for. */
  async poll(): Promise<boolean> {
    await this.buffer.room();
    if (this.session.isDropped) for (const cursor of this.#cursors) cursor.doubt();
    const due = [...this.#cursors].filter((cursor) => cursor.isDue);
    try {
      await this.#start(due.filter((cursor) => cursor.position === 'new'));
      return await this.#fetch(due);
    } catch (error) {
      this.#fail(due, reasonOf(error));
      return true;
    }
  }

  #fail(cursors: readonly Cursor[], reason: string): void {
    const [first, ...others] = cursors.filter((cursor) => this.#cursors.has(cursor) && cursor.fail(reason));
    if (first) {
      const fields = { ...first.logFields, otherPartitions: others.length, reason };
      this.context.logger.warn(fields, 'Could not archive; will try again');
    }
    this.context.requestRefresh();
  }

  /** Opens new archives, and takes up those whose future losses an operator had accepted. */
  async #start(cursors: readonly Cursor[]): Promise<void> {
    if (cursors.length === 0) return;
    const { journal } = this.context;
    const rangeOf = await listRanges(this.session, cursors);
    const answered = cursors.filter((cursor) => {
      const { errorCode } = rangeOf(cursor);
      if (errorCode !== 0) this.#fail([cursor], errorName(errorCode));
      return errorCode === 0;
    });
    const logs = answered.map((cursor) => ({ ...cursor.id, startOffset: rangeOf(cursor).startOffset }));
    const starts = new Map(logs.map((log) => [partitionKey(log), log.startOffset]));
    await openArchives(journal, logs);
    await editArchives(journal, logs, (archive) =>
      archive.acceptedUntilOffset === EVERY_OFFSET
        ? acceptance(archive, starts.get(partitionKey(archive)))
        : [],
    );
    await this.#reread(answered);
  }

  async #reread(cursors: readonly Cursor[]): Promise<void> {
    const archives = await this.context.journal.index.list(cursors.map(({ id }) => id));
    const byKey = new Map(archives.map((archive) => [partitionKey(archive), archive]));
    for (const cursor of cursors) {
      const archive = byKey.get(partitionKey(cursor.id));
      cursor.position = 'stale';
      cursor.follow(archive);
      if (!archive) this.#fail([cursor], 'The archive of this topic has been removed');
    }
  }

  async #fetch(cursors: readonly Cursor[]): Promise<boolean> {
    const asked = new Map<string, Asked>();
    for (const cursor of cursors) {
      const { id, position } = cursor;
      if (typeof position !== 'object') continue;
      const verifying = !position.verified && position.lastBatch !== null;
      asked.set(partitionKey(id), { id, cursor, position, fetchOffset: position.fetchOffset, verifying });
    }
    if (asked.size === 0) return false;
    // The first partition with a backlog may take the whole response, which is what makes runs long.
    const maxBytes = Math.min(Math.ceil(this.buffer.objectBytes / 2), MAX_FETCH_BYTES);
    const reply = await this.session.request(Fetch, {
      maxWaitMs: MAX_WAIT_MS,
      minBytes: Math.ceil(maxBytes / 8),
      maxBytes,
      isolationLevel: READ_COMMITTED,
      topics: topicsInTurn(asked.values(), maxBytes),
    });

    const outcomes: Record<Outcome, Asked[]> = { stored: [], idle: [], outOfRange: [], diverged: [] };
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
    for (const { cursor } of outcomes.diverged) await this.#diverge(cursor);
    await this.#locate(outcomes.outOfRange);
    return true;
  }

  #take({ cursor, position, verifying }: Asked, answer: Answer): Outcome {
    if (answer.errorCode === ErrorCode.OFFSET_OUT_OF_RANGE) return 'outOfRange';
    if (answer.errorCode !== 0) throw new Error(errorName(answer.errorCode));
    cursor.highWatermark = answer.highWatermark;
    const { fetchOffset, lastBatch } = position;
    const records = answer.records?.[0] ?? NO_RECORDS;
    const starts = checkedBatches(records);
    if (starts.length === 0) {
      // A log that has lost just one offset still has the one that we asked for in range.
      if (verifying && answer.highWatermark < fetchOffset) return 'outOfRange';
      if ((cursor.stored?.offset ?? -1n) >= answer.lastStableOffset) cursor.succeed();
      return 'idle';
    }
    if (verifying && lastBatch && contradicts(records, { ...lastBatch, lastOffset: fetchOffset - 1n })) {
      return 'diverged';
    }
    position.verified = true;
    this.#cursors.delete(cursor);
    this.#cursors.add(cursor);
    const news = starts.filter((at) => lastOffset(records, at) >= fetchOffset);
    if (news[0] === undefined) return 'idle';
    if (baseOffset(records, news[0]) < position.floorOffset) return 'diverged';
    let aborted = answer.abortedTransactions ?? [];
    if (news.length < starts.length && controlType(records, 0) === 'abort') {
      // That marker is already archived, and so is all of the transaction that it ends.
      const ended = producerId(records, 0);
      aborted = aborted.filter((abort) => abort.producerId !== ended || abort.firstOffset >= fetchOffset);
    }
    this.buffer.add(cursor, position, { records, starts: news, aborted });
    return 'stored';
  }

  /** Finds out on which side of the broker's log each position lies. */
  async #locate(requests: readonly Asked[]): Promise<void> {
    if (requests.length === 0) return;
    const rangeOf = await listRanges(
      this.session,
      requests.map(({ cursor }) => cursor),
    );
    const overtaken = new Map<string, Asked & Readonly<{ brokerStart: bigint }>>();
    for (const request of requests.filter(isCurrent)) {
      const { id, cursor, position, fetchOffset } = request;
      const { errorCode, startOffset } = rangeOf(cursor);
      if (errorCode !== 0) this.#fail([cursor], errorName(errorCode));
      else if (startOffset > fetchOffset)
        overtaken.set(partitionKey(id), { ...request, brokerStart: startOffset });
      else if (startOffset === fetchOffset && request.verifying) position.verified = true;
      else await this.#diverge(cursor);
    }
    if (overtaken.size > 0) await this.#recordGaps(overtaken);
  }

  async #recordGaps(
    overtaken: ReadonlyMap<string, Asked & Readonly<{ brokerStart: bigint }>>,
  ): Promise<void> {
    const { journal, logger, instruments, gaps } = this.context;
    const cursors = [...overtaken.values()].map(({ cursor }) => cursor);
    await this.buffer.drain();
    const changes = await editArchives(
      journal,
      cursors.map(({ id }) => id),
      (archive) => {
        const request = overtaken.get(partitionKey(archive));
        if (request?.position.cuts !== archive.cuts) return [];
        const gap = gapBefore(archive, request.brokerStart);
        const isAccepted = gaps === 'skip' || archive.acceptedUntilOffset >= request.brokerStart;
        return gap.length > 0 && isAccepted ? acceptance(archive, request.brokerStart) : gap;
      },
    );
    for (const change of changes) {
      const cursor = change.kind === 'gap' && overtaken.get(partitionKey(change.log))?.cursor;
      if (!cursor) continue;
      const { startOffset, endOffset } = change;
      instruments.lostOffsets.add(Number(endOffset - startOffset), { topic: cursor.id.topicName });
      const remedy = gaps === 'wait' ? 'Consumers wait here until you run hedgerow accept-gap' : undefined;
      const fields = {
        ...cursor.logFields,
        firstOffset: `${startOffset}`,
        lastOffset: `${endOffset - 1n}`,
        remedy,
      };
      logger.error(fields, 'The broker deleted records before they were archived');
    }
    await this.#reread(cursors);
  }

  async #diverge(cursor: Cursor): Promise<void> {
    const { journal, logger, instruments } = this.context;
    try {
      await this.buffer.drain(); // What was read before the broker lost it may exist nowhere else.
      const cut = await followDivergence(journal, cursor.id, () => describeLog(this.session, cursor));
      await this.#reread([cursor]);
      if (!cut) throw new Error("The broker's log does not continue the archive yet");
      instruments.divergences.add(1, { topic: cursor.id.topicName });
      logger.error(
        { ...cursor.logFields, offset: `${cut.endOffset}`, setAsideAs: cut.aside.topicName },
        "The broker's log has diverged from the archive, which now follows the broker from this offset",
      );
      this.context.requestRefresh();
    } catch (error) {
      this.#fail([cursor], reasonOf(error));
    }
  }
}
