import { randomUUID } from 'node:crypto';
import { openBatchIndex, openOwnIndex } from '@hedgerow/control-plane';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { InklessStandIn } from '@hedgerow/testkit/inkless';
import {
  type Certificates,
  createCertificates,
  eventually,
  freePort,
  type Postgres,
  startPostgres,
} from '@hedgerow/testkit/services';
import pg from 'pg';
import { QUERY_COLUMNS, readStatements } from '../packages/control-plane/src/read-statements.js';
import { PostgresDatabase } from '../packages/control-plane/src/sql/postgres.js';
import { describeOwnIndex } from '../packages/control-plane/src/testing/index-contract.js';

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

  it('are read from a replica only while that keeps up', async () => {
    const database = await postgres.createDatabase();
    const writable = await openOwnIndex(settings('hedgerow', server(database.jdbcUrl)), dependencies);
    const replica = await postgres.startReplica();
    const [clock, said] = [new ManualClock(), []];
    const after = jest.spyOn(clock, 'after');
    const pauses = () => after.mock.calls.filter(([delayMs]) => delayMs === 2000).length;
    let checks = 0;
    const say = (_fields, message) => said.push(message);
    const patient = { socketTimeoutMs: 1e9, connectTimeoutMs: 1e9, poolTimeoutMs: 1e9 };
    const [primary, standby] = [database, replica.database(database.name)].map(({ jdbcUrl }) =>
      server(jdbcUrl, patient),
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
  it.each([12, 16, 27])('are read at schema V%i by a role with SELECT alone', async (version) => {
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

  it('are refused when too old, unreadable or out of sight, and draw a warning when newer', async () => {
    const { inkless, url } = await newInkless({ version: 11, schema: 'diskless' });
    await expect(open(server(url))).rejects.toThrow(/"diskless".*currentSchema/);
    const seen = `${url}?currentSchema=diskless`;
    await expect(open(server(seen))).rejects.toThrow('V11');
    await inkless.upgrade(28);
    await open(server(`${seen}&prepareThreshold=0`));
    expect(warnings).toEqual([
      expect.stringContaining('prepareThreshold'),
      expect.stringMatching(/newer.*28/),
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
      remoteLogStartOffset: 'l.remote_log_start_offset',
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
      await expect(sessionOf(`sslmode=${mode}&sslrootcert=${stranger.caFile}`)).rejects.toThrow(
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

    const locker = new pg.Client(database.connection);
    await locker.connect();
    await locker.query('BEGIN; LOCK logs');
    const blocked = index.readLogs([log]).catch((error) => error);
    await terminate("wait_event_type = 'Lock'");
    expect((await blocked).message).toMatch(/terminat/);
    await locker.end();

    await postgres.stop();
    await expect(index.readLogs([log])).rejects.toThrow();
    await postgres.restart();
    expect(await eventually(() => index.readLogs([log]))).toMatchObject([{ highWatermark: 0n }]);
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
