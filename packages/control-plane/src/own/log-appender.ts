import type { LastBatch, UploadedObject } from '../archive-index.js';
import type { AbortedRange, PartitionId } from '../batch-index.js';
import type { Run } from '../own-index.js';
import { PARTITION_COLUMNS } from '../read-statements.js';
import { abortedToText } from '../rows.js';
import { bigintOf, type Columns, type Dialect, type Queryable, type Row } from '../sql/database.js';

/** A log as it will be once the transaction commits. */
export type OpenLog = PartitionId & {
  readonly logStartOffset: bigint;
  readonly archived: boolean;
  readonly logAppendTime: boolean;
  highWatermark: bigint;
  peakTimestamp: bigint;
  addedBytes: number;
  lastBatch: LastBatch | null;
};

export type NewRow = Omit<Run, keyof PartitionId> &
  Readonly<{
    baseOffset: bigint;
    lastOffset: bigint;
    verbatimCrc?: number;
    committedAtMs?: number;
    aborted?: readonly AbortedRange[];
  }>;

export type NewFile = Readonly<{ fileId: bigint; committedAtMs: number }>;

const BATCH_COLUMNS: Columns = {
  ...PARTITION_COLUMNS,
  base_offset: 'bigint',
  last_offset: 'bigint',
  file_id: 'bigint',
  byte_offset: 'bigint',
  byte_size: 'bigint',
  timestamp_type: 'integer',
  log_append_timestamp: 'bigint',
  batch_max_timestamp: 'bigint',
  peak_timestamp: 'bigint',
  verbatim_crc: 'bigint',
  aborted: 'text',
};

const LOG_COLUMNS: Columns = {
  ...PARTITION_COLUMNS,
  high_watermark: 'bigint',
  peak_timestamp: 'bigint',
  added_bytes: 'bigint',
  leader_epoch: 'integer',
  crc: 'bigint',
};

export function partitionKey({ topicId, partition }: PartitionId): string {
  return `${topicId}/${partition}`;
}

export function comparePartitions(a: PartitionId, b: PartitionId): number {
  return a.topicId === b.topicId ? a.partition - b.partition : a.topicId < b.topicId ? -1 : 1;
}

/** Turns a claim into a file. It throws once the janitor has withdrawn the claim, since the object may be gone. */
export async function commitFile(
  transaction: Queryable,
  object: UploadedObject,
  nowMs: number,
): Promise<NewFile> {
  const [row] = await transaction.query(
    `UPDATE files SET state = 'uploaded', size = $2, changed_at = $3
     WHERE object_key = $1 AND state = 'uploading' RETURNING file_id`,
    [object.key, object.size, nowMs],
  );
  if (!row)
    throw new Error('The object cannot be committed: its upload was never claimed, or was given up on');
  return { fileId: bigintOf(row[0]), committedAtMs: nowMs };
}

/** Starts the grace period of a file that no row refers to. */
export async function retireFileIfEmpty(transaction: Queryable, file: NewFile): Promise<void> {
  await transaction.query(
    `UPDATE files SET state = 'deleting'
     WHERE file_id = $1 AND NOT EXISTS (SELECT 1 FROM batches WHERE file_id = $1)`,
    [file.fileId],
  );
}

/** A row of `batches`. `peakTimestamp` must be at least the time of this row and of every row before it. */
export function batchValues(
  log: PartitionId & Readonly<{ logAppendTime?: boolean }>,
  file: NewFile,
  row: NewRow,
  peakTimestamp: bigint,
): Row {
  return [
    log.topicId,
    log.partition,
    row.baseOffset,
    row.lastOffset,
    file.fileId,
    row.byteOffset,
    row.byteSize,
    Number(log.logAppendTime ?? false),
    row.committedAtMs ?? file.committedAtMs,
    row.maxTimestamp,
    peakTimestamp,
    row.verbatimCrc ?? null,
    abortedToText(row.aborted ?? []),
  ];
}

export async function insertBatches(
  transaction: Queryable,
  dialect: Dialect,
  rows: readonly Row[],
): Promise<void> {
  const names = Object.keys(BATCH_COLUMNS).join(', ');
  await transaction.query(
    `INSERT INTO batches (${names}) SELECT ${names} FROM (${dialect.selectRows(BATCH_COLUMNS)}) w`,
    dialect.bindRows(BATCH_COLUMNS, rows),
  );
}

/** Adds rows to many logs with a fixed number of statements. */
export class LogAppender {
  readonly #logs = new Map<string, OpenLog>();
  readonly #rows: Row[] = [];

  constructor(
    private readonly transaction: Queryable,
    private readonly dialect: Dialect,
  ) {}

  async open(partitions: readonly PartitionId[]): Promise<void> {
    const unread = partitions.filter((id) => !this.log(id));
    const distinct = [...new Map(unread.map((id) => [partitionKey(id), id])).values()];
    if (distinct.length === 0) return;
    const rows = await this.transaction.query(
      `SELECT w.topic_id, w.partition, l.log_start_offset, l.high_watermark, l.peak_timestamp, l.archived,
         (SELECT timestamp_type FROM topics WHERE topic_id = w.topic_id)
       FROM (${this.dialect.selectRows(PARTITION_COLUMNS)}) w
       JOIN ${this.dialect.firstRow('logs', 'l', 'topic_id = w.topic_id AND partition = w.partition')}`,
      this.dialect.bindRows(
        PARTITION_COLUMNS,
        distinct.map((id) => [id.topicId, id.partition]),
      ),
    );
    for (const [topicId, partition, start, watermark, peak, archived, timestampType] of rows) {
      const log: OpenLog = {
        topicId: String(topicId),
        partition: Number(partition),
        logStartOffset: bigintOf(start),
        archived: Number(archived) === 1,
        logAppendTime: Number(timestampType) === 1,
        highWatermark: bigintOf(watermark),
        peakTimestamp: bigintOf(peak),
        addedBytes: 0,
        lastBatch: null,
      };
      this.#logs.set(partitionKey(log), log);
    }
  }

  log(partition: PartitionId): OpenLog | undefined {
    return this.#logs.get(partitionKey(partition));
  }

  append(log: OpenLog, file: NewFile, row: NewRow): void {
    const time = log.logAppendTime ? BigInt(file.committedAtMs) : row.maxTimestamp;
    if (time > log.peakTimestamp) log.peakTimestamp = time;
    log.highWatermark = row.lastOffset + 1n;
    log.addedBytes += row.byteSize;
    this.#rows.push(batchValues(log, file, row, log.peakTimestamp));
  }

  async save(): Promise<void> {
    const { transaction, dialect } = this;
    if (this.#rows.length === 0) return;
    await insertBatches(transaction, dialect, this.#rows);
    const changed = [...this.#logs.values()]
      .filter((log) => log.addedBytes > 0)
      .map(({ topicId, partition, highWatermark, peakTimestamp, addedBytes, lastBatch }) => [
        ...[topicId, partition, highWatermark, peakTimestamp, addedBytes],
        ...[lastBatch?.leaderEpoch ?? null, lastBatch?.crc ?? null],
      ]);
    await transaction.query(
      `UPDATE logs SET high_watermark = w.high_watermark, peak_timestamp = w.peak_timestamp,
         byte_size = logs.byte_size + w.added_bytes, last_leader_epoch = w.leader_epoch, last_batch_crc = w.crc
       FROM (${dialect.selectRows(LOG_COLUMNS)}) w WHERE logs.topic_id = w.topic_id AND logs.partition = w.partition`,
      dialect.bindRows(LOG_COLUMNS, changed),
    );
  }
}
