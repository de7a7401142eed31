import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadConfig } from '@hedgerow/config';
import { createPrometheusMeter } from '@hedgerow/metrics';
import { crc32c, KafkaConnection, Metadata, SaslHandshake } from '@hedgerow/protocol';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { StoreError } from '@hedgerow/storage';
import {
  type Certificates,
  createCertificates,
  eventually,
  type KafkaCluster,
  startKafka,
  tempDir,
} from '@hedgerow/testkit/services';
import { Archiver, openJournal, trimArchive } from '@hedgerow/writer';
import { CompressionTypes, Kafka, logLevel, Partitioners, type Producer } from 'kafkajs';
import { openArchives } from '../packages/writer/src/archive/edits.js';
import { Refresher } from '../packages/writer/src/archive/refresher.js';
import { openWorkbench, type Workbench } from '../packages/writer/src/testing/workbench.js';

const PASSWORD = 'archiver-password';
const SESSION_LIFETIME_MS = 3000;

let kafka: KafkaCluster;
let certificates: Certificates;
let client: Kafka;
let producer: Producer;
let bench: Workbench;
let archivers: Archiver[];
let logged: string[];

beforeAll(async () => {
  certificates = await createCertificates();
  kafka = await startKafka({
    nodeIds: [1, 2],
    properties: { 'auto.leader.rebalance.enable': false, 'auto.create.topics.enable': false },
    security: {
      mechanisms: ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'],
      users: { archiver: PASSWORD, limited: PASSWORD },
      superUsers: ['archiver'],
      authorizer: true,
      tls: certificates,
      sessionLifetimeMs: SESSION_LIFETIME_MS,
    },
  });
  client = new Kafka({
    brokers: [kafka.broker().adminAddress],
    logLevel: logLevel.NOTHING,
    retry: { retries: 12, initialRetryTime: 50 },
  });
  producer = client.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
}, 300_000);

afterAll(async () => {
  await producer?.disconnect();
  await kafka?.stop();
});

beforeEach(async () => {
  archivers = [];
  logged = [];
  const keep = (fields, message) => logged.push(`${message} ${JSON.stringify(fields)}`);
  bench = await openWorkbench(systemClock, { logger: { ...silentLogger, warn: keep, error: keep } });
});

afterEach(async () => {
  await Promise.all(archivers.map((archiver) => archiver.stop()));
  // A reply that was half read is released when its socket has closed.
  await eventually(() => expect(bench.budget.usedBytes).toBe(0));
  expect(logged.join()).not.toContain(PASSWORD);
  await bench.close();
});

const login = (mechanism: string, username = 'archiver', password = PASSWORD) => ({
  mechanism,
  username,
  password,
});

async function startArchiver(
  topics: string,
  { sasl = login('PLAIN'), ca = certificates.ca, clock = systemClock, set = {} } = {},
) {
  const keys = {
    'reader.archive.topics': topics,
    'reader.archive.bootstrap.servers': kafka.bootstrap,
    'reader.archive.group.id': `archive-${bench.index.id}`,
    'reader.archive.flush.ms': 20,
    'reader.archive.flush.bytes': 2 << 20,
    'reader.archive.refresh.interval.ms': 200,
    'reader.archive.deleted.topic.grace.ms': 0,
    ...set,
  };
  const overrides = Object.entries(keys).map(([key, value]) => `${key}=${value}`);
  const { config } = loadConfig({ overrides, command: 'archive', env: {} });
  const broker = {
    ...config.archive.broker,
    protocol: 'SASL_SSL',
    tls: { material: { ca: [ca] }, verifyHostname: true },
    sasl,
  };
  const { meter, scrape } = createPrometheusMeter();
  const archiver = new Archiver(
    { ...config, archive: { ...config.archive, broker } },
    { ...bench, clock, telemetry: { meter, tracer: null } },
  );
  archivers.push(archiver);
  await archiver.start();
  return Object.assign(archiver, { scrape });
}

const messagesOf = (count: number, bytes: number, partition = 0) =>
  Array.from({ length: count }, () => ({ partition, value: randomBytes(bytes) }));

async function send(topic: string, batches: number, { bytes = 10, partition = 0, ...options } = {}) {
  for (let n = 0; n < batches; n++)
    await producer.send({ topic, messages: messagesOf(2, bytes, partition), ...options });
}

const archivesOf = async (topic: string) =>
  (await bench.index.archives.list()).filter((each) => each.topicName === topic);

function archivedUpTo(topic: string, nextOffset: number, partition = 0) {
  return eventually(async () => {
    const archive = (await archivesOf(topic)).find((each) => each.partition === partition);
    expect(archive?.nextOffset).toBe(BigInt(nextOffset));
    return archive;
  });
}

