import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { inspectIndex } from '@hedgerow/control-plane';
import { AlterConfigs, ErrorCode, encodeBatch, OffsetForLeaderEpoch } from '@hedgerow/protocol';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { type Client, consumeWith, produceWithJava, runKcat } from '@hedgerow/testkit/clients';
import {
  describeWith,
  eventually,
  type Hedgerow,
  runHedgerow,
  startHedgerow,
  startKafka,
  tempDir,
} from '@hedgerow/testkit/services';
import { runbook } from './support/runbook.js';
import { EARLIEST, LATEST, WireClient, withWireClient } from './support/wire-client.js';

const BASICS = { clock: systemClock, logger: silentLogger };
const CLIENTS: Client[] = ['kafkajs', 'kcat', 'java'];
const batchOf = (values: string) =>
  encodeBatch([...values].map((value) => ({ value, timestamp: BigInt(value.charCodeAt(0)) })));

describeWith(['kafka', 'kafkajs', 'kcat', 'java'], 'replay, once the cluster and the index are gone', () => {
  const dataDir = tempDir('replayed');
  const temporary = tempDir('replay-tmp');
  let replay: Hedgerow;
  let wire: WireClient;
  let bucketAtStart: string[];
  let firstRebornId: string;

  const bucket = () =>
    readdirSync(dataDir, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .map((path) => `${path} ${createHash('sha1').update(readFileSync(path)).digest('hex')}`)
      .sort();

  const read = async (client: Client, topic: string, count: number, options = {}) => {
    const { records, errors } = await consumeWith(client, {
      bootstrap: replay.address,
      topic,
      count,
      ...options,
    });
    expect(errors).toEqual([]);
    return records.map(({ value }) => value).join('');
  };

  beforeAll(async () => {
    const kafka = await startKafka({ properties: { 'log.retention.ms': -1 } });
    const archiver = await startHedgerow('archive', {
      'reader.bootstrap.servers': kafka.bootstrap,
      'reader.data.dir': dataDir,
      'reader.archive.topics': '.*',
      'reader.archive.flush.ms': 50,
      'reader.archive.refresh.interval.ms': 200,
    });
    const untilArchived = (name: string, offset: number) =>
      eventually(async () => {
        const index = await inspectIndex({ kind: 'sqlite', path: join(dataDir, 'index.sqlite') }, BASICS);
        const topics = await index.listTopics().finally(() => index.close());
        return topics.some(
          (topic) => topic.name === name && topic.partitions[0].highWatermark === BigInt(offset),
        );
      }, 60_000);
    await kafka.createTopic('orders', { partitions: 2 });
    for (const topic of ['gappy', 'reborn', 'compacted']) await kafka.createTopic(topic);
    const records = (values: string) => [...values].map((value) => ({ value, partition: 0 }));
    await produceWithJava({
      bootstrap: kafka.bootstrap,
      topic: 'orders',
      transactions: [
        { records: records('ab'), end: 'commit' },
        { records: records('XY'), end: 'abort' },
        { records: records('cd'), end: 'commit' },
      ],
    });
    await withWireClient(kafka.bootstrap, async (direct) => {
      await direct.produce('gappy', batchOf('ab'));
      await direct.produce('reborn', batchOf('old'));
      await direct.produce('compacted', batchOf('kept'));
      await untilArchived('compacted', 4);
      firstRebornId = (await direct.describe('reborn')).topicId;
      await Promise.all([untilArchived('orders', 9), untilArchived('gappy', 2), untilArchived('reborn', 3)]);
      await archiver.stop();
      await direct.produce('gappy', batchOf('cd'));
      await direct.deleteRecords('gappy', 4);
      await direct.produce('gappy', batchOf('ef'));
      const configs = [{ name: 'cleanup.policy', value: 'compact' }];
      const resources = [{ resourceType: 2, resourceName: 'compacted', configs }];
      await direct.ask(AlterConfigs, 2, { resources, validateOnly: false });
      await direct.deleteTopic('reborn');
      await eventually(() => kafka.createTopic('reborn'));
      // Or the records could still go into the deleted topic.
      await eventually(async () => expect((await direct.describe('reborn')).topicId).not.toBe(firstRebornId));
      await eventually(() => direct.produce('reborn', batchOf('newer')));
    });
    await archiver.restart();
    await Promise.all([untilArchived('gappy', 6), untilArchived('reborn', 5)]);
    await eventually(
      async () => (await archiver.metrics()).sum('hedgerow_archive_partitions', { state: 'withheld' }) > 0,
    );
    await archiver.stop();
    await kafka.stop();
    for (const name of readdirSync(dataDir)) if (name.startsWith('index.sqlite')) rmSync(join(dataDir, name));

    bucketAtStart = bucket();
    replay = await startHedgerow('replay', { 'reader.data.dir': dataDir }, { env: { TMPDIR: temporary } });
    wire = await WireClient.connect(replay.address);
  }, 300_000);

  afterAll(() => replay?.stop());

  it.each(CLIENTS)(
    'gives %s the committed records, in a group that resumes where it stopped',
    async (client) => {
      const options = { group: client, isolation: 'read_committed' };
      // kcat commits past what it prints, unless it reads to the end.
      const first = client === 'kcat' ? 'abcd' : 'ab';
      expect(await read(client, 'orders', first.length, options)).toBe(first);
      if (client !== 'kcat') expect(await read(client, 'orders', 2, options)).toBe('cd');
    },
  );

  it('is read as the runbook says', async () => {
    const [start, [, ...kcat]] = runbook('The cluster is lost', { '127.0.0.1:9192': replay.address });
    expect(start).toEqual(['hedgerow', 'replay', 'hedgerow.properties']);
    expect(await runKcat(kcat)).toMatchObject({ code: 0, stdout: 'a\nb\nc\nd\n' });
  });

  it('holds consumers at a gap that nobody has accepted, and says how to pass it', async () => {
    expect(replay.stdout()).toMatch(/nobody has accepted: gappy\. .*reader.archive.gaps=skip/);
    expect((await wire.fetch('gappy', 0)).offsets).toEqual([0, 1]);
    expect((await wire.fetch('gappy', 2)).errorCode).toBe(ErrorCode.KAFKA_STORAGE_ERROR);
  });

  it('passes over gaps when told to', async () => {
    const skipping = await startHedgerow('replay', {
      'reader.data.dir': dataDir,
      'reader.archive.gaps': 'skip',
    });
    const { records } = await consumeWith('kafkajs', {
      bootstrap: skipping.address,
      topic: 'gappy',
      count: 4,
    });
    await skipping.stop();
    expect(records.map(({ value }) => value).join('')).toBe('abef');
  });

  it('serves a topic that readers withhold because it became compacted', async () => {
    expect((await wire.read('compacted', 0, 4)).join('')).toBe('kept');
  });

  it('says so when the store holds no archive', async () => {
    const args = ['replay', replay.file, '--override', 'inkless.object.key.prefix=other'];
    const outcome = await runHedgerow([...args, '--override', 'reader.http.listener=127.0.0.1:0']);
    expect(outcome).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/holds no archive/),
    });
  });

  it("gives a name to the newest topic that had it, and adds the id to an older one's", async () => {
    expect((await wire.read('reborn', 0, 5)).join('')).toBe('newer');
    expect((await wire.read(`reborn.${firstRebornId}`, 0, 3)).join('')).toBe('old');
  });

  it('finds offsets, and ends each log and each leader epoch where the archive ends', async () => {
    const offsetAt = async (time) => (await wire.listOffset('gappy', time)).offset;
    expect([await offsetAt(EARLIEST), await offsetAt('b'.charCodeAt(0)), await offsetAt(LATEST)]).toEqual([
      0, 1, 6,
    ]);
    expect(await wire.fetch('gappy', 6)).toMatchObject({ errorCode: 0, highWatermark: 6n, offsets: [] });
    expect(await wire.fetch('orders', 0, { partition: 1 })).toMatchObject({
      errorCode: 0,
      highWatermark: 0n,
    });
    expect((await wire.fetch('gappy', 7)).errorCode).toBe(ErrorCode.OFFSET_OUT_OF_RANGE);
    const topics = [{ topic: 'gappy', partitions: [{ partition: 0, leaderEpoch: 3 }] }];
    expect((await wire.ask(OffsetForLeaderEpoch, 4, { topics })).topics[0].partitions[0].endOffset).toBe(6n);
  });

  it('refuses to listen beyond loopback', async () => {
    const args = ['replay', replay.file, '--override', 'reader.listeners=PLAINTEXT://0.0.0.0:9192'];
    expect(await runHedgerow(args)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('must be on loopback'),
    });
  });

  it('refuses every write, and leaves the bucket as it was and no files of its own', async () => {
    await expect(wire.produce('orders', batchOf('z'))).rejects.toThrow('TOPIC_AUTHORIZATION_FAILED');
    expect((await runKcat(['-b', replay.address, '-L', '-t', 'absent'])).stdout).toContain('Unknown topic');
    await expect(
      withWireClient(replay.address, (other) => other.deleteRecords('orders', 2)),
    ).rejects.toThrow();
    await expect(withWireClient(replay.address, (other) => other.deleteTopic('orders'))).rejects.toThrow();
    expect((await wire.listOffset('orders', EARLIEST)).offset).toBe(0);
    await replay.stop();
    expect(bucket()).toEqual(bucketAtStart);
    expect(readdirSync(temporary)).toEqual([]);
  });
});
