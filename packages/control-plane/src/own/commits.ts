import type { UploadedObject } from '../archive-index.js';
import type { LoadedObject, ProducedRun, ProduceOutcome } from '../own-index.js';
import { bigintOf, type Database } from '../sql/database.js';
import { commitFile, LogAppender, type NewRow, type OpenLog, retireFileIfEmpty } from './log-appender.js';
import { Producers } from './producers.js';

/** A row is read and checked as a whole, so it should not be much larger than a fetch. */
const MAX_COALESCED_BYTES = 1024 * 1024;

function coalesce(previous: NewRow | undefined, row: NewRow): NewRow | null {
  if (!previous || previous.byteOffset + previous.byteSize !== row.byteOffset) return null;
  const byteSize = previous.byteSize + row.byteSize;
  if (byteSize > MAX_COALESCED_BYTES) return null;
  const { maxTimestamp } = row.maxTimestamp > previous.maxTimestamp ? row : previous;
  return { ...previous, lastOffset: row.lastOffset, byteSize, maxTimestamp };
}

export function commitProduce(
  database: Database,
  object: UploadedObject,
  runs: readonly ProducedRun[],
  nowMs: number,
): Promise<ProduceOutcome[]> {
  return database.transaction(async (transaction) => {
    const file = await commitFile(transaction, object, nowMs);
    const appender = new LogAppender(transaction, database.dialect);
    await appender.open(runs);
    const producers = new Producers(transaction);
    /** Each log's last row, which may still grow. */
    const growing = new Map<OpenLog, NewRow>();

    const place = async (run: ProducedRun): Promise<ProduceOutcome> => {
      const log = appender.log(run);
      if (!log || log.archived) return { refusal: 'unknown-partition' };
      const previous = growing.get(log);
      const baseOffset = previous ? previous.lastOffset + 1n : log.highWatermark;
      const verdict = await producers.admit(run, baseOffset, nowMs);
      if (verdict === 'next') {
        const row = { ...run, baseOffset, lastOffset: baseOffset + BigInt(run.offsetCount - 1) };
        const joined = coalesce(previous, row);
        if (previous && !joined) appender.append(log, file, previous);
        growing.set(log, joined ?? row);
      } else if (typeof verdict === 'string') return { refusal: verdict };
      const stored = verdict === 'next' ? { baseOffset, committedAtMs: nowMs } : verdict;
      return {
        refusal: null,
        baseOffset: stored.baseOffset,
        logStartOffset: log.logStartOffset,
        logAppendTimeMs: log.logAppendTime ? stored.committedAtMs : null,
      };
    };

    const outcomes: ProduceOutcome[] = [];
    for (const run of runs) outcomes.push(await place(run));
    for (const [log, row] of growing) appender.append(log, file, row);
    await appender.save();
    await producers.save();
    await retireFileIfEmpty(transaction, file);
    return outcomes;
  });
}

export function loadObjects(database: Database, objects: readonly LoadedObject[]): Promise<void> {
  return database.transaction(async (transaction) => {
    const appender = new LogAppender(transaction, database.dialect);
    await appender.open(objects.flatMap((object) => object.runs));
    for (const { key, size, committedAtMs, runs } of objects) {
      const [inserted] = await transaction.query(
        "INSERT INTO files (object_key, size, state, changed_at) VALUES ($1, $2, 'uploaded', $3) RETURNING file_id",
        [key, size, committedAtMs],
      );
      const file = { fileId: bigintOf(inserted?.[0]), committedAtMs };
      for (const run of runs) {
        const log = appender.log(run);
        if (!log || log.archived)
          throw new RangeError(`Topic ${run.topicId} has no partition ${run.partition}`);
        const baseOffset = log.highWatermark;
        appender.append(log, file, {
          ...run,
          baseOffset,
          lastOffset: baseOffset + BigInt(run.offsetCount - 1),
        });
      }
    }
    await appender.save();
  });
}
