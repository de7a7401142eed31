import type { Clock } from '@hedgerow/runtime';
import type { UploadedObject } from '../archive-index.js';
import type { PartitionId } from '../batch-index.js';
import type {
  GroupOffset,
  LoadedObject,
  OwnIndex,
  ProducedRun,
  ProduceOutcome,
  Topic,
} from '../own-index.js';
import { OWN_LAYOUT } from '../read-statements.js';
import { bigintOf, type Database, type Row } from '../sql/database.js';
import { type Databases, SqlBatchIndex } from '../sql-batch-index.js';
import { SqlArchiveIndex } from './archives/sql-archive-index.js';
import * as commits from './commits.js';
import { MARKER_TABLE } from './migrations.js';
import * as topics from './topics.js';
import { dropPendingRows, IN_PARTITION, raiseLogStart, removeTopic } from './trimming.js';

export class SqlOwnIndex extends SqlBatchIndex implements OwnIndex {
  readonly id: string;
  readonly archives: SqlArchiveIndex;
  readonly #database: Database;
  readonly #clock: Clock;

  constructor(id: string, databases: Databases, clock: Clock) {
    super(databases, OWN_LAYOUT);
    this.id = id;
    this.archives = new SqlArchiveIndex(databases.primary, clock);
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
    const existed = await this.#database.transaction(async (transaction) => {
      const known = await transaction.query('SELECT 1 FROM topics WHERE topic_id = $1', [topicId]);
      if (known.length > 0) await removeTopic(transaction, topicId);
      return known.length > 0;
    });
    await dropPendingRows(this.#database, this.#clock);
    return existed;
  }

  async listLogSizes(): ReturnType<OwnIndex['listLogSizes']> {
    const rows = await this.#database.query('SELECT topic_id, partition, byte_size FROM logs');
    return rows.map(([topicId, partition, bytes]) => ({
      topicId: String(topicId),
      partition: Number(partition),
      byteSize: Number(bytes),
    }));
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
    const sql = "INSERT INTO files (object_key, size, state, changed_at) VALUES ($1, 0, 'uploading', $2)";
    await this.#write(sql, [key, this.#clock.epochMs()]);
  }

  commitProduce(object: UploadedObject, runs: readonly ProducedRun[]): Promise<ProduceOutcome[]> {
    return commits.commitProduce(this.#database, object, runs, this.#clock.epochMs());
  }

  loadObjects(objects: readonly LoadedObject[]): Promise<void> {
    return commits.loadObjects(this.#database, objects);
  }

  async trim(partition: PartitionId, offset: bigint): Promise<bigint | null> {
    const logStartOffset = await this.#database.transaction(async (transaction) => {
      const [log] = await transaction.query(
        `SELECT log_start_offset FROM logs WHERE ${IN_PARTITION} AND archived = 0`,
        [partition.topicId, partition.partition],
      );
      if (!log) return null;
      if (bigintOf(log[0]) >= offset) return bigintOf(log[0]);
      await raiseLogStart(transaction, partition, offset);
      return offset;
    });
    await dropPendingRows(this.#database, this.#clock);
    return logStartOffset;
  }

  async sweep(maxUploadAgeMs: number): Promise<void> {
    await dropPendingRows(this.#database, this.#clock);
    const nowMs = this.#clock.epochMs();
    await this.#write(
      `UPDATE files SET state = 'deleting', changed_at = $1
       WHERE state = 'uploading' AND origin = 'produced' AND changed_at <= $2`,
      [nowMs, nowMs - maxUploadAgeMs],
    );
  }

  async listDeletableFiles(graceMs: number, limit: number): Promise<string[]> {
    const rows = await this.#database.query(
      "SELECT object_key FROM files WHERE state = 'deleting' AND changed_at <= $1 ORDER BY changed_at LIMIT $2",
      [this.#clock.epochMs() - graceMs, limit],
    );
    return rows.map(([key]) => String(key));
  }

  async postponeFiles(keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      await this.#write("UPDATE files SET changed_at = $1 WHERE object_key = $2 AND state <> 'uploaded'", [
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
