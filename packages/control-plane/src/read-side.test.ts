import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import type { BatchIndex } from './batch-index.js';
import { openBatchIndex } from './open.js';
import { OWN_LAYOUT, readStatements } from './read-statements.js';
import type { Database } from './sql/database.js';
import { openSqlite } from './sql/sqlite.js';
import { describeTimeLookups, fillOwnLog } from './testing/time-lookups.js';
import { OWN_TIME_INDEX, SLICE } from './time-statements.js';

const root = mkdtempSync(join(tmpdir(), 'hedgerow-reads-'));
let index: BatchIndex;
let database: Database;

beforeAll(async () => {
  const path = join(root, 'index.db');
  index = await openBatchIndex({ kind: 'sqlite', path }, { clock: systemClock, logger: silentLogger });
  database = await openSqlite(path, systemClock);
});
afterAll(async () => {
  await Promise.all([index.close(), database.close()]);
  rmSync(root, { recursive: true });
});

const write = (sql) => database.transaction((transaction) => transaction.query(sql));

describe('reading SQLite', () => {
  describeTimeLookups(async (times) => ({ index, log: await fillOwnLog(write, times) }));

  it('takes index probes alone', async () => {
    const { findBatches, readLogs } = readStatements(database.dialect, OWN_LAYOUT);
    for (const sql of [findBatches, readLogs, SLICE, ...Object.values(OWN_TIME_INDEX)]) {
      const plan = (await database.query(`EXPLAIN QUERY PLAN ${sql}`)).map((row) => row[3]).join('\n');
      expect(plan).toMatch(/SEARCH/);
      expect(plan).not.toMatch(/SCAN (b|f|l|batches|files|logs)\b|TEMP B-TREE|AUTOMATIC/);
    }
  });

  it('lets the event loop, and a short lookup, run during a long one', async () => {
    // Once the row with the greatest time is trimmed, no index knows which is next.
    const times = [1e9, ...Array.from({ length: 30_000 }, (_, place) => place)];
    const log = await fillOwnLog(write, times);
    const finished = [];
    const long = index.findRowWithMaxTime(log, 1n).finally(() => finished.push('long'));
    let turns = 0;
    const short = index.findRowByTime(log, 0n, 0n).finally(() => finished.push('short'));
    for (; finished.length < 2; turns++) await new Promise(setImmediate);
    expect(finished).toEqual(['short', 'long']);
    expect(turns).toBeGreaterThan(20);
    expect([(await long).baseOffset, (await short).baseOffset]).toEqual([30_000n, 0n]);
  });

  it('shows a withheld log with its gaps, and none of its rows', async () => {
    const log = await fillOwnLog(write, [5, 6]);
    await write(`UPDATE logs SET withheld = 1, revision = 3, accepted_until = 9223372036854775807,
      open_gaps = '[["9007199254740993","9007199254740995"]]' WHERE topic_id = '${log.topicId}'`);
    const shown = {
      withheld: true,
      revision: 3,
      acceptedUntil: 2n ** 63n - 1n,
      openGaps: [{ startOffset: 2n ** 53n + 1n, endOffset: 2n ** 53n + 3n }],
    };
    expect(await index.readLogs([log])).toMatchObject([shown]);
    expect(await index.findBatches([{ ...log, offset: 0n, maxBytes: 100, maxRows: 9 }])).toMatchObject([
      { log: shown, rows: [] },
    ]);
    expect([await index.findRowByTime(log, 0n, 0n), await index.findRowWithMaxTime(log, 0n)]).toEqual([
      null,
      null,
    ]);
  });
});