const partitionDirectory = (topic: string, partition = 0, nodeId = 1) =>
  join(kafka.broker(nodeId).logDir, `${topic}-${partition}`);

/** Compares the archive with the broker's own segment files. */
async function expectExactCopy(topic: string, nextOffset: number, partition = 0, nodeId = 1) {
  const rows = await bench.rowsOf(await archivedUpTo(topic, nextOffset, partition));
  const directory = partitionDirectory(topic, partition, nodeId);
  const segments = readdirSync(directory)
    .filter((name) => name.endsWith('.log'))
    .sort();
  const onDisk = Buffer.concat(segments.map((name) => readFileSync(join(directory, name))));
  expect(Buffer.concat(rows.map((row) => row.bytes)).equals(onDisk)).toBe(true);
  expect(rows.map((row) => row.verbatimCrc)).toEqual(rows.map((row) => crc32c(row.bytes)));
  return rows;
}

const createTopic = (topic: string, config = {}) => kafka.createTopic(topic, { replicas: [[1]], config });
const problemOf = (archiver: Archiver, topic: string, problem: RegExp) =>
  eventually(() =>
    expect(
      archiver
        .progress()
        .find((each) => each.topic === topic)
        ?.problems.join(),
    ).toMatch(problem),
  );

/** Resolves once the archiver has refreshed, and looked for deleted topics, since the call. */
async function afterRefresh() {
  const listings = jest.spyOn(Refresher.prototype, 'refresh');
  await eventually(() => listings.mock.calls.length >= 3);
  listings.mockRestore();
}

it('copies a backlog byte for byte, in long runs and within its memory, then follows new topics and partitions', async () => {
  await kafka.createTopic('copy-a', { replicas: [[1], [2]], config: { 'segment.bytes': 3 << 20 } });
  await send('copy-a', 40, { bytes: 100_000 });
  await send('copy-a', 40, { bytes: 100_000, partition: 1, compression: CompressionTypes.GZIP });
  bench.budget.resize(8 << 20);
  const archiver = await startArchiver('copy-.*', { set: { 'reader.archive.flush.ms': 500 } });
  const rows = await expectExactCopy('copy-a', 80);
  await expectExactCopy('copy-a', 80, 1, 2);
  expect(rows.length).toBeLessThan(20);
  expect(Math.max(...rows.map((row) => row.byteSize))).toBeLessThanOrEqual(1 << 20);

  await createTopic('copy-b', { 'message.timestamp.type': 'LogAppendTime' });
  await send('copy-b', 2);
  await kafka.admin((admin) =>
    admin.createPartitions({ topicPartitions: [{ topic: 'copy-a', count: 3, assignments: [[1]] }] }),
  );
  await expectExactCopy('copy-b', 4);
  await archivedUpTo('copy-a', 0, 2);
  await eventually(() =>
    expect(archiver.progress()).toMatchObject([
      { topic: 'copy-a', lag: 0, partitions: { following: 3 }, problems: [] },
      { topic: 'copy-b', lag: 0, partitions: { following: 1 } },
    ]),
  );
  expect(await archiver.scrape()).toMatch(/hedgerow_archive_stored_bytes_total\{topic="copy-a"\} 16\d{6}\n/);
  expect(await archiver.scrape()).toContain('hedgerow_archive_lag{topic="copy-a"} 0');
});

