import {
  type AppendedSection,
  type ArchiveChange,
  EVERY_OFFSET,
  type JournalEntry,
} from '../../archive-index.js';
import type { PartitionId } from '../../batch-index.js';
import { PARTITION_COLUMNS } from '../../read-statements.js';
import { bigintOf, type Columns, type Dialect, type Queryable, type Row } from '../../sql/database.js';
import { batchValues, insertBatches, LogAppender, type NewFile, partitionKey } from '../log-appender.js';
import {
  type DeletionTimes,
  dropSomeRows,
  IN_PARTITION,
  markFiles,
  raiseLogStart,
  removeTopic,
  retireEmptyFiles,
} from '../trimming.js';
import { retireKeys, storeFiles } from './files.js';
import { changeGaps, gapsWithout } from './gaps.js';
import { type NewLog, readArchives, writeLogs } from './logs.js';

type Change<Kind> = Extract<ArchiveChange, { kind: Kind }>;

const EMPTY_LOG = { lastBatch: null, gaps: [], cuts: 0, setAsideFrom: null, byteSize: 0, peakTimestamp: -1n };
const RANGE_COLUMNS: Columns = { ...PARTITION_COLUMNS, first: 'bigint', last: 'bigint' };
const GROWTH_COLUMNS: Columns = { ...PARTITION_COLUMNS, bytes: 'bigint', revision: 'bigint' };

const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);

/** Applies journal entries within one transaction. A log's revision is the position of the last entry to reshape it. */
export class ChangeApplier {
  /** Appends that follow one another share their statements, which is most of a rebuild. */
  #appender: LogAppender;

  constructor(
    private readonly transaction: Queryable,
    private readonly dialect: Dialect,
    private readonly nowMs: number,
  ) {
    this.#appender = new LogAppender(transaction, dialect);
  }

  async apply(entry: JournalEntry): Promise<void> {
    for (const change of entry.changes) {
      if (change.kind === 'append') await this.#append(change, entry);
      else {
        await this.save();
        await this.#reshape(change, entry);
      }
    }
  }

  async save(): Promise<void> {
    await this.#appender.save();
    this.#appender = new LogAppender(this.transaction, this.dialect);
  }

