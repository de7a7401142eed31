import { randomUUID } from 'node:crypto';
import { openBatchIndex, openOwnIndex, RewindGuard } from '@hedgerow/control-plane';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { InklessStandIn } from '@hedgerow/testkit/inkless';
import {
  type Certificates,
  createCertificates,
  describeWith,
  eventually,
  freePort,
  type PgBouncer,
  type Postgres,
  startPgBouncer,
  startPostgres,
} from '@hedgerow/testkit/services';
import pg from 'pg';
import { openBatchIndexPatiently } from '../packages/control-plane/src/late-index.js';
import { QUERY_COLUMNS, readStatements } from '../packages/control-plane/src/read-statements.js';
import { PostgresDatabase } from '../packages/control-plane/src/sql/postgres.js';
import { describeOwnIndex } from '../packages/control-plane/src/testing/index-contract.js';
import {
  describeTimeLookups,
  fillOwnLog,
  rowsWithTimes,
} from '../packages/control-plane/src/testing/time-lookups.js';

/** Rows in the cost test. docs/index-format.md gives the figures for a million. */
const COST_ROWS = Number(process.env.HEDGEROW_COST_ROWS ?? 50_000);

let postgres: Postgres;
let certificates: Certificates;
let warnings: string[];
let toClose: { close(): Promise<void> }[];
const logger = {
  ...silentLogger,
  warn: (fields, message) => warnings.push(`${message} ${JSON.stringify(fields)}`),
};
const dependencies = { clock: systemClock, logger };

beforeAll(async () => {
  certificates = await createCertificates();
  postgres = await startPostgres({ local: true, tls: certificates });
}, 300_000);
afterAll(() => postgres.stop());
beforeEach(() => {
  warnings = [];
  toClose = [];
});
afterEach(() => Promise.all(toClose.map((each) => each.close())));

const server = (jdbcUrl: string, more = {}) => ({
  jdbcUrl,
  username: postgres.user,
  password: postgres.password,
  maxConnections: 3,
  poolTimeoutMs: 20_000,
  socketTimeoutMs: 20_000,
  connectTimeoutMs: 20_000,
  ...more,
});
const settings = (owner, primary, replica = null) => ({ kind: 'postgres' as const, owner, primary, replica });

async function open(primary, replica = null) {
  const index = await openBatchIndex(settings('inkless', primary, replica), dependencies);
  toClose.push(index);
  return index;
}

async function newInkless(options = {}) {
  const database = await postgres.createDatabase();
  const inkless = await InklessStandIn.create({ connection: database.connection, put: () => {}, ...options });
  toClose.push(inkless);
  const log = { topicId: randomUUID(), partition: 0 };
  await inkless.createTopic({ topicId: log.topicId, name: 'orders', partitions: 2 });
  const batch = (count: number, more = {}) => ({
    ...log,
    records: Array.from({ length: count }, () => ({ value: 'v', timestamp: 1000 })),
    ...more,
  });
  return { database, inkless, log, batch, url: database.jdbcUrl };
}

const all = (log) => [{ ...log, offset: 0n, maxBytes: Infinity, maxRows: Infinity }];

