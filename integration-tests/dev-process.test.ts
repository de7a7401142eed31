import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { encodeRequest, Fetch } from '@hedgerow/protocol';
import { runKcat } from '@hedgerow/testkit/clients';
import {
  describeWith,
  eventually,
  type Hedgerow,
  runHedgerow,
  startHedgerow,
  tempDir,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { entryOf, Ledger } from './support/ledger.js';
import { FETCH_VERSION, fetchRequest, openSocket, WireClient } from './support/wire-client.js';

describe('SIGTERM', () => {
  const NEVER_MS = 600_000;
  let store: SlowStore;
  let dev: Hedgerow;

  async function start(graceMs: number): Promise<void> {
    store = await startSlowStore();
    dev = await startHedgerow('dev', {
      ...store.properties,
      'reader.shutdown.grace.ms': graceMs,
      'reader.hedge.budget.percent': 0,
      'reader.store.attempt.timeout.ms': NEVER_MS,
      'reader.store.read.timeout.ms': NEVER_MS,
    });
  }

  afterEach(async () => {
    await dev?.stop();
    await store?.stop();
  });

  it('finishes a write, ends a long poll, takes no new client, and exits 0 well within the grace', async () => {
    await start(NEVER_MS);
    const [producer, poller, idler] = await Promise.all([1, 2, 3].map(() => WireClient.connect(dev.address)));
    const ledger = await Ledger.create(producer);
    await poller.createTopic('quiet');
    const polled = poller.fetch('quiet', 0, { maxWaitMs: NEVER_MS });
    await eventually(async () => (await dev.metrics()).sum('hedgerow_fetch_waiting') === 1);
    await store.inject({ kind: 'stall', method: 'PUT', ms: 1000 });
    const appended = ledger.append();
    await eventually(async () => (await store.counters()).puts === 1);

    dev.signal('SIGTERM');

    expect(await polled).toMatchObject({ errorCode: 0, batches: [] });
    await expect(openSocket(dev.address)).rejects.toThrow(/ECONNREFUSED/);
    await Promise.all([appended, idler.connection.closed]);
    expect(await dev.exited()).toEqual({ code: 0, signal: null });
    const messages = dev.logs().map(({ msg }) => msg);
    expect(messages.slice(messages.indexOf('Draining'))).toEqual(['Draining', 'Stopped']);

    await dev.restart();
    const reader = await WireClient.connect(dev.address);
    expect((await reader.fetch(ledger.topic, 0)).records.map(entryOf)).toEqual(ledger.entries[0]);
  });

  it('answers a fetch whose read has stalled without an error, and exits 0', async () => {
    await start(NEVER_MS);
    const wire = await WireClient.connect(dev.address);
    const ledger = await Ledger.create(wire);
    await ledger.append();
    await store.inject({ kind: 'stall' });
    const fetched = wire.fetchOnce(ledger.topic, 0, { maxWaitMs: NEVER_MS });
    await eventually(async () => (await store.counters()).getsInFlight === 1);

    dev.signal('SIGTERM');

    expect(await fetched).toMatchObject({ errorCode: 0, batches: [] });
    expect(await dev.exited()).toEqual({ code: 0, signal: null });
  });

  it('cuts off a client that will not take its response once the grace is over', async () => {
    await start(300);
    const wire = await WireClient.connect(dev.address);
    const ledger = await Ledger.create(wire);
    for (const _ of [1, 2, 3, 4]) await ledger.append({ count: 6, valueBytes: 2 ** 20 });
    const socket = await openSocket(dev.address);
    const header = { apiVersion: FETCH_VERSION.byName, correlationId: 1, clientId: 'deaf' };
    const body = fetchRequest(ledger.topic, 0, { maxWaitMs: NEVER_MS });
    const request = Buffer.concat(encodeRequest(Fetch, header, body));
    socket.pause().write(Buffer.concat([request, request, request, request]));
    await eventually(async () => (await dev.metrics()).sum('hedgerow_fetch_size_bytes_sum') > 5 * 2 ** 20);

    dev.signal('SIGTERM');

    expect(await dev.exited(20_000)).toEqual({ code: 0, signal: null });
    socket.destroy();
  });
});

describe('a file with several mistakes', () => {
  it('is refused with all of them, each by key and line, and with no stack or secret', async () => {
    const cwd = tempDir('mistakes');
    const lines = [
      '# Saved on Windows',
      'inkless.fetch.hedge.ttfb.threshold.ms=200',
      'inkless.fetch.hedge.total.time.threshold.ms=100',
      'reader.memory.max.bytes=lots',
      'log.retention.hours=168',
      'reader.listener=PLAINTEXT://127.0.0.1:9192',
      'reader.redis.url=http://user:hunter2@127.0.0.1:1',
    ];
    writeFileSync(join(cwd, 'bad.properties'), `\uFEFF${lines.join('\r\n')}`);

    const args = ['dev', 'bad.properties', '--override', 'reader.log.level=loud'];
    const { code, stdout, stderr } = await runHedgerow(args, { cwd });

    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    const [headline, ...mistakes] = stderr.trimEnd().split('\n');
    expect(headline).toBe('hedgerow: the settings have 5 mistakes');
    expect(mistakes.sort()).toEqual([
      expect.stringMatching(/^ {2}--override: reader\.log\.level: /),
      expect.stringMatching(
        /^ {2}bad\.properties:3: inkless\.fetch\.hedge\.total\.time\.threshold\.ms: .*ttfb/,
      ),
      expect.stringMatching(/^ {2}bad\.properties:4: reader\.memory\.max\.bytes: /),
      expect.stringMatching(/^ {2}bad\.properties:6: reader\.listener: .*reader\.listeners/),
      expect.stringMatching(/^ {2}bad\.properties:7: reader\.redis\.url: /),
    ]);
    expect(stderr).not.toContain('hunter2');
    expect(existsSync(join(cwd, 'hedgerow-data'))).toBe(false);
  });
});

describeWith(['kcat'], 'librdkafka', () => {
  it('turns on current record batches, compression and a recent Fetch version', async () => {
    const dev = await startHedgerow('dev', {}, { args: ['--sample'] });
    const args = ['-b', dev.address, '-C', '-t', 'sample', '-c', '1', '-d', 'feature,protocol'];
    const { stderr } = await runKcat(args).finally(() => dev.stop());
    for (const feature of ['MsgVer2', 'LZ4', 'ZSTD']) expect(stderr).toContain(`Enabling feature ${feature}`);
    expect(stderr).toMatch(/Sent FetchRequest \(v1[1-9]/);
  });
});
