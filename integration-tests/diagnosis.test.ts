import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import {
  describeWith,
  eventually,
  freePort,
  freePortBlock,
  type Hedgerow,
  type Properties,
  type RedisServer,
  runHedgerow,
  startHedgerow,
  startRedis,
  tempDir,
  writeProperties,
} from '@hedgerow/testkit/services';
import { startSlowStore } from '@hedgerow/testkit/slow-store';
import { objectKeysOf } from './support/dev-data.js';
import { type DisklessTopic, InklessRig } from './support/inkless-rig.js';
import { labels } from './support/records.js';
import { withWireClient } from './support/wire-client.js';

const HOUR_MS = 3_600_000;
const SECRETS = /test-secret-key|test-password|select-only-password|redis-secret|archiver-secret|mistyped/;
const STACK_FRAME = /\n\s+at |node:internal/;

let port: number;
let ownPorts: Properties;

beforeAll(async () => {
  port = await freePortBlock();
  ownPorts = {
    'reader.listeners': `PLAINTEXT://127.0.0.1:${port}`,
    'reader.http.listener': `127.0.0.1:${await freePort()}`,
    'reader.archive.http.listener': `127.0.0.1:${await freePort()}`,
  };
});

/** Whatever else a run shows, it never shows a secret or a stack trace. */
async function cli(command, properties, ...args) {
  const cwd = tempDir(command);
  writeProperties(join(cwd, 'given.properties'), { ...ownPorts, ...properties });
  const outcome = await runHedgerow([command, 'given.properties', ...args], { cwd });
  expect(outcome.stdout + outcome.stderr).not.toMatch(SECRETS);
  expect(outcome.stderr).not.toMatch(STACK_FRAME);
  return { ...outcome, cwd };
}

async function json(command, properties, ...args) {
  const { code, stdout, stderr } = await cli(command, properties, ...args, '--json');
  expect(stderr).toBe('');
  return { code, ...JSON.parse(stdout) };
}

/** Each failure's cause and remedy, by subject. */
async function failuresOf(properties) {
  const { code, ok, findings } = await json('check', properties);
  const failed = findings.filter(({ status }) => status === 'failed');
  expect({ code, ok }).toEqual({ code: Number(failed.length > 0), ok: failed.length === 0 });
  return Object.fromEntries(failed.map(({ subject, detail, remedy }) => [subject, `${detail} ${remedy}`]));
}

const place = (topic, offset, partition = 0) => [
  '--topic',
  topic,
  '--partition',
  `${partition}`,
  '--offset',
  `${offset}`,
];
const nobody = async () => `127.0.0.1:${await freePort()}`;

async function whileTaken(takenPort, work) {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(takenPort, '127.0.0.1'), 'listening');
  return work().finally(() => server.close());
}

describe('on one machine', () => {
  it('check and explain create nothing', async () => {
    const checked = await cli('check', {}, '--probe');
    expect(checked).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/warning +index .* not there yet/),
    });
    const explained = await cli('explain', {}, ...place('absent', 0));
    expect(explained).toMatchObject({ code: 0, stdout: expect.stringContaining('forwarded to the broker') });
    for (const { cwd } of [checked, explained]) expect(readdirSync(cwd)).toEqual(['given.properties']);
  });

  it('check lists every mistake in a file, with its line', async () => {
    const { code, stdout } = await cli('check', {
      'reader.memory.max.bytes': 'lots',
      'reader.log.levle': 'info',
    });
    expect(code).toBe(1);
    expect(stdout).toMatch(/FAILED +settings +given.properties:4: reader.memory.max.bytes/);
    expect(stdout).toMatch(/FAILED +settings +given.properties:5: .*reader.log.level/);
  });

  it('check and dev name a port that is taken', () =>
    whileTaken(port, async () => {
      const cause = new RegExp(`127.0.0.1:${port}: the port is taken.*reader.listeners`);
      expect(await failuresOf({})).toEqual({ ports: expect.stringMatching(cause) });
      expect(await cli('dev', {})).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
    }));

  it('check and explain work beside a running dev, and explain tells what damage does', async () => {
    const dev = await startHedgerow('dev', {}, { args: ['--sample'] });
    const abandoned = join(dev.dataDir, 'objects/.staging/abandoned');
    mkdirSync(join(abandoned, '..'), { recursive: true });
    writeFileSync(abandoned, '');
    utimesSync(abandoned, 0, 0);
    const checked = await runHedgerow(['check', dev.file]);
    expect(checked).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Hedgerow is already running'),
    });
    expect(checked.stdout).toMatch(/ok +index .* 1 topic, 3 partitions/);
    expect(checked.stdout).toMatch(/ok +advertised/);

    const properties = { 'reader.data.dir': dev.dataDir };
    const { stdout } = await cli('explain', properties, ...place('sample', 150, 1));
    expect(stdout).toMatch(/served by the reader.*offsets 100 to 999.*in 1 GET.*hot/s);
    expect(existsSync(abandoned)).toBe(true);

    const [key] = objectKeysOf(dev, 'sample', 1);
    await dev.kill();
    writeFileSync(join(dev.dataDir, 'objects', key), Buffer.alloc(2 ** 20));
    expect(await json('explain', properties, ...place('sample', 0, 1))).toMatchObject({
      code: 1,
      served: false,
      reason: 'corrupt',
      reads: [{ objectKey: key }],
    });
  });
});

