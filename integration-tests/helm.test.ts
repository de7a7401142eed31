import { createPrivateKey } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadConfig } from '@hedgerow/config';
import {
  createCertificates,
  describeWith,
  freePort,
  type Hedgerow,
  helm,
  type KubernetesApi,
  repoRoot,
  runHedgerow,
  startHedgerow,
  startKafka,
  startKubernetesApi,
  startPgBouncer,
  startPostgres,
  tempDir,
} from '@hedgerow/testkit/services';
import { startSlowStore } from '@hedgerow/testkit/slow-store';
import { getProperties } from 'properties-file';
import { parse, parseAllDocuments } from 'yaml';
import { parseProperties } from '../packages/config/src/properties.js';
import { untilArchived } from './support/archive-rig.js';
import { produceTo } from './support/kafkajs.js';
import { labelledRecords, labels, range } from './support/records.js';
import { WireClient } from './support/wire-client.js';

const CHART = join(repoRoot, 'docker/helm/hedgerow');
const EXAMPLE = join(repoRoot, 'docker/helm/example-values.yaml');
const LEAST = {
  image: 'hedgerow',
  settings: {
    'reader.bootstrap.servers': 'kafka:9092',
    'reader.index.connection.string': 'jdbc:postgresql://index/hedgerow',
    'inkless.storage.s3.bucket.name': 'archive',
  },
};
const example = () => parse(readFileSync(EXAMPLE, 'utf8'));

function valuesFile(values) {
  const file = join(tempDir('values'), 'values.json');
  writeFileSync(file, JSON.stringify(values));
  return file;
}

const template = (values) => helm(['template', 'hedgerow', CHART, '-n', 'kafka', '-f', valuesFile(values)]);

/** The objects, as `Kind/name`. */
async function render(values) {
  const { code, stdout, stderr } = await template(values);
  if (code !== 0) throw new Error(stderr);
  const objects = parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
  return Object.fromEntries(objects.map((each) => [`${each.kind}/${each.metadata.name}`, each]));
}

const podOf = (objects, role) => objects[`Deployment/hedgerow-${role}`].spec.template.spec;

/** Lays out a pod's volume as the kubelet would, and gives the settings that its command names. */
function mount(objects, role, secrets) {
  const { containers, volumes } = podOf(objects, role);
  const { args, volumeMounts } = containers[0];
  const root = tempDir('pod');
  const moved = (text) => text.replaceAll(volumeMounts[0].mountPath, root);
  const files = volumes[0].projected.sources.flatMap(({ configMap, secret }) =>
    configMap
      ? Object.entries(objects[`ConfigMap/${configMap.name}`].data).map(([path, text]) => [path, moved(text)])
      : secret.items.map(({ key, path }) => [path, secrets[secret.name][key]]),
  );
  for (const [path, text] of files) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return { command: args[0], file: moved(args[1]) };
}

