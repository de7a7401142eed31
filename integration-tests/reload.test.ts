import { randomBytes } from 'node:crypto';
import { appendFileSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { encodeBatch } from '@hedgerow/protocol';
import {
  createCertificates,
  eventually,
  freePort,
  freePortBlock,
  type Hedgerow,
  startHedgerow,
  tempDir,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { ageTopic } from './support/dev-data.js';
import { WireClient } from './support/wire-client.js';

const MIB = 2 ** 20;

/** Appends to the file, signals, and gives the outcome. */
async function reload(dev, ...lines) {
  const count = async (outcome) => (await dev.metrics()).sum('hedgerow_config_reloads_total', { outcome });
  const before = { applied: await count('applied'), rejected: await count('rejected') };
  appendFileSync(dev.file, lines.map((line) => `${line}\n`).join(''));
  dev.signal('SIGHUP');
  return eventually(async () => {
    for (const outcome of ['applied', 'rejected'])
      if ((await count(outcome)) > before[outcome]) return outcome;
    return false;
  });
}

const logged = (dev, msg, fields) =>
  eventually(() => expect(dev.logs()).toContainEqual(expect.objectContaining({ msg, ...fields })));

describe('SIGHUP, with one connection open throughout', () => {
  let store: SlowStore;
  let dev: Hedgerow;
  let wire: WireClient;
  let original: Buffer;

  const metric = async (name, labels) => (await dev.metrics()).sum(name, labels);

  /** Each value gets an object of its own. */
  async function fill(topic, values) {
    await wire.createTopic(topic);
    for (const value of values) await wire.produce(topic, encodeBatch([{ key: null, value, timestamp: 1n }]));
  }

  const readAll = (topic, count) => wire.fetchRange(topic, 0, count);

  beforeAll(async () => {
    store = await startSlowStore();
    dev = await startHedgerow('dev', { ...store.properties, 'reader.hedge.budget.percent': 0 });
    original = readFileSync(dev.file);
    wire = await WireClient.connect(dev.address);
  });

  afterEach(async () => {
    writeFileSync(dev.file, original);
    expect(await reload(dev)).toBe('applied');
    expect(wire.connection.isClosed).toBe(false);
  });

  afterAll(async () => {
    wire.close();
    await dev.kill();
    await store.stop();
  });

  it('turns hedging on', async () => {
    await fill('before', ['a']);
    await fill('after', ['b']);
    await store.inject({ kind: 'stall', ms: 400 });
    await readAll('before', 1);
    expect(await metric('hedgerow_store_requests_total', { role: 'hedge' })).toBe(0);

    await reload(dev, 'reader.hedge.budget.percent=100', 'inkless.fetch.hedge.ttfb.threshold.ms=40');
    await store.inject({ kind: 'stall' });
    await readAll('after', 1);
    expect(await metric('hedgerow_hedge_threshold_seconds')).toBe(0.04);
    expect(await metric('hedgerow_hedges_total', { outcome: 'won' })).toBe(1);
  });

  it('starts to limit the rate of cold reads', async () => {
    for (const topic of ['free', 'limited']) {
      await fill(topic, ['a', 'b', 'c', 'd', 'e']);
      ageTopic(dev, topic);
    }
    await readAll('free', 5);
    expect(await metric('hedgerow_lane_rate_limit_duration_seconds_sum')).toBe(0);

    await reload(dev, 'inkless.fetch.lagging.consumer.request.rate.limit=3');
    await store.resetCounters();
    await readAll('limited', 5);
    expect((await store.counters()).gets).toBe(5);
    expect(await metric('hedgerow_lane_rate_limit_duration_seconds_sum')).toBeGreaterThan(0);
  });

  it('shrinks the memory budget, and the cache with it', async () => {
    await fill('large', Array(20).fill(randomBytes(4 * MIB)));
    await readAll('large', 20);
    expect(await metric('hedgerow_memory_bytes', { kind: 'used' })).toBeGreaterThan(64 * MIB);

    expect(await reload(dev, `reader.memory.max.bytes=${64 * MIB}`)).toBe('applied');
    expect(await metric('hedgerow_memory_bytes', { kind: 'limit' })).toBe(64 * MIB);
    expect(await metric('hedgerow_memory_bytes', { kind: 'used' })).toBeLessThanOrEqual(64 * MIB);
    await readAll('large', 20);
  });

  it('shrinks the largest request with the budget', async () => {
    await reload(dev, `reader.memory.max.bytes=${64 * MIB}`);
    const [host, port] = dev.address.split(':');
    const prefix = Buffer.alloc(4);
    prefix.writeInt32BE(40 * MIB);
    const socket = connect({ host, port: Number(port) }).on('error', () => {});
    socket.write(prefix);
    await logged(dev, 'Closed a client connection', {
      reason: expect.stringContaining(`reader.socket.request.max.bytes is ${32 * MIB}`),
    });
    socket.destroy();
  });

  it('changes nothing for a file with a mistake, and says why', async () => {
    const outcome = await reload(
      dev,
      `reader.memory.max.bytes=${128 * MIB}`,
      'reader.straggler.wait.ms=soon',
    );
    expect(outcome).toBe('rejected');
    expect(await metric('hedgerow_memory_bytes', { kind: 'limit' })).toBe(512 * MIB);
    await logged(dev, 'Did not reload the settings; nothing has changed', {
      reason: expect.stringMatching(/properties:\d+: reader\.straggler\.wait\.ms/),
    });
  });

  it('names the keys that need a restart, and never their values', async () => {
    expect(await reload(dev, 'inkless.storage.aws.secret.access.key=rotated-secret')).toBe('applied');
    await logged(dev, 'These changes take effect only after a restart', {
      keys: ['inkless.storage.aws.secret.access.key'],
    });
    expect(dev.output()).not.toContain('rotated-secret');
  });
});

it('gives new connections the new certificate, keeps open ones, and refuses a broken one', async () => {
  const [first, second] = await Promise.all([createCertificates(), createCertificates()]);
  const keystore = join(tempDir('keystore'), 'server.p12');
  copyFileSync(first.server.pkcs12File, keystore);
  const dev = await startHedgerow(
    'dev',
    {
      'reader.listeners': `SSL://127.0.0.1:${await freePortBlock()}`,
      'reader.ssl.keystore.location': keystore,
      'reader.ssl.keystore.password': first.password,
    },
    { args: ['--sample'] },
  );
  const trusting = ({ ca }) => WireClient.connect(dev.address, { ca });
  const open = await trusting(first);
  await expect(trusting(second)).rejects.toThrow(/certificate/);

  copyFileSync(second.server.pkcs12File, keystore);
  expect(await reload(dev)).toBe('applied');
  await expect(trusting(first)).rejects.toThrow(/certificate/);
  for (const client of [open, await trusting(second)]) {
    expect((await client.describe('sample')).partitions).toHaveLength(3);
  }

  writeFileSync(keystore, 'half written');
  expect(await reload(dev)).toBe('rejected');
  expect((await (await trusting(second)).describe('sample')).partitions).toHaveLength(3);
  await dev.kill();
});

it('undoes the earlier steps of a reload whose last step fails', async () => {
  const { server, password, caFile, caKeyFile } = await createCertificates();
  const reader = await startHedgerow('serve', {
    'reader.listeners': `SSL://127.0.0.1:${await freePortBlock()}`,
    'reader.ssl.keystore.location': server.pkcs12File,
    'reader.ssl.keystore.password': password,
    'reader.bootstrap.servers': `127.0.0.1:${await freePort()}`,
    'reader.broker.security.protocol': 'SSL',
  });
  // The file is valid. Only the running listener knows that it cannot take this on.
  const outcome = await reload(
    reader,
    `reader.memory.max.bytes=${128 * MIB}`,
    `reader.ssl.truststore.location=${caFile}`,
    `reader.identity.ca.certificate.location=${caFile}`,
    `reader.identity.ca.key.location=${caKeyFile}`,
    'reader.identity.allowed.subjects=CN=client',
  );
  expect(outcome).toBe('rejected');
  expect((await reader.metrics()).sum('hedgerow_memory_bytes', { kind: 'limit' })).toBe(512 * MIB);
  await logged(reader, 'Did not reload the settings; nothing has changed', {
    reason: expect.stringContaining('takes a restart'),
  });
  await reader.kill();
});