describe('our own tables on PostgreSQL', () => {
  describeOwnIndex(async () => settings('hedgerow', server((await postgres.createDatabase()).jdbcUrl)));

  it('are never created in a database that holds Inkless’s, in whatever schema', async () => {
    const { database, url } = await newInkless({ schema: 'diskless' });
    for (const opening of [openOwnIndex, openBatchIndex]) {
      await expect(opening(settings('hedgerow', server(url)), dependencies)).rejects.toThrow(
        /Inkless's tables.*"diskless"/,
      );
    }
    await expect(openOwnIndex(settings('inkless', server(url)), dependencies)).rejects.toThrow('only reads');
    expect(await database.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
  });

  it('are read from a replica only while that keeps up, even where WAL positions are refused, as on Aurora', async () => {
    const database = await postgres.createDatabase();
    const writable = await openOwnIndex(settings('hedgerow', server(database.jdbcUrl)), dependencies);
    await database.query(`
      CREATE ROLE no_wal LOGIN PASSWORD 'p'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO no_wal;
      REVOKE EXECUTE ON FUNCTION pg_current_wal_flush_lsn, pg_last_wal_replay_lsn FROM PUBLIC`);
    const replica = await postgres.startReplica();
    const [clock, said] = [new ManualClock(), []];
    const after = jest.spyOn(clock, 'after');
    const pauses = () => after.mock.calls.filter(([delayMs]) => delayMs === 2000).length;
    let checks = 0;
    const say = (_fields, message) => said.push(message);
    const patient = { socketTimeoutMs: 1e9, connectTimeoutMs: 1e9, poolTimeoutMs: 1e9 };
    const [primary, standby] = [database, replica.database(database.name)].map(({ jdbcUrl }) =>
      server(jdbcUrl, { ...patient, username: 'no_wal', password: 'p' }),
    );
    const index = await openBatchIndex(settings('hedgerow', primary, standby), {
      clock,
      logger: { ...silentLogger, info: say, warn: say },
    });
    toClose.push(writable, index, { close: () => replica.stop() });
    const untilSaid = (text) =>
      eventually(async () => {
        // One whole check at a time: it has ended once it has set the timer of the next.
        await eventually(() => pauses() > checks);
        if (said.at(-1)?.includes(text)) return true;
        checks++;
        await clock.advance(2000);
        return false;
      });

    await untilSaid('index from its replica');
    await replica.pauseReplay();
    const { topicId } = await writable.createTopic({ name: 'late', partitionCount: 1, logAppendTime: false });
    expect(await index.readLogs([{ topicId, partition: 0 }])).toEqual([null]);
    await untilSaid('index from its primary');
    expect(await index.readLogs([{ topicId, partition: 0 }])).toMatchObject([{ highWatermark: 0n }]);
    await replica.resumeReplay();
    await untilSaid('index from its replica');
  });

  it('answer no kind of lookup while their journal position has gone back', async () => {
    const database = await postgres.createDatabase();
    const guard = new RewindGuard(async (wentBack) =>
      wentBack ? { is: 'behind', reason: 'restored' } : { is: 'current' },
    );
    const index = await openBatchIndex(settings('hedgerow', server(database.jdbcUrl)), {
      ...dependencies,
      guard,
    });
    toClose.push(index);
    const many = Array.from({ length: 300 }, (_, partition) => ({ topicId: randomUUID(), partition }));
    const lookups = [
      () => index.findBatches(all(many[0])),
      () => index.readLogs([many[0]]),
      () => index.readLogs(many),
      () => index.confirmLogs([many[0]]),
      () => index.archivedTopics(),
    ];
    const moveTo = (position) =>
      database.query('UPDATE hedgerow_index SET journal_position = $1', [position]);
    for (const [n, lookup] of lookups.entries()) {
      await moveTo(10 * n + 5);
      await lookup();
      await moveTo(10 * n + 4);
      await expect(lookup()).rejects.toThrow('restored');
    }
  });

  it('leave another application’s tables alone', async () => {
    const database = await postgres.createDatabase();
    await database.query('CREATE TABLE logs (line text)');
    await expect(openOwnIndex(settings('hedgerow', server(database.jdbcUrl)), dependencies)).rejects.toThrow(
      'of its own',
    );
    await expect(open(server(database.jdbcUrl))).rejects.toThrow('not an Inkless control plane');
    expect(await database.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).toHaveLength(
      1,
    );
  });

  it('can be read by a role with SELECT alone, and are not taken for Inkless’s', async () => {
    const database = await postgres.createDatabase();
    await (await openOwnIndex(settings('hedgerow', server(database.jdbcUrl)), dependencies)).close();
    await database.query(
      "CREATE ROLE viewer LOGIN PASSWORD 'p'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO viewer",
    );
    const viewer = server(database.jdbcUrl, { username: 'viewer', password: 'p' });
    const index = await openBatchIndex(settings('hedgerow', viewer), dependencies);
    toClose.push(index);
    expect(await index.confirmLogs([{ topicId: randomUUID(), partition: 0 }])).toEqual([null]);
    await expect(open(viewer)).rejects.toThrow("Hedgerow's own tables");
  });
});

describe('Inkless’s tables', () => {
  it.each([12, 16, 27, 32])('are read at schema V%i by a role with SELECT alone', async (version) => {
    const { inkless, log, batch, url } = await newInkless({ version, schema: 'my schema' });
    await inkless.createReader(`reader_${version}`, 'p&ss');
    const start = 2n ** 53n + 1n;
    await inkless.switchFromClassic(log, start, 4n);
    const batches = [batch(2), batch(1, { partition: 1 }), batch(3), batch(1, { rejected: true }), batch(1)];
    const { key, bytes } = await inkless.append(batches, { committedAtMs: 5000 });
    const index = await open(
      server(`${url}?currentSchema=%22my+schema%22&user=reader_${version}&password=p%26ss`),
    );

    const [found] = await index.findBatches(all(log));
    expect(found.log).toEqual({
      logStartOffset: 4n,
      highWatermark: start + 6n,
      disklessStartOffset: start,
      remoteLogStartOffset: null,
      archived: false,
      openGaps: [],
      acceptedUntil: 0n,
      lastLeaderEpoch: -1,
      withheld: false,
      revision: 0,
    });
    expect(found.rows.map((row) => row.lastOffset - start)).toEqual(version < 14 ? [1n, 4n, 5n] : [4n, 5n]);
    expect(found.rows[0]).toMatchObject({
      objectKey: key,
      objectSize: bytes.length,
      committedAtMs: 5000,
      verbatimCrc: null,
    });
    expect(await index.findRowByTime(log, 1000n, start + 5n)).toEqual(found.rows.at(-1));
    expect(await index.findRowByTime(log, 1001n, 0n)).toBeNull();
    expect(await index.findRowWithMaxTime(log, 0n)).toEqual(found.rows[0]);
    expect([index.mayHoldArchives, warnings]).toEqual([false, []]);
  });

  it('show consolidation, even if its column came after we started, and then deletion', async () => {
    const { inkless, log, batch, url } = await newInkless({ version: 15 });
    const index = await open(server(url));
    await inkless.append([batch(5)]);
    await inkless.append([batch(5)]);
    await index.findBatches(all(log));
    await inkless.upgrade(27);
    await inkless.consolidate(log, 7n, 2n);
    expect(await index.findBatches(all(log))).toMatchObject([
      { log: { logStartOffset: 7n, remoteLogStartOffset: 2n }, rows: [{ baseOffset: 5n }] },
    ]);
    await inkless.deleteTopic(log.topicId);
    expect(await index.findBatches(all(log))).toEqual([{ log: null, rows: [] }]);
  });

  it.each([27, 28])(
    'hide a topic that is only marked as deleted, from a reader that started at V%i',
    async (version) => {
      const { inkless, log, batch, url } = await newInkless({ version });
      const index = await open(server(url));
      await inkless.append([batch(5)]);
      await inkless.upgrade(32);
      expect(await index.findBatches(all(log))).toMatchObject([{ rows: [{ baseOffset: 0n }] }]);
      await inkless.deleteTopic(log.topicId);
      expect(await index.findBatches(all(log))).toEqual([{ log: null, rows: [] }]);
      expect([await index.readLogs([log]), await index.confirmLogs([log])]).toEqual([[null], [null]]);
      expect(await index.findRowByTime(log, 0n, 0n)).toBeNull();
    },
  );

  it('are refused when too old, unreadable or out of sight, and draw a warning when newer', async () => {
    const { inkless, url } = await newInkless({ version: 11, schema: 'diskless' });
    await expect(open(server(url))).rejects.toThrow(/"diskless".*currentSchema/);
    const seen = `${url}?currentSchema=diskless`;
    await expect(open(server(seen))).rejects.toThrow('V11');
    await inkless.upgrade(33);
    await open(server(`${seen}&prepareThreshold=0`));
    expect(warnings).toEqual([
      expect.stringContaining('prepareThreshold'),
      expect.stringMatching(/newer.*33/),
    ]);
    await inkless.createReader('partial', 'p');
    await inkless.query('REVOKE SELECT ON files FROM partial');
    await expect(open(server(seen, { username: 'partial', password: 'p' }))).rejects.toThrow(
      /SELECT on them: files/,
    );
  });

  it('cannot be written through a reader’s sessions, even by a superuser', async () => {
    const database = new PostgresDatabase(server((await newInkless()).url), 'confirm', dependencies);
    toClose.push(database);
    await expect(database.query('DELETE FROM logs')).rejects.toThrow('read-only');
  });

  it('cost the same to read at any lag, with or without statistics', async () => {
    const { inkless, log, url } = await newInkless();
    const database = new PostgresDatabase(server(url, { maxConnections: 1 }), 'read', dependencies);
    toClose.push(database);
    const { findBatches } = readStatements(database.dialect, {
      owner: 'inkless',
      logColumns: ['remote_log_start_offset'],
    });
    const pagesRead = async (offset: number) => {
      const parameters = database.dialect.bindRows(QUERY_COLUMNS, [[log.topicId, 0, offset, 32_000, 1e9]]);
      const [[[{ Plan: plan, 'Execution Time': ms }]]] = await database.query(
        `EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ${findBatches}`,
        parameters,
      );
      const pages = plan['Shared Hit Blocks'] + plan['Shared Read Blocks'];
      if (process.env.HEDGEROW_COST_ROWS)
        process.stdout.write(`offset ${offset}: ${pages} pages, ${ms} ms\n`);
      expect(plan['Actual Rows']).toBe(33);
      return pages;
    };
    await inkless.query(`
      INSERT INTO files (object_key, size) SELECT n, 2000 FROM generate_series(1, ${COST_ROWS / 2}) n;
      INSERT INTO batches (topic_id, partition, base_offset, last_offset, file_id, byte_offset, byte_size,
        timestamp_type, log_append_timestamp, batch_max_timestamp)
      SELECT '${log.topicId}', n % 2, n / 2, n / 2, n / 2 + 1, 0, 1000, 0, 0, 0 FROM generate_series(0, ${COST_ROWS - 1}) n`);
    for (const prepare of ['SELECT', 'ANALYZE']) {
      await inkless.query(prepare);
      for (const offset of [0, COST_ROWS / 4, COST_ROWS / 2 - 32])
        expect(await pagesRead(offset)).toBeLessThan(33 * 10);
    }
  });
});

async function lock(database, table) {
  const locker = new pg.Client(database.connection);
  locker.on('error', () => {}); // Tests restart the server.
  await locker.connect();
  toClose.push({ close: () => locker.end() });
  await locker.query(`BEGIN; LOCK ${table}`);
  return () => locker.query('COMMIT');
}

const waitingForLocks = async (database) =>
  (
    await database.query("SELECT FROM pg_stat_activity WHERE datname = $1 AND wait_event_type = 'Lock'", [
      database.name,
    ])
  ).length;

describe('lookups by time', () => {
  async function inklessLog(version, times) {
    const { inkless, log, url } = await newInkless({ version });
    await inkless.query(`
      INSERT INTO files (object_key, size) VALUES ('key', 1);
      INSERT INTO batches (topic_id, partition, base_offset, last_offset, file_id, byte_offset, byte_size,
        timestamp_type, log_append_timestamp, batch_max_timestamp)
      SELECT '${log.topicId}', 0, n, n, 1, 0, 1, 0, 0, time FROM ${rowsWithTimes(times)}`);
    return { index: await open(server(url)), log };
  }

  describe('in our own tables', () =>
    describeTimeLookups(async (times) => {
      const database = await postgres.createDatabase();
      const index = await openBatchIndex(settings('hedgerow', server(database.jdbcUrl)), dependencies);
      toClose.push(index);
      return { index, log: await fillOwnLog(database.query, times) };
    }));
  describe.each([27, 32])('in Inkless’s at V%i', (version) =>
    describeTimeLookups((times) => inklessLog(version, times)),
  );

  it('use Inkless’s index by time, where a walk by offset would take many steps', async () => {
    const { index, log } = await inklessLog(
      32,
      Array.from({ length: 40_000 }, (_, place) => place),
    );
    const queries = jest.spyOn(PostgresDatabase.prototype, 'query');
    expect(await index.findRowByTime(log, 39_000n, 0n)).toMatchObject({ baseOffset: 39_000n });
    expect(await index.findRowWithMaxTime(log, 0n)).toMatchObject({ baseOffset: 39_999n });
    expect(queries.mock.calls.length).toBeLessThan(12);
    queries.mockRestore();
  });

  it('leave most connections to other queries, and give up in the queue at their deadline', async () => {
    const { database, log, url } = await newInkless();
    const clock = new ManualClock();
    const limits = { maxConnections: 10, socketTimeoutMs: 1e9 };
    const index = await openBatchIndex(settings('inkless', server(url, limits)), { clock, logger });
    toClose.push(index);
    const unlock = await lock(database, 'batches');
    const outcomes = [];
    for (let count = 0; count < 32; count++) {
      index.findRowByTime(log, 0n, 0n).then(
        (row) => outcomes.push(row),
        (error) => outcomes.push(error.message),
      );
    }
    await eventually(async () => (await waitingForLocks(database)) >= 2);
    expect(await index.readLogs([log])).toMatchObject([{ highWatermark: 0n }]);
    expect([await waitingForLocks(database), outcomes]).toEqual([2, []]);
    await clock.advance(20_000);
    expect(outcomes).toEqual(Array(30).fill(expect.stringContaining('queued behind others')));
    await unlock();
    await eventually(() => outcomes.length === 32);
  });
});

describe('a poll of thousands of partitions', () => {
  const PARTITIONS = 2000;

  async function wide() {
    const { inkless, database, log, url } = await newInkless({ version: 32 });
    await inkless.createTopic({ topicId: log.topicId, name: 'orders', partitions: PARTITIONS });
    const asked = Array.from({ length: PARTITIONS }, (_, partition) => ({ ...log, partition }));
    return { inkless, database, log, url, asked };
  }
  const raise = (partition) =>
    `UPDATE logs SET high_watermark = high_watermark + 1 WHERE partition = ${partition}`;

  it('reads again only the logs that have changed', async () => {
    const { inkless, url, asked } = await wide();
    const index = await open(server(url));
    // All are read again while a transaction that is older than they are, such as autovacuum's, is open.
    await eventually(async () => {
      const before = await index.readLogs(asked);
      await inkless.query(raise(7));
      const after = await index.readLogs(asked);
      expect(after.filter((log, place) => log !== before[place])).toMatchObject([
        { highWatermark: before[7].highWatermark + 1n },
      ]);
    });
  });

  it('misses no change: commits out of order, savepoints, new topics and deletions', async () => {
    const { inkless, database, log, url, asked } = await wide();
    const index = await open(server(url));
    const other = { topicId: randomUUID(), partition: 0 };
    asked.push(other);
    const isExact = async () => {
      const [first, second] = await Promise.all([index.readLogs(asked), index.readLogs(asked)]);
      const truth = await index.confirmLogs(asked);
      expect([first, second]).toEqual([truth, truth]);
    };
    const slow = new pg.Client(database.connection);
    await slow.connect();
    toClose.push({ close: () => slow.end() });
    for (const step of [
      () => slow.query(`BEGIN; ${raise(1)}; SAVEPOINT s; ${raise(2)}`),
      () => inkless.query(raise(3)),
      () => slow.query('COMMIT'),
      () => inkless.createTopic({ topicId: other.topicId, name: 'other' }),
      () => inkless.query(`UPDATE logs SET topic_id = gen_random_uuid() WHERE topic_name = 'other'`),
      () => inkless.deleteTopic(log.topicId),
      () => inkless.query('UPDATE logs SET deleted_at = NULL'),
      () => inkless.purgeTopic(log.topicId),
    ]) {
      await step();
      await isExact();
    }
  });

  it('misses no change on a standby either', async () => {
    const { inkless, database, url, asked } = await wide();
    const replica = await postgres.startReplica();
    const index = await open(server(url), server(replica.database(database.name).jdbcUrl));
    const [oldest, slow] = [new pg.Client(database.connection), new pg.Client(database.connection)];
    toClose.push({ close: () => Promise.all([oldest.end(), slow.end(), replica.stop()]) });
    for (const [place, client] of [oldest, slow].entries()) {
      await client.connect();
      await client.query(`BEGIN; ${raise(place)}`);
    }
    const watermarks = async () => {
      await replica.catchUp();
      return (await index.readLogs(asked)).slice(0, 3).map((log) => log.highWatermark);
    };
    await inkless.query(raise(2));
    expect(await watermarks()).toEqual([0n, 0n, 1n]);
    await slow.query('COMMIT');
    expect(await watermarks()).toEqual([0n, 1n, 1n]);
  });
});

describeWith(['pgbouncer'], 'through PgBouncer', () => {
  describe.each(['session', 'transaction'])('in %s mode', (mode) => {
    let pooler: PgBouncer;
    beforeAll(async () => {
      pooler = await startPgBouncer(postgres, { mode, poolSize: mode === 'session' ? 20 : 2 });
    });
    afterAll(() => pooler.stop());
    const pooled = (database, query = '', more = {}) =>
      server(pooler.database(database.name).jdbcUrl + query, more);

    it('two processes create, write and read the tables in a schema of their own', async () => {
      const database = await postgres.createDatabase();
      await database.query('CREATE SCHEMA ours');
      const own = settings('hedgerow', pooled(database, '?currentSchema=ours'));
      const indexes = await Promise.all([openOwnIndex(own, dependencies), openOwnIndex(own, dependencies)]);
      toClose.push(...indexes);
      const ids = await Promise.all(
        Array.from({ length: 20 }, async (_, place) => {
          const index = indexes[place % 2];
          const { topicId } = await index.createTopic({
            name: `t${place}`,
            partitionCount: 1,
            logAppendTime: false,
          });
          expect(await index.findBatches(all({ topicId, partition: 0 }))).toMatchObject([
            { log: { highWatermark: 0n } },
          ]);
          return index.nextProducerId();
        }),
      );
      expect(new Set(ids).size).toBe(20);
      expect(await database.query("SELECT FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
    });

    it('a reader cannot write, and leaves no setting or statement to the pooler’s next client', async () => {
      const { database, log } = await newInkless();
      const reading = new PostgresDatabase(pooled(database), 'confirm', dependencies);
      toClose.push(reading);
      await expect(reading.query('DELETE FROM logs')).rejects.toThrow('read-only');
      await (await open(pooled(database))).findBatches(all(log));
      const state = `SELECT current_setting('transaction_read_only') AS only, current_setting('statement_timeout') AS timeout,
        (SELECT count(*) FROM pg_prepared_statements) AS prepared`;
      expect(await pooler.database(database.name).query(state)).toEqual([
        { only: 'off', timeout: '0', prepared: '0' },
      ]);
    });

    it('the server itself ends a query at its deadline', async () => {
      const database = new PostgresDatabase(
        pooled(postgres.database(), '', { socketTimeoutMs: 300 }),
        'read',
        {
          clock: new ManualClock(),
          logger,
        },
      );
      toClose.push(database);
      await expect(database.query('SELECT pg_sleep(30)')).rejects.toThrow('statement timeout');
    });

    it('a wrong password is a mistake, not an outage', async () => {
      const wrong = settings('inkless', pooled(postgres.database(), '', { password: 'wrong' }));
      await expect(openBatchIndexPatiently(wrong, dependencies)).rejects.toThrow('authentication failed');
    });
  });
});

describe('opening for a reader', () => {
  it('outlasts an outage: calls reject until PostgreSQL is back', async () => {
    const { log, url } = await newInkless();
    const own = server((await postgres.createDatabase()).jdbcUrl);
    await postgres.stop();
    const indexes = await Promise.all(
      [settings('inkless', server(url)), settings('hedgerow', own)].map((each) =>
        openBatchIndexPatiently(each, dependencies),
      ),
    ).finally(() => postgres.restart());
    toClose.push(...indexes);
    expect(indexes.map((index) => index.mayHoldArchives)).toEqual([false, true]);
    expect(warnings[0]).toMatch(/going on without the index.*ECONNREFUSED/);
    expect(await eventually(() => Promise.all(indexes.map((index) => index.readLogs([log]))))).toMatchObject([
      [{ highWatermark: 0n }],
      [null],
    ]);
  });

  it('rejects calls with the cause meanwhile', async () => {
    const nowhere = server(`jdbc:postgresql://127.0.0.1:${await freePort()}/index`);
    const index = await openBatchIndexPatiently(settings('hedgerow', nowhere), dependencies);
    toClose.push(index);
    await expect(index.archivedTopics()).rejects.toThrow(/not open yet.*ECONNREFUSED/);
  });

  it.each([
    ['a wrong password', (url) => server(url, { password: 'wrong' }), /password authentication/],
    ['a missing database', (url) => server(`${url}_gone`), /does not exist/],
    ['an untrusted certificate', (url) => server(`${url}?sslmode=verify-full`), /certificate|sslrootcert/],
    ['the wrong tables', (url) => server(url), /not an Inkless control plane/],
  ])('fails at once for %s', async (_mistake, serverAt, message) => {
    const mistaken = settings('inkless', serverAt(postgres.database().jdbcUrl));
    await expect(openBatchIndexPatiently(mistaken, dependencies)).rejects.toThrow(message);
  });
});

describe('connections', () => {
  it('follow sslmode', async () => {
    const { database, url } = await newInkless();
    const stranger = await createCertificates();
    const { client, caFile, password } = certificates;
    const sessionOf = async (query: string) => {
      const name = randomUUID();
      await open(server(`${url}?ApplicationName=${name}&${query}`));
      const sql =
        'SELECT ssl, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = $1';
      return Object.values((await database.query(sql, [name]))[0]);
    };
    for (const query of ['sslmode=disable', 'sslmode=allow'])
      expect(await sessionOf(query)).toEqual([false, null]);
    for (const query of [
      '',
      'sslmode=require',
      `sslmode=verify-ca&sslrootcert=${caFile}`,
      `ssl=true&sslrootcert=${caFile}`,
    ]) {
      expect(await sessionOf(query)).toEqual([true, null]);
    }
    for (const query of [
      `sslcert=${client.certFile}&sslkey=${client.keyFile}`,
      `sslkey=${client.pkcs12File}&sslpassword=${password}`,
    ]) {
      expect(await sessionOf(query)).toEqual([true, '/CN=client']);
    }
    for (const mode of ['verify-ca', 'verify-full']) {
      // The keystore's chain holds the server's authority, which must not make it trusted.
      const keystore = `sslkey=${client.pkcs12File}&sslpassword=${password}`;
      await expect(sessionOf(`sslmode=${mode}&sslrootcert=${stranger.caFile}&${keystore}`)).rejects.toThrow(
        /certificate/,
      );
    }
    await expect(sessionOf(`sslmode=verify-ca&sslrootcert=${caFile}.gone`)).rejects.toThrow(
      /sslrootcert.*ENOENT/,
    );
  });

  it('report a wrong password without repeating it', async () => {
    const failure = await open(server(postgres.database().jdbcUrl, { password: 'hunter2' })).catch(
      (error) => error,
    );
    expect(failure.message).toMatch(/password authentication failed/);
    expect(failure.message).not.toContain('hunter2');
  });

  it('survive killed backends, idle or busy, and a restart', async () => {
    const { database, log, url } = await newInkless();
    const index = await open(server(url));
    const terminate = (state: string) =>
      eventually(async () => {
        // Without a timeout it only sends the signal, and does not wait for the backend to end.
        const sql = `SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE application_name = 'hedgerow' AND datname = $1 AND ${state}`;
        return (await database.query(sql, [database.name])).length > 0;
      });
    await terminate("state = 'idle'");
    await eventually(() => index.readLogs([log]));

    const unlock = await lock(database, 'logs');
    const blocked = index.readLogs([log]).catch((error) => error);
    await terminate("wait_event_type = 'Lock'");
    expect((await blocked).message).toMatch(/terminat/);
    await unlock();

    await postgres.stop();
    await expect(index.readLogs([log])).rejects.toThrow();
    await postgres.restart();
    expect(await eventually(() => index.readLogs([log]))).toMatchObject([{ highWatermark: 0n }]);
  });

  it('serve a burst from the one that there is, while new ones are slow to come', async () => {
    const { log, url } = await newInkless();
    const index = await open(server(url));
    process.kill(postgres.pid, 'SIGSTOP'); // Only the process that accepts connections.
    const burst = Promise.all([1, 2, 3].map(() => index.readLogs([log])));
    expect(await burst.finally(() => process.kill(postgres.pid, 'SIGCONT'))).toHaveLength(3);
  });

  it('give up on a frozen server: in a query, in the queue and in a connect', async () => {
    const { log, url } = await newInkless();
    const limits = { maxConnections: 1, socketTimeoutMs: 1000, poolTimeoutMs: 250, connectTimeoutMs: 1000 };
    const index = await eventually(() => open(server(url, limits)));
    await postgres.freeze();
    try {
      const [running, queued] = await Promise.allSettled([index.readLogs([log]), index.readLogs([log])]);
      expect(running.reason.message).toMatch(/query did not finish/);
      expect(queued.reason.message).toMatch(/free PostgreSQL connection/);
      await expect(index.readLogs([log])).rejects.toThrow(/connecting did not finish/);
    } finally {
      await postgres.thaw();
    }
    expect(await eventually(() => index.readLogs([log]))).toHaveLength(1);
  });

  it('read from a replica but confirm only on the primary, wherever that is listed', async () => {
    const { database, inkless, log, batch, url } = await newInkless();
    const replica = await postgres.startReplica();
    try {
      await replica.catchUp();
      await replica.pauseReplay();
      await inkless.append([batch(3)]);
      const standby = server(replica.database(database.name).jdbcUrl);
      const split = await open(server(url), standby);
      expect(await split.readLogs([log])).toMatchObject([{ highWatermark: 0n }]);
      expect(await split.findBatches(all(log))).toMatchObject([{ rows: [] }]);
      expect(await split.confirmLogs([log])).toMatchObject([{ highWatermark: 3n }]);
      await expect((await open(standby)).confirmLogs([log])).rejects.toThrow('standby');

      const hosts = [await freePort(), replica.port, postgres.port].map((port) => `127.0.0.1:${port}`);
      const listed = await open(server(`jdbc:postgresql://${hosts.join()}/${database.name}`));
      expect(await listed.confirmLogs([log])).toMatchObject([{ highWatermark: 3n }]);
    } finally {
      await replica.stop();
    }
  });
});