describeWith(['helm'], 'the Helm chart', () => {
  it('passes a strict lint', async () => {
    expect(await helm(['lint', '--strict', CHART, '-f', EXAMPLE])).toMatchObject({ code: 0 });
  });

  it('opens one port with a host name for each broker, and otherwise every broker’s port', async () => {
    const portsOf = async (values) =>
      (await render(values))['Service/hedgerow'].spec.ports.map(({ port }) => port);
    expect(await portsOf(example())).toEqual([9192]);
    const settings = { ...LEAST.settings, 'reader.broker.ports': '1001:9300, 1002:9200' };
    expect(await portsOf({ ...LEAST, settings })).toEqual([...range(9192, 9225), 9300]);
  });

  it('runs no archiver unless topics are selected, and leaves the replicas to the autoscaler', async () => {
    const [least, full] = await Promise.all([render(LEAST), render(example())]);
    expect(least['Deployment/hedgerow-archiver']).toBeUndefined();
    expect(least['Deployment/hedgerow-reader'].spec.replicas).toBe(2);
    expect(full['Deployment/hedgerow-reader'].spec.replicas).toBeUndefined();
    expect(full['HorizontalPodAutoscaler/hedgerow-reader'].spec.scaleTargetRef.name).toBe('hedgerow-reader');
  });

  it('keeps the archiver’s login from the readers, and the readers’ key from the archiver', async () => {
    const objects = await render(example());
    const secretsOf = (role) =>
      podOf(objects, role).volumes[0].projected.sources.flatMap(({ secret }) => secret?.name ?? []);
    expect(secretsOf('reader')).toEqual(['hedgerow-tls', 'index-login', 'kafka-ca', 'quota-login']);
    expect(secretsOf('archiver')).toEqual(['archiver-login', 'index-login', 'kafka-ca']);
  });

  it('makes settings of the example that the reader and the archiver accept', async () => {
    const [objects, { ca, server }] = await Promise.all([render(example()), createCertificates()]);
    const login = {
      'sasl.jaas.config':
        'org.apache.kafka.common.security.scram.ScramLoginModule required username="u" password="p";',
    };
    // cert-manager writes a key in its algorithm's own format, not as PKCS #8.
    const key = createPrivateKey(server.key).export({ type: 'sec1', format: 'pem' });
    const secrets = {
      'hedgerow-tls': { 'tls.key': key, 'tls.crt': server.cert },
      'index-login': { password: 'password' },
      'kafka-ca': { 'ca.crt': ca },
      'quota-login': login,
      'archiver-login': login,
    };
    for (const role of ['reader', 'archiver']) {
      expect(loadConfig({ ...mount(objects, role, secrets), overrides: [], env: {} }).warnings).toEqual([]);
    }
  });

  it('ships the same alerts and dashboard as the Compose stack', async () => {
    const objects = await render({ ...LEAST, monitoring: { rules: true, dashboard: true } });
    const read = (path) => readFileSync(join(repoRoot, 'docker', path), 'utf8');
    expect(objects['PrometheusRule/hedgerow'].spec).toEqual(parse(read('prometheus/alerts.yml')));
    expect(objects['ConfigMap/hedgerow-dashboard'].data['hedgerow.json']).toBe(
      read('grafana/dashboards/hedgerow.json'),
    );
  });

  it('writes each value so that it reads back the same', async () => {
    const awkward = {
      'a.pattern': 'logs\\..*',
      'a.lines': 'one\n"two"',
      'a.text': 'é = #<&>',
      'a.size': 2 ** 33,
    };
    const objects = await render({ ...LEAST, settings: { ...LEAST.settings, ...awkward } });
    const file = objects['ConfigMap/hedgerow-reader'].data['hedgerow.properties'];
    expect(Object.fromEntries(parseProperties(Buffer.from(file)))).toMatchObject({
      ...awkward,
      'a.size': '8589934592',
    });
  });

  it.each([
    [{ image: '' }, 'image must name'],
    [{ replicas: 3 }, 'replicas'],
    [{ settings: { 'reader.bootstrap.servers': 'kafka:9092' } }, 'pods share no disk'],
    [{ listener: { protocol: 'SSL' } }, 'needs listener.tlsSecret'],
    [{ listener: { brokerHost: 'b{id}.example.com' } }, 'need TLS'],
    [{ reader: { settings: { 'reader.listeners': 'SSL://:1' } } }, 'sets reader.listeners itself'],
    [{ archiver: { settings: { 'reader.archive.topics': 'orders' } } }, 'the readers must know'],
  ])('refuses %j', async (mistake, cause) => {
    expect(await template({ ...LEAST, ...mistake })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(cause),
    });
  });
});