  #reshape(change: Exclude<ArchiveChange, { kind: 'append' }>, entry: JournalEntry): Promise<unknown> {
    const { transaction, dialect } = this;
    switch (change.kind) {
      case 'open':
        return this.#open(change, entry);
      case 'merge':
        return this.#merge(change, entry);
      case 'gap': {
        const { startOffset, endOffset } = change;
        return changeGaps(transaction, change.log, (gaps) => [
          ...gaps,
          { startOffset, endOffset, accepted: false },
        ]);
      }
      case 'accept':
        return this.#accept(change);
      case 'trim':
        return this.#trim(change, entry);
      case 'cut':
        return this.#cut(change, entry);
      case 'withhold':
        return transaction.query('UPDATE logs SET withheld = $2 WHERE topic_id = $1', [
          change.topicId,
          Number(change.withheld),
        ]);
      case 'delete':
        return removeTopic(transaction, change.topicId, [entry.atMs, null]);
      case 'abandon':
        return retireKeys(transaction, dialect, change.keys, this.nowMs);
    }
  }

  #in({ topicId, partition }: PartitionId, sql: string, ...parameters: Row): Promise<Row[]> {
    return this.transaction.query(sql, [topicId, partition, ...parameters]);
  }

  #open({ logs, refused }: Change<'open'>, { atMs, position }: JournalEntry): Promise<void> {
    const opened = logs.map(
      ({ startOffset, ...log }): NewLog => ({
        ...log,
        ...EMPTY_LOG,
        logStartOffset: startOffset,
        nextOffset: startOffset,
        acceptedUntilOffset: refused ? EVERY_OFFSET : 0n,
        withheld: refused,
        openedAtMs: atMs,
        revision: position,
      }),
    );
    return writeLogs(this.transaction, this.dialect, opened);
  }

  async #append(
    { object, partial, sections }: Change<'append'>,
    { atMs, position }: JournalEntry,
  ): Promise<void> {
    const idOf = await storeFiles(this.transaction, this.dialect, [
      { ...object, merges: 0, archivedAtMs: atMs, trimmedAtMs: null, expiredAtMs: partial ? atMs : null },
    ]);
    const file = { fileId: idOf(object.key), committedAtMs: atMs };
    for (const section of sections.filter(({ fillsGap }) => fillsGap))
      await this.#fill(section, file, position);
    await this.#appender.open(sections);
    for (const section of sections) {
      const log = this.#appender.log(section);
      if (!log) throw new Error(`Journal entry ${position} adds to an archive that the index lacks`);
      for (const row of section.rows) {
        if (row.lastOffset >= log.highWatermark) this.#appender.append(log, file, row);
        else if (!section.fillsGap) throw new Error(`Journal entry ${position} adds rows that the index has`);
      }
      log.lastBatch = section.lastBatch ?? log.lastBatch;
    }
  }

  /** Closes the gaps that the section covers, and adds those of its rows that lie below the watermark. */
  async #fill(section: AppendedSection, file: NewFile, position: number): Promise<void> {
    const { transaction, dialect } = this;
    await this.save();
    await changeGaps(transaction, section, (gaps) =>
      section.rows.reduce((rest, row) => gapsWithout(rest, row.baseOffset, row.lastOffset + 1n), gaps),
    );
    for (const row of section.rows) {
      const [next] = await this.#in(
        section,
        `SELECT peak_timestamp FROM batches WHERE ${IN_PARTITION} AND last_offset > $3 ORDER BY last_offset LIMIT 1`,
        row.lastOffset,
      );
      const [log] = await this.#in(
        section,
        `UPDATE logs SET byte_size = byte_size + $4, revision = $5,
           peak_timestamp = CASE WHEN peak_timestamp < $6 THEN $6 ELSE peak_timestamp END
         WHERE ${IN_PARTITION} AND high_watermark > $3 RETURNING peak_timestamp`,
        ...[row.lastOffset, row.byteSize, position, row.maxTimestamp],
      );
      if (!log) return;
      const peak = larger(bigintOf((next ?? log)[0]), row.maxTimestamp);
      await insertBatches(transaction, dialect, [batchValues(section, file, row, peak)]);
      await this.#in(
        section,
        `UPDATE batches SET peak_timestamp = $4 WHERE ${IN_PARTITION} AND last_offset > $3 AND peak_timestamp < $4`,
        ...[row.lastOffset, peak],
      );
    }
  }

  async #merge({ object, sections }: Change<'merge'>, { position, atMs }: JournalEntry): Promise<void> {
    const { transaction, dialect } = this;
    const rows = sections.flatMap((section) => section.rows.map((row) => ({ section, row })));
    const ranges = rows.map(({ section, row }) => [
      section.topicId,
      section.partition,
      row.baseOffset,
      row.lastOffset,
    ]);
    const replaced = await transaction.query(
      `DELETE FROM batches WHERE batch_id IN (
         SELECT b.batch_id FROM (${dialect.selectRows(RANGE_COLUMNS)}) w CROSS JOIN batches b
         WHERE b.topic_id = w.topic_id AND b.partition = w.partition AND b.last_offset BETWEEN w.first AND w.last)
       RETURNING topic_id, partition, last_offset, peak_timestamp, byte_size, file_id`,
      dialect.bindRows(RANGE_COLUMNS, ranges),
    );
    const peaks = new Map<string, bigint>();
    const growth = new Map(sections.map((section) => [partitionKey(section), 0]));
    const grow = (key: string, bytes: number): unknown => growth.set(key, (growth.get(key) ?? 0) + bytes);
    for (const [topicId, partition, lastOffset, peak, bytes] of replaced) {
      const key = partitionKey({ topicId: String(topicId), partition: Number(partition) });
      peaks.set(`${key}/${lastOffset}`, bigintOf(peak));
      grow(key, -Number(bytes));
    }
    const idOf = await storeFiles(transaction, dialect, [object]);
    const file = { fileId: idOf(object.key), committedAtMs: object.archivedAtMs };
    const values = rows.map(({ section, row }) => {
      const peak = peaks.get(`${partitionKey(section)}/${row.lastOffset}`);
      if (peak === undefined) throw new Error(`Journal entry ${position} merges rows that the index lacks`);
      grow(partitionKey(section), row.byteSize);
      return batchValues(section, file, row, peak);
    });
    await insertBatches(transaction, dialect, values);
    await transaction.query(
      `UPDATE logs SET byte_size = logs.byte_size + w.bytes, revision = w.revision
       FROM (${dialect.selectRows(GROWTH_COLUMNS)}) w WHERE logs.topic_id = w.topic_id AND logs.partition = w.partition`,
      dialect.bindRows(
        GROWTH_COLUMNS,
        sections.map((each) => [each.topicId, each.partition, growth.get(partitionKey(each)) ?? 0, position]),
      ),
    );
    const sources = [...new Set(replaced.map((row) => bigintOf(row[5])))];
    await markFiles(transaction, dialect, sources, [null, atMs]);
    await retireEmptyFiles(transaction, dialect, sources, this.nowMs);
  }

  async #accept({ log, untilOffset }: Change<'accept'>): Promise<void> {
    await changeGaps(this.transaction, log, (gaps) =>
      gaps.map((gap) => (gap.endOffset <= untilOffset ? { ...gap, accepted: true } : gap)),
    );
    await this.#in(log, `UPDATE logs SET accepted_until = $3 WHERE ${IN_PARTITION}`, untilOffset);
  }

  async #trim({ log, startOffset, cause }: Change<'trim'>, { atMs }: JournalEntry): Promise<void> {
    const times: DeletionTimes = cause === 'request' ? [atMs, null] : [null, atMs];
    // The other files are marked as their rows are dropped, a step at a time.
    const across = await this.#in(
      log,
      `SELECT file_id FROM (
         SELECT file_id, base_offset FROM batches WHERE ${IN_PARTITION} AND last_offset >= $3 ORDER BY last_offset LIMIT 1
       ) kept WHERE base_offset < $3`,
      startOffset,
    );
    await markFiles(
      this.transaction,
      this.dialect,
      across.map(([fileId]) => bigintOf(fileId)),
      times,
    );
    await raiseLogStart(this.transaction, log, startOffset, times);
    await changeGaps(this.transaction, log, (gaps) => gapsWithout(gaps, 0n, startOffset));
  }

  async #cut({ log, endOffset, lastBatch, rows, aside }: Change<'cut'>, entry: JournalEntry): Promise<void> {
    const { transaction, dialect } = this;
    // The cut may lower the log's start, and a trim that was still pending would then take new rows.
    while (await dropSomeRows(transaction, dialect, this.nowMs));
    const [archive] = await readArchives(transaction, dialect, [log]);
    if (!archive) throw new Error(`Journal entry ${entry.position} cuts an archive that the index lacks`);
    const lastOfSplit = rows.at(-1)?.lastOffset;
    if (lastOfSplit !== undefined) {
      const [[fileId, peak] = []] = await this.#in(
        log,
        `DELETE FROM batches WHERE ${IN_PARTITION} AND last_offset = $3 RETURNING file_id, peak_timestamp`,
        lastOfSplit,
      );
      const file = { fileId: bigintOf(fileId), committedAtMs: entry.atMs };
      await insertBatches(
        transaction,
        dialect,
        rows.map((row) => batchValues(log, file, row, bigintOf(peak))),
      );
    }
    const fromCut = `${IN_PARTITION} AND last_offset >= $3`;
    const [[count, bytes, peak] = []] = await this.#in(
      log,
      `SELECT count(*), COALESCE(sum(byte_size), 0), max(peak_timestamp) FROM batches WHERE ${fromCut}`,
      endOffset,
    );
    await this.#in(log, `UPDATE batches SET topic_id = $4 WHERE ${fromCut}`, endOffset, aside.topicId);
    const gaps = await changeGaps(transaction, log, (all) => gapsWithout(all, endOffset, EVERY_OFFSET));
    await this.#in(
      log,
      `UPDATE logs SET high_watermark = $3, log_start_offset = $4, byte_size = byte_size - $5, revision = $6,
         last_leader_epoch = $7, last_batch_crc = $8, accepted_until = 0, cuts = cuts + 1 WHERE ${IN_PARTITION}`,
      ...[endOffset, endOffset < archive.logStartOffset ? endOffset : archive.logStartOffset],
      ...[Number(bytes), entry.position, lastBatch?.leaderEpoch ?? null, lastBatch?.crc ?? null],
    );
    if (Number(count) === 0) return;
    await writeLogs(transaction, dialect, [
      {
        ...archive,
        ...aside,
        logStartOffset: larger(endOffset, archive.logStartOffset),
        gaps: gapsWithout(gaps, 0n, endOffset).map((gap) => ({ ...gap, accepted: true })),
        setAsideFrom: log.topicId,
        openedAtMs: entry.atMs,
        byteSize: Number(bytes),
        revision: entry.position,
        peakTimestamp: bigintOf(peak),
      },
    ]);
  }
}
