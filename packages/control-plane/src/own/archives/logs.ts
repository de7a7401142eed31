import type { Archive, ArchiveState, Gap } from '../../archive-index.js';
import type { PartitionId } from '../../batch-index.js';
import { PARTITION_COLUMNS } from '../../read-statements.js';
import { bigintOf, type Columns, type Dialect, type Queryable, type Row } from '../../sql/database.js';
import { partitionKey } from '../log-appender.js';
import { changeGaps, gapOf } from './gaps.js';

const LOG_COLUMNS: Columns = {
  ...PARTITION_COLUMNS,
  topic_name: 'text',
  cluster_id: 'text',
  log_start_offset: 'bigint',
  high_watermark: 'bigint',
  last_leader_epoch: 'integer',
  last_batch_crc: 'bigint',
  accepted_until: 'bigint',
  withheld: 'integer',
  cuts: 'integer',
  set_aside_from: 'text',
  opened_at: 'bigint',
  byte_size: 'bigint',
  revision: 'bigint',
};
const NAMES = Object.keys(LOG_COLUMNS);

export type NewLog = ArchiveState & Readonly<{ byteSize: number; revision: number; peakTimestamp: bigint }>;

function archiveOf(row: Row, gaps: ReadonlyMap<string, Gap[]>): Archive {
  const [topicId, partition, name, clusterId, start, next, epoch, crc, acceptedUntil, withheld, ...rest] =
    row;
  const [cuts, setAsideFrom, openedAt, bytes, revision, followedAt, problem] = rest;
  const id = { topicId: String(topicId), partition: Number(partition) };
  return {
    ...id,
    topicName: String(name),
    clusterId: String(clusterId),
    logStartOffset: bigintOf(start),
    nextOffset: bigintOf(next),
    lastBatch: crc === null ? null : { leaderEpoch: Number(epoch), crc: Number(crc) },
    gaps: gaps.get(partitionKey(id)) ?? [],
    acceptedUntilOffset: bigintOf(acceptedUntil),
    withheld: Number(withheld) === 1,
    cuts: Number(cuts),
    setAsideFrom: setAsideFrom as string | null,
    openedAtMs: Number(openedAt),
    byteSize: Number(bytes),
    revision: Number(revision),
    followedAtMs: Number(followedAt),
    problem: problem as string | null,
  };
}

export async function readArchives(
  database: Queryable,
  dialect: Dialect,
  partitions?: readonly PartitionId[],
): Promise<Archive[]> {
  const asked = `(${dialect.selectRows(PARTITION_COLUMNS)}) w`;
  const logs = partitions
    ? `${asked} ${dialect.probeJoin} ${dialect.firstRow('logs', 'l', 'topic_id = w.topic_id AND partition = w.partition')}`
    : 'logs l';
  const distinct =
    partitions && new Map(partitions.map((id) => [partitionKey(id), [id.topicId, id.partition]]));
  const parameters = distinct ? dialect.bindRows(PARTITION_COLUMNS, [...distinct.values()]) : [];
  const rows = await database.query(
    `SELECT ${[...NAMES, 'followed_at', 'problem'].map((name) => `l.${name}`)}
     FROM ${logs} WHERE l.archived = 1 ORDER BY l.topic_id, l.partition`,
    parameters,
  );
  const gapRows = await database.query(
    `SELECT g.topic_id, g.partition, g.start_offset, g.end_offset, g.accepted
     FROM ${logs} CROSS JOIN gaps g WHERE g.topic_id = l.topic_id AND g.partition = l.partition ORDER BY g.start_offset`,
    parameters,
  );
  const gaps = new Map<string, Gap[]>();
  for (const [topicId, partition, ...gap] of gapRows) {
    const key = partitionKey({ topicId: String(topicId), partition: Number(partition) });
    gaps.getOrInsert(key, []).push(gapOf(gap));
  }
  return rows.map((row) => archiveOf(row, gaps));
}

/** Replaces any logs of the same partitions. */
export async function writeLogs(
  transaction: Queryable,
  dialect: Dialect,
  logs: readonly NewLog[],
): Promise<void> {
  const columns: Columns = { ...LOG_COLUMNS, peak_timestamp: 'bigint' };
  const names = Object.keys(columns);
  const rows = logs.map((log) => [
    ...[log.topicId, log.partition, log.topicName, log.clusterId, log.logStartOffset, log.nextOffset],
    ...[log.lastBatch?.leaderEpoch ?? null, log.lastBatch?.crc ?? null, log.acceptedUntilOffset],
    ...[Number(log.withheld), log.cuts, log.setAsideFrom, log.openedAtMs, log.byteSize, log.revision],
    log.peakTimestamp,
  ]);
  await transaction.query(
    `INSERT INTO logs (${names}, archived) SELECT ${names}, 1 FROM (${dialect.selectRows(columns)}) w WHERE true
     ON CONFLICT (topic_id, partition) DO UPDATE SET ${names.slice(2).map((name) => `${name} = excluded.${name}`)}`,
    dialect.bindRows(columns, rows),
  );
  for (const log of logs) if (log.gaps.length > 0) await changeGaps(transaction, log, () => log.gaps);
}
