import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  describeWith,
  eventually,
  freePort,
  freePortBlock,
  type Hedgerow,
  type KafkaCluster,
  type Postgres,
  type Prometheus,
  promtool,
  type RedisServer,
  repoRoot,
  runHedgerow,
  startHedgerow,
  startKafka,
  startPostgres,
  startPrometheus,
  startRedis,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { getProperties } from 'properties-file';
import { DEFINITIONS, prometheusName } from '../packages/metrics/src/reference.js';
import { produceTo } from './support/kafkajs.js';
import { labelledRecords } from './support/records.js';
import { WireClient } from './support/wire-client.js';

const inDocker = (path) => join(repoRoot, 'docker', path);
const ALERTS = inDocker('prometheus/alerts.yml');
const dashboard = readFileSync(inDocker('grafana/dashboards/hedgerow.json'), 'utf8');
const panels = JSON.parse(dashboard).panels.filter(({ targets }) => targets);

const asSent = (expression) => expression.replaceAll('$instance', '.*').replaceAll('$__rate_interval', '1m');

it('uses only metrics, labels and label values that exist', () => {
  const text = [
    readFileSync(ALERTS, 'utf8'),
    ...panels.flatMap(({ targets }) => targets.map(({ expr }) => expr)),
  ].join('\n');
  const uses = [...text.matchAll(/(?:by \(([^)]*)\) \((?:rate\()?)?(hedgerow_\w+)(?:\{([^}]*)\})?/g)];
  expect(uses.length).toBeGreaterThan(50);
  const unknown = uses.filter(([, groups = '', name, selector = '']) => {
    const definition = DEFINITIONS.find((each) =>
      (each.kind === 'histogram' ? ['_bucket', '_sum', '_count'] : ['']).some(
        (end) => prometheusName(each) + end === name,
      ),
    );
    const isOurs = (label) => !['job', 'instance', 'le'].includes(label);
    const valuesOf = (label) => definition.labels?.[label]?.split(', ');
    return (
      !definition ||
      !(groups.match(/\w+/g) ?? []).filter(isOurs).every(valuesOf) ||
      [...selector.matchAll(/(\w+)=~?"(.*?)"/g)].some(
        ([, label, values]) =>
          isOurs(label) && !values.split('|').every((value) => valuesOf(label)?.includes(value)),
      )
    );
  });
  expect(unknown.map(([use]) => use)).toEqual([]);
});

describeWith(['prometheus'], 'promtool', () => {
  it("accepts the stack's configuration and rules", async () => {
    expect(await promtool(['check', 'config', inDocker('prometheus/prometheus.yml')])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/SUCCESS: \d+ rules found/),
    });
  });

  it('sees the alerts on rare events fire at the first one, and end', async () => {
    expect(await promtool(['test', 'rules', inDocker('prometheus/alerts.test.yml')])).toMatchObject({
      code: 0,
      stderr: '',
    });
  });
});

