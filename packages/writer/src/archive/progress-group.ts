import {
  ErrorCode,
  errorName,
  FindCoordinator,
  Metadata,
  OffsetCommit,
  OffsetFetch,
} from '@hedgerow/protocol';
import { type Clock, sleep } from '@hedgerow/runtime';
import { ArchiveRefusal } from '../bucket/documents.js';
import { SECOND_ARCHIVE } from '../bucket/open-journal.js';
import type { BrokerSession } from './broker-session.js';
import type { Cluster } from './cluster.js';
import type { Cursor } from './cursor.js';

const METADATA_PREFIX = 'hedgerow-archive:';
const COORDINATOR_WAIT_MS = 30_000;
const RETRY_MS = 250;
/** The broker expires the offsets of a group without members some days after their last commit (KIP-211). */
const RENEW_MS = 3_600_000;
const COORDINATOR_MOVING: readonly number[] = [
  ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
  ErrorCode.COORDINATOR_NOT_AVAILABLE,
  ErrorCode.NOT_COORDINATOR,
];

class GroupError extends Error {
  constructor(readonly code: number) {
    const denied = code === ErrorCode.GROUP_AUTHORIZATION_FAILED;
    super(
      errorName(code) +
        (denied ? ': allow the archiver READ on the group that reader.archive.group.id names' : ''),
    );
  }
}

function check(code: number): void {
  if (code !== ErrorCode.NONE) throw new GroupError(code);
}

const isMoving = (error: unknown): boolean =>
  error instanceof GroupError && COORDINATOR_MOVING.includes(error.code);

/** The consumer group that shows an archive's progress. Nobody joins it, and nothing resumes from it. */
export class ProgressGroup {
  readonly #committed = new WeakMap<Cursor, Readonly<{ offset: bigint; at: number }>>();

  constructor(
    private readonly groupId: string,
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {}

  /** For an index that knows no archive. Resolves with false if the archiver may not read the group. */
  async requireNoOtherArchive(indexId: string): Promise<boolean> {
    const ids = await this.#archiveIds();
    if (ids === null) return false;
    if (ids.length === 0 || ids.includes(indexId)) return true;
    throw new ArchiveRefusal(
      `The Kafka group ${this.groupId} shows an archive (${ids.join(', ')}) of which this index knows nothing. ` +
        `Point inkless.storage.* and reader.index.* or reader.data.dir at it; if only its index is lost, run hedgerow reindex. ${SECOND_ARCHIVE}`,
    );
  }

  /** Commits the offsets that have changed. A coordinator that is not ready yet gets them the next time. */
  async commit(archiveId: string, cursors: readonly Cursor[]): Promise<void> {
    const at = this.clock.now();
    const due = cursors.flatMap((cursor) => {
      const [offset, last] = [cursor.stored?.offset, this.#committed.get(cursor)];
      const isCurrent = last !== undefined && last.offset === offset && at - last.at < RENEW_MS;
      return offset === undefined || isCurrent ? [] : [{ id: cursor.id, cursor, offset }];
    });
    if (due.length === 0) return;
    const topics = [...Map.groupBy(due, ({ id }) => id.topicName)].map(([name, own]) => ({
      name,
      partitions: own.map(({ id, offset }) => ({
        partitionIndex: id.partition,
        committedOffset: offset,
        committedMetadata: METADATA_PREFIX + archiveId,
      })),
    }));
    try {
      const answer = await (await this.#coordinator()).ask(OffsetCommit, { groupId: this.groupId, topics });
      for (const { errorCode } of answer.topics.flatMap(({ partitions }) => partitions)) check(errorCode);
      for (const { cursor, offset } of due) this.#committed.set(cursor, { offset, at });
    } catch (error) {
      if (!isMoving(error)) throw error;
    }
  }

  async #archiveIds(): Promise<string[] | null> {
    const offsetsTopic = { topics: [{ name: '__consumer_offsets' }], allowAutoTopicCreation: false };
    const { topics } = await this.cluster.askAny((session) => session.ask(Metadata, offsetsTopic));
    // No group has committed anything, and the cluster may be too small ever to have a coordinator.
    if (topics[0]?.errorCode === ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) return [];
    for (const giveUpAt = this.clock.now() + COORDINATOR_WAIT_MS; ; await sleep(this.clock, RETRY_MS)) {
      try {
        const answer = await (await this.#coordinator()).ask(OffsetFetch, {
          groupId: this.groupId,
          topics: null,
        });
        check(answer.errorCode);
        const texts = new Set(
          answer.topics.flatMap(({ partitions }) => partitions.map(({ metadata }) => metadata ?? '')),
        );
        return [...texts]
          .filter((text) => text.startsWith(METADATA_PREFIX))
          .map((text) => text.slice(METADATA_PREFIX.length));
      } catch (error) {
        if (!(error instanceof GroupError)) throw error;
        if (error.code === ErrorCode.GROUP_AUTHORIZATION_FAILED) return null;
        if (isMoving(error) && this.clock.now() < giveUpAt) continue;
        throw new Error(
          `Cannot tell from the Kafka group ${this.groupId} whether an archive exists: ${error.message}`,
        );
      }
    }
  }

  async #coordinator(): Promise<BrokerSession> {
    const found = await this.cluster.askAny((session) => session.ask(FindCoordinator, { key: this.groupId }));
    check(found.errorCode);
    return this.cluster.sessionWith(found);
  }
}