describeWith(['kafka', 'postgres', 'minio', 'redis'], 'beside a broker', () => {
  let rig: InklessRig;
  let redis: RedisServer;
  let orders: DisklessTopic;
  /** Inkless's keys, with a listener that needs no login. */
  let inkless: Properties;

  const archiver = (password, database) => ({
    'reader.bootstrap.servers': rig.kafka.bootstrap,
    'reader.broker.security.protocol': 'SASL_PLAINTEXT',
    'reader.archive.topics': 'ord.*',
    'reader.archive.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required username="archiver" password="${password}";`,
    'reader.index.connection.string': database.jdbcUrl,
    'reader.index.username': rig.postgres.user,
    'reader.index.password': rig.postgres.password,
  });

  beforeAll(async () => {
    [rig, redis] = await Promise.all([
      InklessRig.start({ security: { mechanisms: ['PLAIN'], users: { archiver: 'archiver-secret' } } }),
      startRedis({ password: 'redis-secret' }),
    ]);
    inkless = { ...rig.serverProperties, 'reader.bootstrap.servers': rig.kafka.broker().adminAddress };
    orders = await rig.createTopic('orders', { partitions: 2 });
    await rig.store(orders, 0, 10, { partitions: 2, committedAtMs: Date.now() - HOUR_MS });
    await rig.store(orders, 10, 20, { partitions: 2, committedAtMs: Date.now() - HOUR_MS });
    await rig.store(orders, 20, 30, { partitions: 2, committedAtMs: Date.now() + HOUR_MS });
    await rig.inkless.deleteRecords({ topicId: orders.topicId, partition: 0 }, 10n);
    await rig.kafka.createTopic('classic');
  }, 180_000);

  afterAll(() => Promise.all([rig?.stop(), redis?.kill()]));

  describe('check', () => {
    it("passes the broker's own file, masks its secrets, and stores nothing in Redis", async () => {
      await redis.call('CONFIG', 'RESETSTAT');
      const { code, stdout, stderr } = await cli('check', { ...inkless, 'reader.redis.url': redis.url });
      expect({ code, stdout, stderr }).toEqual({
        code: 0,
        stdout: expect.not.stringContaining('FAILED'),
        stderr: '',
      });
      for (const subject of ['settings', 'broker', 'index', 'store', 'redis', 'ports', 'advertised']) {
        expect(stdout).toMatch(new RegExp(`^  ok +${subject} `, 'm'));
      }
      expect(stdout).toMatch(/given.properties:\d+ +inkless.control.plane.password=\S/);
      expect(stdout).toContain('reader.hedge.budget.percent=5');
      expect(await redis.call('INFO', 'persistence')).toMatch(/rdb_changes_since_last_save:0\r/);
    });

    it('names the cause and the remedy of each service that is down', async () => {
      const refused = (key) => expect.stringMatching(new RegExp(`ECONNREFUSED.*${key}`));
      expect(
        await failuresOf({
          ...inkless,
          'reader.bootstrap.servers': await nobody(),
          'inkless.control.plane.connection.string': `jdbc:postgresql://${await nobody()}/inkless`,
          'inkless.storage.s3.endpoint.url': `http://${await nobody()}`,
          'reader.redis.url': `redis://${await nobody()}`,
          'reader.advertised.listeners': `PLAINTEXT://${await nobody()}`,
        }),
      ).toEqual({
        broker: refused('reader.bootstrap.servers'),
        index: refused('inkless.control.plane.connection.string'),
        store: refused('inkless.storage.s3.endpoint.url'),
        redis: refused('reader.redis.url'),
        advertised: refused('reader.advertised.listeners'),
      });
    });

    it('names each wrong password', async () => {
      expect(
        await failuresOf({
          ...archiver('mistyped', rig.database),
          ...rig.minio.properties,
          'reader.index.password': 'mistyped',
          'inkless.storage.aws.secret.access.key': 'mistyped',
          'reader.redis.url': redis.url.replace('redis-secret', 'mistyped'),
        }),
      ).toEqual({
        archiver: expect.stringMatching(/Invalid username or password.*reader.archive.sasl.jaas.config/),
        index: expect.stringMatching(/password authentication failed.*reader.index.password/),
        store: expect.stringMatching(/credentials are wrong.*inkless.storage.aws.secret.access.key/),
        redis: expect.stringMatching(/WRONGPASS.*reader.redis.url/),
      });
    });

    it("names a bucket that does not exist, a listener's wrong protocol, and a store that lacks the objects", async () => {
      const wrongProtocol = {
        'reader.bootstrap.servers': rig.kafka.bootstrap,
        'reader.broker.security.protocol': 'PLAINTEXT',
      };
      expect(
        await failuresOf({ ...inkless, ...wrongProtocol, 'inkless.storage.s3.bucket.name': 'other' }),
      ).toEqual({
        broker: expect.stringContaining('reader.broker.security.protocol'),
        store: expect.stringMatching(/bucket other does not exist.*inkless.storage.s3.bucket.name/),
      });
      const empty = await startSlowStore();
      expect(await failuresOf({ ...inkless, ...empty.properties }).finally(() => empty.stop())).toEqual({
        store: expect.stringContaining('lacks the newest objects'),
      });
    });

    it('names a broker whose port is taken', () =>
      whileTaken(port + 2, async () => {
        expect(await failuresOf(inkless)).toEqual({
          ports: expect.stringContaining(`No port for broker 1: another program has port ${port + 2}`),
        });
      }));

    it('logs in as the archiver, and leaves an empty database empty', async () => {
      const database = await rig.postgres.createDatabase();
      const { code, findings } = await json('check', archiver('archiver-secret', database));
      expect(code).toBe(0);
      expect(findings).toContainEqual({
        subject: 'archiver',
        status: 'ok',
        detail: 'Logs in with PLAIN, and sees 1 topic to archive',
      });
      expect(await database.query("SELECT FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
    });

    it('probes the store: its tail, and what a threshold would cost', async () => {
      const store = await startSlowStore({ upstream: rig.minio });
      await store.inject({ kind: 'stall', ms: 1500, after: 20, times: 4 });
      const slow = { ...inkless, ...store.properties };
      const { probe } = await json(
        'check',
        { ...slow, 'inkless.fetch.hedge.ttfb.threshold.ms': 1400 },
        '--probe',
      );
      expect(probe).toMatchObject({
        reads: 200,
        failures: [],
        hedging: { mode: 'fixed', firstByteThresholdMs: 1400 },
      });
      expect(probe.firstByteMs.p50).toBeLessThan(1400);
      expect(probe.firstByteMs.p99).toBeGreaterThan(1400);
      expect(probe.hedging.extraRequestsPercent).toBeGreaterThanOrEqual(2);
      expect(probe.hedging.extraRequestsPercent).toBeLessThan(10);

      const { stdout } = await cli('check', slow, '--probe');
      expect(stdout).toMatch(
        /p99.*Hedging \(adaptive\).*no first byte after [\d.]+ ms.*the budget allows 5%/s,
      );
      expect(await store.counters().finally(() => store.stop())).toMatchObject({ puts: 0, deletes: 0 });
    });
  });

  describe('explain', () => {
    it('lists the very requests that the store gets, hot and cold', async () => {
      const store = await startSlowStore({ upstream: rig.minio });
      const report = await json('explain', { ...inkless, ...store.properties }, ...place('orders', 7, 1));
      const requests = await store.reads().finally(() => store.stop());
      expect(report).toMatchObject({
        code: 0,
        served: true,
        topicId: orders.topicId,
        gets: 3,
        reads: [{ path: 'cold' }, { path: 'cold' }, { path: 'hot', start: 0 }],
        delivered: { firstOffset: '5', lastOffset: '29', batches: 5 },
      });
      expect(report.reads[0].ageMs).toBeGreaterThanOrEqual(HOUR_MS);
      expect(
        report.reads.map(({ objectKey, start, end }) => `/hedgerow/${objectKey} ${start} ${end}`).sort(),
      ).toEqual(requests.map(({ path, range }) => `${path} ${range.start} ${range.end}`).sort());
      const sentBytes = requests.reduce((sum, { range }) => sum + range.end - range.start, 0);
      expect(report.bytesReadPerByteDelivered).toBeCloseTo(sentBytes / report.delivered.bytes, 1);
    });

    it.each([
      ['orders', 9, 'below_start'],
      ['orders', 30, null],
      ['orders', 2n ** 53n + 1n, 'beyond_end'],
      ['classic', 0, 'not_indexed'],
    ])('reads nothing for %s at %s, and gives the reason %s', async (topic, offset, reason) => {
      expect(await json('explain', inkless, ...place(topic, offset))).toMatchObject({
        code: 0,
        offset: String(offset),
        served: reason === null,
        reason,
        gets: 0,
      });
    });

    it('finds the topic in the index when the broker wants a login', async () => {
      const sasl = { ...inkless, 'reader.bootstrap.servers': rig.kafka.bootstrap };
      expect(await json('explain', sasl, ...place('orders', 10))).toMatchObject({
        served: true,
        topicId: orders.topicId,
        notes: [expect.stringContaining('no login')],
      });
    });

    it('refuses a topic or a partition that the broker lacks', async () => {
      const refusal = (text) => ({ code: 1, stderr: expect.stringContaining(text) });
      expect(await cli('explain', inkless, ...place('typo', 0))).toMatchObject(
        refusal('no topic named typo'),
      );
      expect(await cli('explain', inkless, ...place('orders', 0, 2))).toMatchObject(
        refusal('no partition 2'),
      );
      expect(await rig.kafka.admin((admin) => admin.listTopics())).not.toContain('typo');
    });
  });

  describe('serve', () => {
    it('starts, and logs a broker that is down, a wrong bucket and a dead advertised address', async () => {
      const reader = await rig.serve({
        'reader.bootstrap.servers': await nobody(),
        'inkless.storage.s3.bucket.name': 'other',
        'reader.advertised.listeners': `PLAINTEXT://${await nobody()}`,
        'reader.redis.url': redis.url.replace('redis-secret', 'mistyped'),
      });
      await eventually(() => {
        expect(reader.stderr()).toMatch(/ECONNREFUSED.*reader.bootstrap.servers/);
        expect(reader.stderr()).toMatch(/bucket other does not exist/);
        expect(reader.stderr()).toMatch(/cannot be reached.*reader.advertised.listeners/);
        expect(reader.stderr()).toMatch(/WRONGPASS.*reader.redis.url/);
      });
      expect(reader.output()).not.toMatch(SECRETS);
      expect(reader.output()).not.toMatch(STACK_FRAME);
    });

    it('starts while PostgreSQL is down, forwards meanwhile, and serves once it is back', async () => {
      await rig.produce('classic', 0, 3);
      await rig.postgres.stop();
      let reader: Hedgerow;
      try {
        reader = await rig.serve(inkless);
        await eventually(() => expect(reader.stderr()).toMatch(/ECONNREFUSED.*going on without the index/));
        expect(await withWireClient(reader.address, (client) => client.read('classic', 0, 3))).toEqual(
          labels('broker', 'classic', 0, 3),
        );
      } finally {
        await rig.postgres.restart();
      }
      await eventually(async () =>
        expect(await withWireClient(reader.address, (client) => client.read('orders', 10, 30))).toEqual(
          labels('store', 'orders', 10, 30),
        ),
      );
    });

    it('stops at a wrong database password', async () => {
      expect(await cli('serve', { ...inkless, 'inkless.control.plane.password': 'mistyped' })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('password authentication failed'),
      });
    });

    it('stops at a metrics port that is taken', async () => {
      const taken = await freePort();
      const outcome = await whileTaken(taken, () =>
        cli('serve', { ...inkless, 'reader.http.listener': `127.0.0.1:${taken}` }),
      );
      expect(outcome).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/port is taken.*reader.http.listener/),
      });
    });
  });

  it('dev names a wrong bucket when it first writes', async () => {
    const properties = { ...rig.minio.properties, 'inkless.storage.s3.bucket.name': 'other' };
    expect(await cli('dev', properties, '--sample')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('bucket other does not exist'),
    });
  });
});