describeWith(['helm', 'kafka', 'postgres', 'pgbouncer'], 'the settings that the chart renders', () => {
  const toStop: { stop(): Promise<unknown> }[] = [];
  afterAll(() => Promise.all(toStop.map((each) => each.stop())));

  it('archive a topic and serve it on one TLS port, through PgBouncer, with no write to disk', async () => {
    const [kafka, postgres, store, { ca, server }, port] = await Promise.all([
      startKafka(),
      startPostgres({ local: true }),
      startSlowStore(),
      createCertificates(),
      freePort(),
    ]);
    const pooler = await startPgBouncer(postgres, { mode: 'transaction', poolSize: 2 });
    toStop.push(kafka, postgres, store, pooler);
    await kafka.createTopic('orders');
    await produceTo(kafka.bootstrap, 'orders', labelledRecords('broker', 'orders', 0, 10));
    const objects = await render({
      image: 'hedgerow',
      settings: {
        ...store.properties,
        'reader.bootstrap.servers': kafka.bootstrap,
        'reader.archive.topics': ['orders', 'logs\\..*'],
        'reader.index.connection.string': pooler.database().jdbcUrl,
        'reader.index.username': postgres.user,
        'reader.index.password': { secret: 'index', key: 'password' },
      },
      listener: { protocol: 'SSL', port, host: 'localhost', brokerHost: 'b{id}.localhost', tlsSecret: 'tls' },
    });
    const secrets = {
      index: { password: postgres.password },
      tls: { 'tls.key': server.key, 'tls.crt': server.cert },
    };
    const disk = tempDir('read-only');
    const options = { cwd: disk, env: { HOME: disk, TMPDIR: disk } };

    async function start(role): Promise<Hedgerow> {
      const { command, file } = mount(objects, role, secrets);
      const rendered = readFileSync(file, 'latin1').replaceAll('0.0.0.0', '127.0.0.1');
      const { ports, readinessProbe, livenessProbe } = podOf(objects, role).containers[0];
      const httpPort = ports.find(({ name }) => name === readinessProbe.httpGet.port).containerPort;
      const properties = getProperties(rendered.replace(`:${httpPort}\n`, `:${await freePort()}\n`));
      const started = await startHedgerow(command, { ...properties, 'reader.data.dir': undefined }, options);
      toStop.push({ stop: () => started.kill() });
      for (const { httpGet } of [readinessProbe, livenessProbe])
        expect((await fetch(started.httpUrl + httpGet.path)).status).toBe(200);
      return started;
    }

    const [reader] = await Promise.all([start('reader'), start('archiver')]);
    await untilArchived(postgres.database(), 'orders', 10);
    const tls = { ca, servername: 'b1.localhost', checkServerIdentity: () => undefined };
    const client = await WireClient.connect(reader.address, tls);
    expect(await client.read('orders', 0, 10).finally(() => client.close())).toEqual(
      labels('broker', 'orders', 0, 10),
    );
    expect((await reader.metrics()).sum('hedgerow_store_requests_total')).toBeGreaterThan(0);
    expect(await runHedgerow(['check', reader.file], options)).toMatchObject({ code: 0 });
    expect(readdirSync(disk)).toEqual([]);
  }, 180_000);
});

// HEDGEROW_KUBERNETES=1 npm test -- integration-tests/helm
(process.env.HEDGEROW_KUBERNETES ? describe : describe.skip)('a Kubernetes API server', () => {
  let api: KubernetesApi;
  beforeAll(async () => {
    api = await startKubernetesApi();
  }, 600_000);
  afterAll(() => api?.stop());

  it.each([
    ['least', LEAST],
    ['example', { ...example(), monitoring: { dashboard: true } }],
  ])('installs and upgrades the %s values, and admits the pods as restricted', async (name, values) => {
    const succeeds = async (command) => {
      const { code, stdout, stderr } = await command;
      if (code !== 0) throw new Error(stderr);
      return stdout;
    };
    const kubectl = (line, input?) => succeeds(api.kubectl(['-n', name, ...line.split(' ')], input));
    await kubectl(`create namespace ${name}`);
    await kubectl(`label namespace ${name} pod-security.kubernetes.io/enforce=restricted`);
    const install = ['upgrade', '--install', 'hedgerow', CHART, '-n', name, '-f', valuesFile(values)];
    await succeeds(api.helm(install));
    await succeeds(api.helm([...install, '--set', 'reader.memoryMiB=1024']));

    const { items } = JSON.parse(await kubectl('get deployments -o json'));
    expect(items).toHaveLength(name === 'least' ? 1 : 2);
    for (const { metadata, spec } of items) {
      const pod = {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: metadata.name },
        spec: spec.template.spec,
      };
      expect(await kubectl('create -f -', JSON.stringify(pod))).toContain('created');
    }
  });
});
