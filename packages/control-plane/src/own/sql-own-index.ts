import type { Clock } from '@hedgerow/runtime';
import type { PartitionId } from '../batch-index.js';
import type {
  Archive,
  ArchiveAppend,
  Gap,
  GroupOffset,
  LoadedObject,
  NewArchive,
  OwnIndex,
  ProducedRun,
  ProduceOutcome,
  Retention,
  Topic,
  UploadedObject,
} from '../own-index.js';
import { OWN_LAYOUT } from '../read-statements.js';
import { bigintOf, type Database, type Row } from '../sql/database.js';
import { type Databases, SqlBatchIndex } from '../sql-batch-index.js';
import * as commits from './commits.js';
import { MARKER_TABLE } from './migrations.js';
import * as topics from './topics.js';
import { dropPendingRows, raiseLogStart, recordGap, removeTopic, retainedFrom } from './trimming.js';

function archiveOf(row: Row): Archive {
  const [topicId, partition, topicName, clusterId, start, next, bytes, epoch, crc, stoppedReason, withheld] =
    row;
  return {
    topicId: String(topicId),
    partition: Number(partition),
    topicName: String(topicName),
    clusterId: String(clusterId),
    logStartOffset: bigintOf(start),
    nextOffset: bigintOf(next),
    byteSize: Number(bytes),
    lastBatch: crc === null ? null : { leaderEpoch: Number(epoch), crc: Number(crc) },
    stoppedReason: stoppedReason as string | null,
    withheld: Number(withheld) === 1,
  };
}

export class SqlOwnIndex extends SqlBatchIndex implements OwnIndex {
  readonly id: string;
  readonly #database: Database;
  readonly #clock: Clock;

  constructor(id: string, databases: Databases, clock: Clock) {
    super(databases, OWN_LAYOUT);
    this.id = id;
    this.#database = databases.primary;
    this.#clock = clock;
  }

