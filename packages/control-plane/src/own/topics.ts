import { randomUUID } from 'node:crypto';
import type { GroupOffset, OwnIndex, Topic } from '../own-index.js';
import { PARTITION_COLUMNS } from '../read-statements.js';
import {
  bigintOf,
  type Columns,
  type Database,
  type Dialect,
  type Queryable,
  type Row,
} from '../sql/database.js';

const TOPIC_COLUMNS = 'topic_id, topic_name, partition_count, timestamp_type, settings';
const NEW_LOG_COLUMNS: Columns = { ...PARTITION_COLUMNS, topic_name: 'text' };

function topicOf([topicId, name, partitionCount, timestampType, settings]: Row): Topic {
  return {
    topicId: String(topicId),
    name: String(name),
    partitionCount: Number(partitionCount),
    logAppendTime: Number(timestampType) === 1,
    settings: JSON.parse(String(settings)),
  };
}

async function createMissingLogs(transaction: Queryable, dialect: Dialect, topic: Topic): Promise<void> {
  const rows = Array.from({ length: topic.partitionCount }, (_, partition) => [
    topic.topicId,
    partition,
    topic.name,
  ]);
  await transaction.query(
    `INSERT INTO logs (topic_id, partition, topic_name, log_start_offset, high_watermark, archived)
     SELECT topic_id, partition, topic_name, 0, 0, 0 FROM (${dialect.selectRows(NEW_LOG_COLUMNS)}) w
     WHERE NOT EXISTS (SELECT 1 FROM deleted_topics WHERE topic_id = w.topic_id) ON CONFLICT DO NOTHING`,
    dialect.bindRows(NEW_LOG_COLUMNS, rows),
  );
}

/** `sql` returns the topic if it changed. */
function changeTopic(database: Database, sql: string, parameters: Row): Promise<Topic | null> {
  return database.transaction(async (transaction) => {
    const [row] = await transaction.query(`${sql} RETURNING ${TOPIC_COLUMNS}`, parameters);
    if (!row) return null;
    const topic = topicOf(row);
    await createMissingLogs(transaction, database.dialect, topic);
    return topic;
  });
}

export function createTopic(
  database: Database,
  topic: Parameters<OwnIndex['createTopic']>[0],
): Promise<Topic | null> {
  const { topicId = randomUUID(), name, partitionCount, logAppendTime, settings = {} } = topic;
  const sql = 'INSERT INTO topics VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING';
  return changeTopic(database, sql, [
    topicId,
    name,
    partitionCount,
    Number(logAppendTime),
    JSON.stringify(settings),
  ]);
}

export function setTopicSettings(
  database: Database,
  topicId: string,
  settings: Topic['settings'],
): Promise<Topic | null> {
  const sql = 'UPDATE topics SET settings = $2 WHERE topic_id = $1';
  return changeTopic(database, sql, [topicId, JSON.stringify(settings)]);
}

export function addPartitions(
  database: Database,
  topicId: string,
  partitionCount: number,
): Promise<Topic | null> {
  const sql = 'UPDATE topics SET partition_count = $2 WHERE topic_id = $1 AND partition_count < $2';
  return changeTopic(database, sql, [topicId, partitionCount]);
}

export async function listTopics(database: Database): Promise<Topic[]> {
  return (await database.query(`SELECT ${TOPIC_COLUMNS} FROM topics ORDER BY topic_name`)).map(topicOf);
}

/** Clients choose group ids and metadata freely, and SQL text cannot hold a NUL. */
const toStored = (text: string): string => JSON.stringify(text);
const fromStored = (stored: unknown): string => JSON.parse(String(stored));

export function commitGroupOffsets(
  database: Database,
  groupId: string,
  offsets: readonly GroupOffset[],
): Promise<void> {
  return database.transaction(async (transaction) => {
    for (const { topicId, partition, offset, leaderEpoch, metadata } of offsets) {
      await transaction.query(
        `INSERT INTO group_offsets SELECT $1, topic_id, partition, $4, $5, $6 FROM logs
         WHERE topic_id = $2 AND partition = $3 ON CONFLICT (group_id, topic_id, partition)
         DO UPDATE SET committed_offset = $4, leader_epoch = $5, metadata = $6`,
        [
          toStored(groupId),
          topicId,
          partition,
          offset,
          leaderEpoch,
          metadata === null ? null : toStored(metadata),
        ],
      );
    }
  });
}

export async function readGroupOffsets(database: Database, groupId: string): Promise<GroupOffset[]> {
  const rows = await database.query(
    `SELECT topic_id, partition, committed_offset, leader_epoch, metadata FROM group_offsets
     WHERE group_id = $1 ORDER BY topic_id, partition`,
    [toStored(groupId)],
  );
  return rows.map(([topicId, partition, offset, leaderEpoch, metadata]) => ({
    topicId: String(topicId),
    partition: Number(partition),
    offset: bigintOf(offset),
    leaderEpoch: Number(leaderEpoch),
    metadata: metadata === null ? null : fromStored(metadata),
  }));
}

export async function listGroups(database: Database): Promise<string[]> {
  const rows = await database.query('SELECT DISTINCT group_id FROM group_offsets ORDER BY group_id');
  return rows.map(([groupId]) => fromStored(groupId));
}

export async function deleteGroup(database: Database, groupId: string): Promise<void> {
  await database.transaction((transaction) =>
    transaction.query('DELETE FROM group_offsets WHERE group_id = $1', [toStored(groupId)]),
  );
}