describeWith(['kafka', 'postgres', 'redis', 'prometheus'], "the Compose stack's settings, under load", () => {
  let kafka: KafkaCluster;
  let postgres: Postgres;
  let redis: RedisServer;
  let store: SlowStore;
  let archiver: Hedgerow;
  let reader: Hedgerow;
  let prometheus: Prometheus;
  let wire: WireClient;
  let env: NodeJS.ProcessEnv;
  let produced = 0;

  /** Archives ten more records, and reads them through the reader. */
  async function round() {
    const from = produced;
    produced += 10;
    await produceTo(kafka.bootstrap, 'orders', labelledRecords('broker', 'orders', from, produced));
    await wire.fetch('orders', produced);
    await eventually(async () => {
      const [log] = await postgres
        .database()
        .query("SELECT high_watermark FROM logs WHERE topic_name = 'orders'");
      return Number(log?.high_watermark) === produced;
    });
    // The broker answers until the reader has seen the new rows.
    const gets = async () => (await reader.metrics()).sum('hedgerow_store_requests_total');
    const before = await gets();
    await eventually(async () => {
      await wire.fetch('orders', from);
      return (await gets()) > before;
    });
  }

  async function rules() {
    const { data } = await (await fetch(`${prometheus.url}/api/v1/rules`)).json();
    return data.groups.flatMap((group) => group.rules);
  }

  const activeAlerts = async () =>
    (await rules()).filter(({ alerts }) => alerts.length > 0).map(({ name }) => name);

  beforeAll(async () => {
    [kafka, postgres, redis, store] = await Promise.all([
      startKafka(),
      startPostgres(),
      startRedis(),
      startSlowStore(),
    ]);
    await kafka.createTopic('orders');
    const port = await freePortBlock();
    const properties = {
      ...getProperties(readFileSync(inDocker('hedgerow.properties'))),
      'reader.bootstrap.servers': kafka.bootstrap,
      'reader.listeners': `PLAINTEXT://127.0.0.1:${port}`,
      'reader.advertised.listeners': `PLAINTEXT://127.0.0.1:${port}`,
      'reader.http.listener': `127.0.0.1:${await freePort()}`,
      'reader.archive.http.listener': `127.0.0.1:${await freePort()}`,
      'reader.index.connection.string': postgres.database().jdbcUrl,
      'reader.index.username': postgres.user,
      'inkless.storage.s3.endpoint.url': store.endpoint,
      'reader.redis.url': redis.url,
      'reader.archive.flush.ms': 100,
    };
    env = { POSTGRES_PASSWORD: postgres.password, S3_ACCESS_KEY: 'user', S3_SECRET_KEY: 'password' };
    [archiver, reader] = await Promise.all(
      ['archive', 'serve'].map((command) => startHedgerow(command, properties, { env })),
    );
    prometheus = await startPrometheus({
      jobs: { 'hedgerow-reader': [reader.httpUrl], 'hedgerow-archiver': [archiver.httpUrl] },
      ruleFiles: [ALERTS],
    });
    wire = await WireClient.connect(reader.address);
  }, 180_000);

  afterAll(async () => {
    wire?.close();
    await Promise.all([prometheus, reader, archiver, redis].map((service) => service?.kill()));
    await Promise.all([kafka, postgres, store].map((service) => service?.stop()));
  });

  it('fills every panel, and raises no alert while all is well', async () => {
    await eventually(async () => {
      await round();
      const blank = [];
      for (const { title, targets } of panels) {
        for (const { expr } of targets) {
          const series = await prometheus.query(asSent(expr));
          // A breakdown of rare events may be empty, if a total of them stands beside it.
          const mayBeEmpty =
            /^sum by/.test(expr) && targets.some((other) => other.expr.endsWith('vector(0)'));
          if (!mayBeEmpty && !series.some(({ value }) => Number.isFinite(value)))
            blank.push(`${title}: ${expr}`);
        }
      }
      expect(blank).toEqual([]);
    }, 90_000);
    expect((await rules()).filter(({ health }) => health !== 'ok')).toEqual([]);
    await eventually(async () => expect(await activeAlerts()).toEqual([]));
  }, 150_000);

  it('passes check, and explain finds the archive', async () => {
    const run = (command, ...args) => runHedgerow([command, reader.file, ...args], { env });
    expect(await run('check')).toMatchObject({ code: 0, stdout: expect.stringMatching(/ok +archiver/) });
    const { stdout } = await run('explain', '--topic', 'orders', '--partition', '0', '--offset', '0');
    expect(stdout).toMatch(new RegExp(`served by the reader.*archived +offsets 0 to ${produced - 1}`, 's'));
  });

  it('raises alerts for what then goes wrong', async () => {
    const raised =
      (...names) =>
      async () =>
        expect(await activeAlerts()).toEqual(expect.arrayContaining(names));
    await redis.kill();
    appendFileSync(reader.file, 'reader.memory.max.bytes=lots\n');
    reader.signal('SIGHUP');
    // The one flip must strike records, and not a read of the archiver's journal.
    await store.inject(
      { kind: 'flip-byte', pathIncludes: '/objects/' },
      { kind: 'status', status: 500, rate: 1 },
    );
    await eventually(async () => {
      await round();
      await raised(
        'HedgerowRedisUnavailable',
        'HedgerowReloadRejected',
        'HedgerowDamagedData',
        'HedgerowStoreErrors',
      )();
    });

    await Promise.all([archiver.kill(), postgres.stop()]);
    await eventually(async () => {
      await wire.fetch('orders', 0);
      await raised('HedgerowDown', 'HedgerowIndexDown')();
    });
  }, 120_000);
});
