import { ROW_TIME } from './read-statements.js';

// The parameters of a slice: $1 topic id, $2 partition, $3 lowest last offset, $4 time, $5 most rows to read.
const IN_PARTITION = 'FROM batches b WHERE topic_id = $1 AND partition = $2';

const summaryOf = (rowTime: string, conditionAndOrder: string): string => `
  SELECT count(*), max(last_offset), max(row_time), min(CASE WHEN last_offset >= $3 AND row_time >= $4 THEN last_offset END)
  FROM (SELECT last_offset, ${rowTime} AS row_time ${IN_PARTITION} AND ${conditionAndOrder} LIMIT $5) slice`;

const byOffsetFrom = (offset: string): string =>
  summaryOf(ROW_TIME, `last_offset >= ${offset} ORDER BY last_offset`);
const greatest = (time: string): string => `SELECT ${time} ${IN_PARTITION} ORDER BY 1 DESC LIMIT 1`;

export const SLICE: string = byOffsetFrom('$3');

type TimeIndex = Readonly<{ slice: string; ceiling: string }>;

/** `peak_timestamp` is the running maximum of the rows' times, so no row before the first that reaches a time can match. */
export const OWN_TIME_INDEX: TimeIndex = {
  slice: byOffsetFrom(`(SELECT CASE WHEN last_offset > $3 THEN last_offset ELSE $3 END
    ${IN_PARTITION} AND peak_timestamp >= $4 ORDER BY peak_timestamp, last_offset LIMIT 1)`),
  ceiling: greatest('peak_timestamp'),
};

/** Only a query that calls this function can use the index. */
const INKLESS_TIME = 'batch_timestamp(timestamp_type, batch_max_timestamp, log_append_timestamp)';

export const INKLESS_TIME_INDEX: TimeIndex = {
  slice: summaryOf(INKLESS_TIME, `${INKLESS_TIME} >= $4::bigint ORDER BY 2`),
  ceiling: greatest(INKLESS_TIME),
};

/** An index that is still being built is not valid. */
export const HAS_INKLESS_TIME_INDEX = `
  SELECT 1 FROM pg_index JOIN pg_proc f ON f.proname = 'batch_timestamp'
  WHERE indexrelid = to_regclass('batches_by_timestamp_idx') AND indisvalid
    AND pg_function_is_visible(f.oid) AND has_function_privilege(f.oid, 'EXECUTE')`;