it('stops at an open transaction and counts it as lag, and records aborted ranges across objects and restarts', async () => {
  await createTopic('txn');
  const transactional = client.producer({
    transactionalId: 'txn',
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await transactional.connect();
  const begin = async (batches: number, bytes: number) => {
    const transaction = await transactional.transaction();
    for (let n = 0; n < batches; n++)
      await transaction.send({ topic: 'txn', messages: messagesOf(1, bytes) });
    return transaction;
  };
  try {
    await (await begin(1, 10)).commit(); // Offsets 0 and 1.
    const open = await begin(10, 500_000); // 2 to 12.
    const archiver = await startArchiver('txn');
    await archivedUpTo('txn', 2);
    await eventually(() => archiver.progress()[0].lag === 10 && archiver.progress()[0].lagSeconds > 0);
    await open.abort();
    await archivedUpTo('txn', 13);
    await archiver.stop();
    await (await begin(1, 10)).commit(); // 13 and 14.
    await (await begin(1, 10)).abort(); // 15 and 16.
    await eventually(
      async () => (await kafka.admin((admin) => admin.fetchTopicOffsets('txn')))[0].high === '17',
    );
  } finally {
    await transactional.disconnect();
  }
  await startArchiver('txn');
  const rows = await expectExactCopy('txn', 17);
  const inAbort = rows.filter((row) => row.baseOffset >= 2n && row.lastOffset <= 12n);
  expect(new Set(inAbort.map((row) => row.objectKey)).size).toBeGreaterThan(1);
  expect(rows.flatMap((row) => row.aborted.map((range) => [range.firstOffset, range.lastOffset]))).toEqual([
    ...inAbort.map((row) => [2n, row.lastOffset]),
    [15n, 16n],
  ]);
});

it('leaves no gap and no duplicate with two archivers, a failing store and a failing index', async () => {
  await createTopic('rivals');
  let calls = 0;
  bench.store.beforeWrite = (key) => {
    if (/objects|journal/.test(key) && ++calls % 7 === 0) throw new StoreError('denied', 'refused');
  };
  const apply = bench.index.archives.apply.bind(bench.index.archives);
  let commits = 0;
  bench.index.archives.apply = async (entries) => {
    if (++commits % 5 === 0) throw new Error('connection lost');
    await apply(entries);
  };
  const set = {
    'reader.archive.flush.bytes': 200_000,
    'inkless.file.cleaner.interval.ms': 100,
    'inkless.file.cleaner.retention.period.ms': 2,
    'inkless.consume.batch.coordinate.cache.enabled': false,
  };
  await Promise.all([startArchiver('rivals', { set }), startArchiver('rivals', { set })]);
  await send('rivals', 40, { bytes: 20_000 });
  const rows = await expectExactCopy('rivals', 80);
  expect(commits).toBeGreaterThan(5);
  expect(rows.filter((row) => !bench.store.objects.has(row.objectKey))).toEqual([]);
});

it('records what the broker deleted first as a gap, once, but not what was trimmed', async () => {
  await createTopic('gap');
  const deleteUpTo = (offset: number) =>
    kafka.admin(async (admin) => {
      await admin.fetchTopicOffsets('gap'); // kafkajs needs the topic's metadata loaded.
      await admin.deleteTopicRecords({ topic: 'gap', partitions: [{ partition: 0, offset: `${offset}` }] });
    });
  await send('gap', 3);
  await deleteUpTo(2);
  let archiver = await startArchiver('gap');
  const archive = await archivedUpTo('gap', 6);
  expect(archive.logStartOffset).toBe(2n);

  await archiver.stop();
  await send('gap', 1);
  await deleteUpTo(6);
  archiver = await startArchiver('gap');
  await archivedUpTo('gap', 8);
  expect(await archivesOf('gap')).toMatchObject([{ gaps: [] }]);

  await archiver.stop();
  await send('gap', 3);
  await deleteUpTo(12);
  archiver = await startArchiver('gap');
  await archivedUpTo('gap', 14);
  expect((await bench.rowsOf(archive)).at(-1)?.baseOffset).toBe(12n);
  expect(await archiver.scrape()).toContain('hedgerow_archive_lost_offsets_total{topic="gap"} 4');

  await archiver.stop();
  await send('gap', 2);
  await deleteUpTo(17);
  expect(await archivesOf('gap')).toMatchObject([
    { gaps: [{ startOffset: 8n, endOffset: 12n, accepted: false }] },
  ]);
  await trimArchive(await openJournal(bench), archive, 17n);
  await startArchiver('gap');
  expect(await archivedUpTo('gap', 18)).toMatchObject({ logStartOffset: 17n, gaps: [] });
  expect(logged.filter((line) => line.includes('deleted records'))).toEqual([
    expect.stringContaining('"firstOffset":"8","lastOffset":"11"'),
  ]);
});

it('shows the true lag of a topic that it may not read, and warns that it may not use its group', async () => {
  await createTopic('unreadable', { 'retention.ms': 3_600_000 });
  await send('unreadable', 3);
  const allow = (operation) => ({ user: 'limited', topic: 'unreadable', operation });
  await kafka.addAcls(allow('DESCRIBE'), allow('DESCRIBE_CONFIGS'));
  const limited = await startArchiver('unreadable', { sasl: login('PLAIN', 'limited') });
  await problemOf(limited, 'unreadable', /^(?!.*DESCRIBE_CONFIGS).*TOPIC_AUTHORIZATION_FAILED/);
  await eventually(() => limited.progress()[0].lag === 6 && limited.progress()[0].lagSeconds > 0);
  expect(await limited.scrape()).toContain(
    'hedgerow_archive_broker_retention_seconds{topic="unreadable"} 3600',
  );
  await eventually(() => expect(logged.join()).toContain('allow the archiver READ on the group'));
  await kafka.addAcls(allow('READ'));
  await archivedUpTo('unreadable', 6);
});

it('applies retention by size', async () => {
  await createTopic('kept');
  await send('kept', 10, { bytes: 300_000 });
  await startArchiver('kept', {
    set: { 'reader.archive.retention.bytes': 1_000_000, 'inkless.retention.enforcement.interval.ms': 50 },
  });
  await eventually(async () =>
    expect(await archivesOf('kept')).toMatchObject([{ logStartOffset: 16n, nextOffset: 20n }]),
  );
});

it('refuses compacted and missing topics with the reason, and withholds an archive that becomes compacted', async () => {
  await Promise.all([createTopic('table', { 'cleanup.policy': 'compact,delete' }), createTopic('turned')]);
  await send('turned', 1);
  const archiver = await startArchiver('table,turned,typo');
  await problemOf(archiver, 'table', /deleted keys/);
  await problemOf(archiver, 'typo', /no such topic/);
  const archive = await archivedUpTo('turned', 2);
  const configEntries = [{ name: 'cleanup.policy', value: 'compact' }];
  await kafka.admin((admin) =>
    admin.alterConfigs({ validateOnly: false, resources: [{ type: 2, name: 'turned', configEntries }] }),
  );
  await problemOf(archiver, 'turned', /deleted keys/);
  expect(await bench.index.readLogs([archive])).toMatchObject([{ highWatermark: 2n, withheld: true }]);
  // Readers must not wait for a topic that will never be archived.
  expect(await archivesOf('table')).toMatchObject([{ withheld: true, acceptedUntilOffset: 2n ** 63n - 1n }]);
});

it('keeps the archive of a topic that ACLs hide or another cluster owns, and drops a deleted one after the grace period', async () => {
  await createTopic('phoenix');
  await send('phoenix', 2);
  const acls = (['READ', 'DESCRIBE_CONFIGS'] as const).map((operation) => ({
    user: 'limited',
    topic: 'phoenix',
    operation,
  }));
  const foreign = { topicId: '11111111-2222-4333-8444-555555555555', partition: 0, topicName: 'foreign' };
  await openArchives(await openJournal(bench), [
    { ...foreign, clusterId: 'another-cluster', startOffset: 0n },
  ]);
  await kafka.addAcls(acls[0]);
  const limited = await startArchiver('phoenix', { sasl: login('PLAIN', 'limited') });
  await problemOf(limited, 'phoenix', /DESCRIBE_CONFIGS/);
  await kafka.addAcls(acls[1]);
  const { topicId } = await archivedUpTo('phoenix', 4);
  await kafka.removeAcls(...acls);
  await problemOf(limited, 'phoenix', /may not describe/);
  await afterRefresh();
  expect(await archivesOf('phoenix')).toHaveLength(1);
  await limited.stop();

  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
  await startArchiver('phoenix', { clock, set: { 'reader.archive.deleted.topic.grace.ms': 3_600_000 } });
  await kafka.admin((admin) => admin.deleteTopics({ topics: ['phoenix'] }));
  // Until its leader has heard of the deletion, the old topic would pass for the new one.
  await eventually(() => !existsSync(partitionDirectory('phoenix')));
  await createTopic('phoenix');
  await send('phoenix', 1);
  await eventually(async () => (await archivesOf('phoenix')).length === 2);
  await afterRefresh();
  expect(await archivesOf('phoenix')).toHaveLength(2);
  skippedMs = 3_600_000;
  await eventually(async () =>
    expect(await archivesOf('phoenix')).toEqual([expect.not.objectContaining({ topicId })]),
  );
  await expectExactCopy('phoenix', 2);
  expect(await archivesOf('foreign')).toHaveLength(1);
});

it('logs in by SCRAM and by token, and again before each session ends', async () => {
  const tokenFile = join(tempDir('token'), 'token');
  const claims = {
    sub: 'archiver',
    iat: Math.floor(Date.now() / 1000) - 60,
    exp: Math.floor(Date.now() / 1000) + 3600,
  };
  const [header, body] = [{ alg: 'none' }, claims].map((part) =>
    Buffer.from(JSON.stringify(part)).toString('base64url'),
  );
  writeFileSync(tokenFile, `\ufeff${header}.${body}.\r\n`);
  const logins = [login('SCRAM-SHA-256'), login('SCRAM-SHA-512'), { mechanism: 'OAUTHBEARER', tokenFile }];
  await Promise.all(logins.map((_, n) => createTopic(`login-${n}`)));
  await Promise.all(logins.map((sasl, n) => startArchiver(`login-${n}`, { sasl })));
  const requests = jest.spyOn(KafkaConnection.prototype, 'request');
  /** The mechanisms that have logged in twice on one connection, and been served on it afterwards. */
  const renewed = async () => {
    const handshakes = new Map<unknown, string[]>();
    const mechanisms = new Set<string>();
    for (const [call, [api, , body]] of [...requests.mock.calls.entries()]) {
      const earlier = handshakes.get(requests.mock.contexts[call]) ?? [];
      if (api === SaslHandshake) handshakes.set(requests.mock.contexts[call], [...earlier, body.mechanism]);
      const isServed =
        api === Metadata && earlier.length > 1 && (await requests.mock.results[call].value.catch(() => null));
      if (isServed) mechanisms.add(earlier[0]);
    }
    return [...mechanisms].sort();
  };
  await eventually(
    async () => expect(await renewed()).toEqual(logins.map(({ mechanism }) => mechanism).sort()),
    60_000,
  ).finally(() => requests.mockRestore());
  for (const n of logins.keys()) await send(`login-${n}`, 1);
  for (const n of logins.keys()) await archivedUpTo(`login-${n}`, 2);
});

it('does not start with a wrong password, a bad token or an untrusted broker', async () => {
  for (const mechanism of ['PLAIN', 'SCRAM-SHA-512']) {
    await expect(startArchiver('a', { sasl: login(mechanism, 'archiver', 'wrong') })).rejects.toThrow(
      /Authentication failed/,
    );
  }
  const tokenFile = join(tempDir('token'), 'token');
  writeFileSync(tokenFile, 'nonsense');
  await expect(startArchiver('a', { sasl: { mechanism: 'OAUTHBEARER', tokenFile } })).rejects.toThrow(
    /token/,
  );
  await expect(startArchiver('a', { ca: (await createCertificates()).ca })).rejects.toThrow(/certificate/);
});

it('waits at its start for a store that is failing, but not for one that refuses it', async () => {
  const list = jest.spyOn(bench.store, 'list').mockRejectedValueOnce(new StoreError('denied', 'No rights'));
  await expect(startArchiver('patient')).rejects.toThrow('No rights');
  for (let n = 0; n < 4; n++) list.mockRejectedValueOnce(new StoreError('transient', 'Reset'));
  await startArchiver('patient');
  expect(logged).toContainEqual(expect.stringMatching(/^Could not start.*Reset/));
});

it('makes its next connection with the certificates that it was last given', async () => {
  const archiver = await startArchiver('renewed');
  const trusting = (ca) => archiver.useTls({ material: { ca: [ca] }, verifyHostname: true });
  trusting((await createCertificates()).ca);
  await createTopic('renewed');
  await send('renewed', 1);
  await eventually(() => expect(logged.join()).toContain('certificate'));
  trusting(certificates.ca);
  await archivedUpTo('renewed', 2);
});

it('follows a leader move and a restart, and sets aside what a broker has lost', async () => {
  const onSecond = ['survivor', 'shorter', 'rewritten'];
  await Promise.all([
    kafka.createTopic('moved', { replicas: [[2, 1]] }),
    ...onSecond.map((topic) => kafka.createTopic(topic, { replicas: [[2]] })),
  ]);
  const running = await startArchiver('moved,survivor,shorter');
  const paused = await startArchiver('rewritten');
  for (const topic of ['moved', ...onSecond]) await send(topic, 2);
  for (const topic of ['moved', ...onSecond]) await archivedUpTo(topic, 4);
  await paused.stop();

  await kafka.broker(2).stop();
  await producer.disconnect();
  producer = client.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await send('moved', 2);
  await expectExactCopy('moved', 8);
  await problemOf(running, 'survivor', /no leader/);

  for (const topic of ['shorter', 'rewritten']) rmSync(partitionDirectory(topic, 0, 2), { recursive: true });
  await kafka.broker(2).restart();
  for (const topic of onSecond)
    await eventually(() => kafka.admin((admin) => admin.fetchTopicOffsets(topic)));
  await send('survivor', 1);
  await send('rewritten', 3);
  await expectExactCopy('survivor', 6, 0, 2);
  await archivedUpTo('shorter', 0);
  await startArchiver('rewritten');
  await expectExactCopy('rewritten', 6, 0, 2);
  for (const topic of ['shorter', 'rewritten']) {
    expect(await archivesOf(`${topic}.set-aside-0-1`)).toMatchObject([
      { logStartOffset: 0n, nextOffset: 4n },
    ]);
  }
}, 120_000);
