import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ErrorCode } from '@hedgerow/protocol';
import {
  describeWith,
  eventually,
  freePort,
  freePortBlock,
  type Hedgerow,
  runHedgerow,
  tempDir,
  writeProperties,
} from '@hedgerow/testkit/services';
import { startSlowStore } from '@hedgerow/testkit/slow-store';
import { InklessRig, SELECT_ONLY } from './support/inkless-rig.js';
import { kafkaAt } from './support/kafkajs.js';
import { FIRST_TIME_MS, labels } from './support/records.js';
import { deleteRecordsAt, EARLIEST, LATEST, WireClient, withWireClient } from './support/wire-client.js';

describeWith(['kafka', 'postgres', 'minio'], 'who answers a read beside Inkless', () => {
  let rig: InklessRig;
  let reader: Hedgerow;

  beforeAll(async () => {
    rig = await InklessRig.start();
    reader = await rig.serve();
  }, 240_000);
  afterAll(() => rig?.stop());

  const viaReader = (test: (client: WireClient) => Promise<void>) => () =>
    withWireClient(reader.address, test);

  async function onBothSides(name: string, count: number) {
    const topic = await rig.createTopic(name);
    await Promise.all([rig.produce(name, 0, count), rig.store(topic, 0, count)]);
    return topic;
  }

  it.concurrent(
    'serves records and offsets from the store, by name and by id',
    viaReader(async (client) => {
      const topic = await rig.createTopic('diskless');
      await rig.store(topic, 0, 20);
      await rig.store(topic, 20, 40);

      expect(await client.read('diskless', 0, 40)).toEqual(labels('store', 'diskless', 0, 40));
      expect(await client.read(topic, 17, 40)).toEqual(labels('store', 'diskless', 17, 40));
      expect(await client.listOffset('diskless', EARLIEST)).toMatchObject({ errorCode: 0, offset: 0 });
      expect(await client.listOffset('diskless', LATEST)).toMatchObject({ errorCode: 0, offset: 40 });
      expect(await client.listOffset('diskless', FIRST_TIME_MS + 27)).toMatchObject({ offset: 27 });
      expect(await client.fetch(topic, 40)).toMatchObject({ errorCode: 0, highWatermark: 40n, values: [] });
      expect(await client.fetch(topic, 41)).toMatchObject({ errorCode: ErrorCode.OFFSET_OUT_OF_RANGE });
    }),
  );

  it.concurrent(
    'wakes a long poll for the first records of a new topic, and for later ones',
    viaReader(async (client) => {
      const topic = await rig.createTopic('new');
      const first = client.read(topic, 0, 5);
      await rig.store(topic, 0, 5);
      expect(await first).toEqual(labels('store', 'new', 0, 5));

      const waiting = client.fetch(topic, 5, { maxWaitMs: 35_000 });
      await eventually(async () => (await reader.metrics()).sum('hedgerow_fetch_waiting') > 0);
      await rig.store(topic, 5, 10);
      expect((await waiting).values).toEqual(labels('store', 'new', 5, 10));
    }),
  );

  it.concurrent(
    'reads a switched topic from the broker up to the switch, and from the store after it',
    viaReader(async (client) => {
      const topic = await rig.createTopic('switched');
      await rig.produce('switched', 0, 20);
      // In mid-switch the index has a row of zeros, which looks like an empty log.
      expect(await client.read(topic, 0, 20)).toEqual(labels('broker', 'switched', 0, 20));
      expect(await client.listOffset('switched', LATEST)).toMatchObject({ offset: 20 });

      await rig.inkless.switchFromClassic({ ...topic, partition: 0 }, 20n);
      await rig.store(topic, 20, 40);
      await deleteRecordsAt(rig.kafka.bootstrap, 'switched', 3);
      expect(await client.read(topic, 3, 40)).toEqual([
        ...labels('broker', 'switched', 3, 20),
        ...labels('store', 'switched', 20, 40),
      ]);
      // The index's copy of the classic start has gone stale.
      expect(await client.listOffset('switched', EARLIEST)).toMatchObject({ offset: 3 });
      expect(await client.listOffset('switched', FIRST_TIME_MS + 7)).toMatchObject({ offset: 7 });
      expect(await client.listOffset('switched', LATEST)).toMatchObject({ offset: 40 });
    }),
  );

  it.concurrent('starts kafkajs over when its topic is re-created while it catches up', async () => {
    const old = await rig.createTopic('refilled');
    await rig.store(old, 0, 5);
    const consumer = kafkaAt(reader.address).consumer({ groupId: 'refilled', maxWaitTimeInMs: 200 });
    const values: string[] = [];
    await consumer.subscribe({ topic: 'refilled', fromBeginning: true });
    await consumer.run({
      async eachMessage({ message }) {
        if (values.push(String(message.value)) !== 5) return;
        await withWireClient(rig.kafka.bootstrap, async (broker) => {
          await broker.deleteTopic('refilled');
          // Until the broker has heard of the deletion, the old topic would pass for the new one.
          await eventually(async () => (await broker.describe('refilled')).topicId !== old.topicId);
        });
        await eventually(() => rig.kafka.createTopic('refilled').then(() => true));
        await rig.produce('refilled', 0, 12);
        // The predecessor's rows are still there, and go on past the consumer's offset.
        await rig.store(old, 5, 8);
      },
    });
    await eventually(() => values.includes(labels('broker', 'refilled', 11, 12)[0])).finally(() =>
      consumer.disconnect(),
    );
    expect(values.filter((value) => value.endsWith('broker'))).toEqual(labels('broker', 'refilled', 0, 12));
  }, 90_000);

  it.concurrent(
    'leaves the tiered part of a consolidating topic to the broker',
    viaReader(async (client) => {
      const topic = await rig.createTopic('consolidating');
      await rig.produce('consolidating', 0, 20);
      await rig.store(topic, 0, 20);
      await rig.store(topic, 20, 40);
      await rig.inkless.consolidate({ ...topic, partition: 0 }, 20n);

      expect(await client.read(topic, 0, 40)).toEqual([
        ...labels('broker', 'consolidating', 0, 20),
        ...labels('store', 'consolidating', 20, 40),
      ]);
      expect(await client.fetch(topic, 20)).toMatchObject({ logStartOffset: 0n });
      expect(await client.listOffset('consolidating', EARLIEST)).toMatchObject({ offset: 0 });
      expect(await client.listOffset('consolidating', FIRST_TIME_MS + 7)).toMatchObject({ offset: 7 });
    }),
  );

  it.concurrent(
    'stops serving what retention has deleted, though it is cached',
    viaReader(async (client) => {
      const topic = await onBothSides('retained', 40);
      expect(await client.read(topic, 0, 40)).toEqual(labels('store', 'retained', 0, 40));

      await deleteRecordsAt(rig.kafka.bootstrap, 'retained', 23);
      await rig.inkless.deleteRecords({ ...topic, partition: 0 }, 23n);
      expect(await client.listOffset('retained', EARLIEST)).toMatchObject({ offset: 23 });
      expect(await client.listOffset('retained', FIRST_TIME_MS)).toMatchObject({ offset: 23 });
      expect(await client.fetch(topic, 22)).toMatchObject({
        errorCode: ErrorCode.OFFSET_OUT_OF_RANGE,
        values: [],
      });
      expect(await client.read(topic, 23, 40)).toEqual(labels('store', 'retained', 23, 40));
    }),
  );

  it.concurrent(
    'never gives a re-created topic the records of its predecessor, whose rows still exist',
    viaReader(async (client) => {
      const before = await rig.createTopic('reborn');
      await rig.store(before, 0, 20);
      expect(await client.read('reborn', 0, 20)).toEqual(labels('store', 'reborn', 0, 20));

      await rig.kafka.admin((admin) => admin.deleteTopics({ topics: ['reborn'], timeout: 30_000 }));
      await eventually(async () => (await client.describe('reborn')).errorCode !== 0);
      const { topicId } = await rig.createTopic('reborn');
      await rig.store({ topicId, name: 'second life' }, 0, 10);
      await sleep(100); // A connection trusts what it has learned of a name for this long.

      expect((await client.fetch('reborn', 0)).values).toEqual(labels('store', 'second life', 0, 10));
      expect(await client.listOffset('reborn', LATEST)).toMatchObject({ offset: 10 });
      expect(await client.fetch(before, 0)).toMatchObject({
        errorCode: ErrorCode.UNKNOWN_TOPIC_ID,
        values: [],
      });
    }),
  );

  it.concurrent('sends reads to the broker while the store is down, and comes back', async () => {
    const store = await startSlowStore({ upstream: rig.minio });
    const [own, topic, storeOnly] = await Promise.all([
      rig.serve(store.properties),
      onBothSides('store-down', 20),
      rig.createTopic('store-only'),
    ]);
    await rig.store(storeOnly, 0, 20);
    const client = await WireClient.connect(own.address);

    await store.startOutage();
    expect(await client.read(topic, 0, 20)).toEqual(labels('broker', 'store-down', 0, 20));
    expect(
      (await own.metrics()).sum('hedgerow_forwarded_partitions_total', { reason: 'store' }),
    ).toBeGreaterThan(0);
    // The broker calls this offset out of range, and a client would skip ahead on hearing so.
    expect(await client.fetch(storeOnly, 10)).toMatchObject({ errorCode: ErrorCode.KAFKA_STORAGE_ERROR });

    await store.endOutage();
    await eventually(async () =>
      expect(await client.read(topic, 0, 20)).toEqual(labels('store', 'store-down', 0, 20)),
    );
    await store.stop();
  });

  it.concurrent('refuses to start on a database that is not Inkless’s, and leaves it empty', async () => {
    const other = await rig.postgres.createDatabase();
    const directory = tempDir('refused');
    const file = join(directory, 'server.properties');
    writeProperties(file, {
      ...rig.serverProperties,
      ...other.properties,
      'reader.listeners': `PLAINTEXT://127.0.0.1:${await freePortBlock()}`,
      'reader.http.listener': `127.0.0.1:${await freePort()}`,
    });

    const { code, stderr } = await runHedgerow(['serve', file]);
    expect(code).toBe(1);
    expect(stderr).toContain('not an Inkless control plane');
    expect(await other.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
  });

  it.concurrent('never calls an offset out of range for a replica’s lag, and notices a frozen one', async () => {
    const [replica, lagging, frozen] = await Promise.all([
      rig.postgres.startReplica(),
      rig.createTopic('lagging'),
      onBothSides('frozen', 10),
    ]);
    await rig.store(lagging, 0, 10);
    await replica.catchUp();
    const own = await rig.serve({
      'inkless.control.plane.read.connection.string': replica.database(rig.database.name).jdbcUrl,
      'inkless.control.plane.read.username': SELECT_ONLY.username,
      'inkless.control.plane.read.password': SELECT_ONLY.password,
    });
    const client = await WireClient.connect(own.address);
    expect(await client.read(frozen, 0, 10)).toEqual(labels('store', 'frozen', 0, 10));
    expect(await client.fetch(frozen, 10)).toMatchObject({ errorCode: 0, values: [] });

    await replica.pauseReplay();
    await Promise.all([rig.store(lagging, 10, 20), rig.store(frozen, 10, 20), rig.produce('frozen', 10, 20)]);
    // Neither the replica nor this broker has offset 15. Only the primary knows of it.
    expect(await client.fetch(lagging, 15)).toMatchObject({ errorCode: ErrorCode.KAFKA_STORAGE_ERROR });
    expect(await client.fetch(lagging, 21)).toMatchObject({ errorCode: ErrorCode.OFFSET_OUT_OF_RANGE });
    // At the replica's watermark, a consumer would otherwise wait for ever.
    expect(await client.read(frozen, 10, 20)).toEqual(labels('broker', 'frozen', 10, 20));
    expect(await client.listOffset('frozen', LATEST)).toMatchObject({ offset: 20 });
    const metrics = await own.metrics();
    expect(metrics.sum('hedgerow_forwarded_partitions_total', { reason: 'index_behind' })).toBeGreaterThan(0);

    await replica.resumeReplay();
    await replica.catchUp();
    expect(await client.read(lagging, 15, 20)).toEqual(labels('store', 'lagging', 15, 20));
    await eventually(async () =>
      expect(await client.read(frozen, 10, 20)).toEqual(labels('store', 'frozen', 10, 20)),
    );
    await replica.stop();
  }, 120_000);

  it(
    'sends reads to the broker while the index is down, and comes back',
    viaReader(async (client) => {
      const [topic, indexOnly] = await Promise.all([
        onBothSides('index-down', 20),
        rig.createTopic('index-only'),
      ]);
      await rig.store(indexOnly, 0, 20);

      await rig.postgres.stop();
      expect(await client.read(topic, 0, 20)).toEqual(labels('broker', 'index-down', 0, 20));
      expect(await client.listOffset('index-down', LATEST)).toMatchObject({ errorCode: 0, offset: 20 });
      expect(await client.fetch(indexOnly, 10)).toMatchObject({ errorCode: ErrorCode.KAFKA_STORAGE_ERROR });
      expect(
        (await reader.metrics()).sum('hedgerow_forwarded_partitions_total', { reason: 'index' }),
      ).toBeGreaterThan(0);

      await rig.postgres.restart();
      await eventually(async () =>
        expect(await client.read(topic, 0, 20)).toEqual(labels('store', 'index-down', 0, 20)),
      );
    }),
  );
});