  createTopic(topic: Parameters<OwnIndex['createTopic']>[0]): Promise<Topic | null> {
    return topics.createTopic(this.#database, topic);
  }

  setTopicSettings(topicId: string, settings: Topic['settings']): Promise<Topic | null> {
    return topics.setTopicSettings(this.#database, topicId, settings);
  }

  listTopics(): Promise<Topic[]> {
    return topics.listTopics(this.#database);
  }

  addPartitions(topicId: string, partitionCount: number): Promise<Topic | null> {
    return topics.addPartitions(this.#database, topicId, partitionCount);
  }

  async deleteTopic(topicId: string): Promise<boolean> {
    const existed = await removeTopic(this.#database, topicId);
    await dropPendingRows(this.#database, this.#clock);
    return existed;
  }

  async nextProducerId(): Promise<bigint> {
    const [row] = await this.#write(
      `UPDATE ${MARKER_TABLE} SET next_producer_id = next_producer_id + 1 RETURNING next_producer_id`,
    );
    return bigintOf(row?.[0]);
  }

  commitGroupOffsets(groupId: string, offsets: readonly GroupOffset[]): Promise<void> {
    return topics.commitGroupOffsets(this.#database, groupId, offsets);
  }

  readGroupOffsets(groupId: string): Promise<GroupOffset[]> {
    return topics.readGroupOffsets(this.#database, groupId);
  }

  listGroups(): Promise<string[]> {
    return topics.listGroups(this.#database);
  }

  deleteGroup(groupId: string): Promise<void> {
    return topics.deleteGroup(this.#database, groupId);
  }

  async beginUpload(key: string): Promise<void> {
    const sql = "INSERT INTO files (object_key, size, state, state_since) VALUES ($1, 0, 'uploading', $2)";
    await this.#write(sql, [key, this.#clock.epochMs()]);
  }

  commitProduce(object: UploadedObject, runs: readonly ProducedRun[]): Promise<ProduceOutcome[]> {
    return commits.commitProduce(this.#database, object, runs, this.#clock.epochMs());
  }

  loadObjects(objects: readonly LoadedObject[]): Promise<void> {
    return commits.loadObjects(this.#database, objects);
  }

  commitArchive(object: UploadedObject, appends: readonly ArchiveAppend[]): Promise<boolean[]> {
    return commits.commitArchive(this.#database, object, appends, this.#clock.epochMs());
  }

  createArchives(archives: readonly NewArchive[]): Promise<void> {
    const { dialect } = this.#database;
    return this.#database.transaction(async (transaction) => {
      await topics.createMissingLogs(transaction, dialect, archives);
      const topicIds = archives.map(({ topicId }) => topicId);
      await topics.markFollowed(transaction, dialect, topicIds, this.#clock.epochMs());
    });
  }

  markFollowed(topicIds: readonly string[]): Promise<void> {
    const { dialect } = this.#database;
    return this.#database.transaction((transaction) =>
      topics.markFollowed(transaction, dialect, topicIds, this.#clock.epochMs()),
    );
  }

  async listArchives(): Promise<Archive[]> {
    const rows = await this.#database.query(
      `SELECT topic_id, partition, topic_name, cluster_id, log_start_offset, high_watermark, byte_size,
         last_leader_epoch, last_batch_crc, stopped_reason, withheld
       FROM logs WHERE archived = 1 ORDER BY topic_id, partition`,
    );
    return rows.map(archiveOf);
  }

  async stopArchive(
    { topicId, partition }: PartitionId,
    stop: Parameters<OwnIndex['stopArchive']>[1],
  ): Promise<void> {
    await this.#write(
      'UPDATE logs SET stopped_reason = $3, withheld = $4 WHERE topic_id = $1 AND partition = $2 AND archived = 1',
      [topicId, partition, stop.reason, Number(stop.withhold)],
    );
  }

  recordGap(gap: Gap): Promise<bigint> {
    return recordGap(this.#database, gap);
  }

  async listGaps(): Promise<Gap[]> {
    const rows = await this.#database.query(
      'SELECT topic_id, partition, start_offset, end_offset FROM gaps ORDER BY topic_id, partition, start_offset',
    );
    return rows.map(([topicId, partition, start, end]) => ({
      topicId: String(topicId),
      partition: Number(partition),
      startOffset: bigintOf(start),
      endOffset: bigintOf(end),
    }));
  }

  async trim(partition: PartitionId, offset: bigint): Promise<bigint | null> {
    const logStartOffset = await raiseLogStart(this.#database, partition, offset);
    await dropPendingRows(this.#database, this.#clock);
    return logStartOffset;
  }

  async enforceRetention(retention: Retention): Promise<void> {
    if (retention.maxAgeMs === Infinity && retention.maxBytes === Infinity) return;
    await dropPendingRows(this.#database, this.#clock); // Sizes count rows that are still to be dropped.
    for (const archive of await this.listArchives()) {
      if (archive.clusterId !== retention.clusterId) continue;
      if (archive.stoppedReason !== null || !retention.includesTopic(archive.topicName)) continue;
      const offset = await retainedFrom(this.#database, archive, retention, this.#clock.epochMs());
      if (offset > archive.logStartOffset) await this.trim(archive, offset);
    }
  }

  async sweep(maxUploadAgeMs: number): Promise<void> {
    await dropPendingRows(this.#database, this.#clock);
    const nowMs = this.#clock.epochMs();
    await this.#write(
      "UPDATE files SET state = 'deleting', state_since = $1 WHERE state = 'uploading' AND state_since <= $2",
      [nowMs, nowMs - maxUploadAgeMs],
    );
  }

  async listDeletableFiles(graceMs: number, limit: number): Promise<string[]> {
    const rows = await this.#database.query(
      "SELECT object_key FROM files WHERE state = 'deleting' AND state_since <= $1 ORDER BY state_since LIMIT $2",
      [this.#clock.epochMs() - graceMs, limit],
    );
    return rows.map(([key]) => String(key));
  }

  async postponeFiles(keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      await this.#write('UPDATE files SET state_since = $1 WHERE object_key = $2', [
        this.#clock.epochMs(),
        key,
      ]);
    }
  }

  forgetFiles(keys: readonly string[]): Promise<void> {
    return this.#database.transaction(async (transaction) => {
      for (const key of keys) {
        await transaction.query("DELETE FROM files WHERE object_key = $1 AND state = 'deleting'", [key]);
      }
    });
  }

  #write(sql: string, parameters: Row = []): Promise<Row[]> {
    return this.#database.transaction((transaction) => transaction.query(sql, parameters));
  }
}
