import { ErrorCode } from '@hedgerow/protocol';
import { CLIENTS, consumeWith, runKcat } from '@hedgerow/testkit/clients';
import {
  type Database,
  describeWith,
  eventually,
  type Hedgerow,
  type KafkaCluster,
  type Minio,
  type Postgres,
  type Properties,
  runHedgerow,
  startHedgerow,
  startKafka,
  startMinio,
  startPostgres,
} from '@hedgerow/testkit/services';
import { startSlowStore } from '@hedgerow/testkit/slow-store';
import { ConfigResourceTypes } from 'kafkajs';
import { archiveProperties, startArchiveAndReader, untilArchived } from './support/archive-rig.js';
import { kafkaAt, produceTo } from './support/kafkajs.js';
import { FIRST_TIME_MS, labelledRecords, labels, range } from './support/records.js';
import { deleteRecordsAt, EARLIEST, LATEST, type WireClient, withWireClient } from './support/wire-client.js';

const RECORDS_PER_OBJECT = 20;

describeWith(
  ['kafka', 'postgres', 'minio', 'kcat', 'java', 'franz-go', 'kafka-python'],
  'an archive over its topic’s life',
  () => {
    let kafka: KafkaCluster;
    let postgres: Postgres;
    let minio: Minio;
    let database: Database;
    let properties: Properties;
    let archiver: Hedgerow;
    let reader: Hedgerow;

    beforeAll(async () => {
      [kafka, postgres, minio] = await Promise.all([
        startKafka({
          properties: { 'log.retention.check.interval.ms': 200, 'log.initial.task.delay.ms': 0 },
        }),
        startPostgres(),
        startMinio(),
      ]);
      database = await postgres.createDatabase();
      properties = {
        ...archiveProperties(kafka.bootstrap, database, minio.properties),
        'reader.archive.gaps': 'skip',
      };
      ({ archiver, reader } = await startArchiveAndReader(properties));
    }, 240_000);

    afterAll(async () => {
      await Promise.all([archiver?.kill(), reader?.kill()]);
      await Promise.all([kafka?.stop(), postgres?.stop(), minio?.kill()]);
    });

    const viaReader = (test: (client: WireClient) => Promise<void>) => () =>
      withWireClient(reader.address, test);
    const values = (topic: string, from: number, to: number) => labels('producer', topic, from, to);
    const produce = (topic: string, from: number, to: number) =>
      produceTo(kafka.bootstrap, topic, labelledRecords('producer', topic, from, to));
    const outOfRange = { errorCode: ErrorCode.OFFSET_OUT_OF_RANGE, values: [] };
    const retriable = { errorCode: ErrorCode.KAFKA_STORAGE_ERROR };

    async function archivedTopic(topic: string, count: number) {
      await kafka.createTopic(topic);
      for (let from = 0; from < count; from += RECORDS_PER_OBJECT) {
        await produce(topic, from, from + RECORDS_PER_OBJECT);
        await untilArchived(database, topic, from + RECORDS_PER_OBJECT);
      }
    }

    /** Labelled records are ten minutes old, so the broker's own retention takes them all. */
    async function expireAtBroker(topic: string, count: number) {
      const configEntries = [{ name: 'retention.ms', value: '300000' }];
      const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries }];
      await kafka.admin((admin) => admin.alterConfigs({ validateOnly: false, resources }));
      await withWireClient(kafka.bootstrap, (broker) =>
        eventually(async () => (await broker.listOffset(topic, EARLIEST)).offset === count),
      );
    }

    /** Reads the archived records in a group, and ten more that are produced once it has caught up. */
    async function backfillToTail(address: string, topic: string, count: number, halfway = async () => {}) {
      const consumer = kafkaAt(address).consumer({
        groupId: topic,
        maxWaitTimeInMs: 200,
        maxBytesPerPartition: 1,
      });
      const seen: [number, string][] = [];
      await consumer.subscribe({ topic, fromBeginning: true });
      await consumer.run({
        async eachMessage({ message }) {
          if (seen.push([Number(message.offset), String(message.value)]) === count / 2) await halfway();
        },
      });
      try {
        await eventually(() => seen.length >= count, 90_000);
        await produceTo(
          address,
          topic,
          values(topic, count, count + 10).map((value) => ({ value })),
        );
        await eventually(() => seen.length >= count + 10);
      } finally {
        await consumer.disconnect();
      }
      expect(seen).toEqual(values(topic, 0, count + 10).map((value, offset) => [offset, value]));
    }

    it.concurrent('takes a group from offset 0 to the live tail after the broker has dropped its old segments', async () => {
      await archivedTopic('expired', 80);
      await expireAtBroker('expired', 80);
      await backfillToTail(reader.address, 'expired', 80);
      const [{ partitions }] = await kafka.admin((admin) =>
        admin.fetchOffsets({ groupId: 'expired', topics: ['expired'] }),
      );
      expect(partitions).toMatchObject([{ offset: '90' }]);
    }, 150_000);

    it.concurrent('skips nothing when the store fails in the middle of such a read', async () => {
      const store = await startSlowStore({ upstream: minio });
      const [own] = await Promise.all([
        startHedgerow('serve', { ...properties, ...store.properties, 'reader.read.ahead.max.bytes': 0 }),
        archivedTopic('outage', 80),
      ]);
      await expireAtBroker('outage', 80);

      const endOutageOnceFelt = async () => {
        await eventually(
          async () => (await own.metrics()).sum('hedgerow_refused_partitions_total') >= 2,
          90_000,
        );
        await store.endOutage();
      };
      await Promise.all([
        backfillToTail(own.address, 'outage', 80, () => store.startOutage(503)),
        endOutageOnceFelt(),
      ]);
      await Promise.all([own.kill(), store.stop()]);
    }, 150_000);

    it.concurrent(
      'trims to the offset of a DeleteRecords, not to the broker’s far higher start',
      viaReader(async (client) => {
        await archivedTopic('deleted-through', 60);
        await deleteRecordsAt(kafka.bootstrap, 'deleted-through', 50);
        expect(await client.read('deleted-through', 0, 60)).toEqual(values('deleted-through', 0, 60));

        expect(await client.deleteRecords('deleted-through', 25)).toMatchObject({ errorCode: 0 });
        expect(await client.fetch('deleted-through', 24)).toMatchObject(outOfRange);
        expect(await client.listOffset('deleted-through', EARLIEST)).toMatchObject({ offset: 25 });
        expect(await client.listOffset('deleted-through', FIRST_TIME_MS)).toMatchObject({ offset: 25 });
        expect(await client.read('deleted-through', 25, 60)).toEqual(values('deleted-through', 25, 60));

        // What the broker refuses leaves the archive alone.
        expect(await client.deleteRecords('deleted-through', 61)).toMatchObject({
          errorCode: outOfRange.errorCode,
        });
        expect(await client.listOffset('deleted-through', EARLIEST)).toMatchObject({ offset: 25 });

        expect(await client.deleteRecords('deleted-through', -1)).toMatchObject({
          errorCode: 0,
          lowWatermark: 60n,
        });
        expect(await client.fetch('deleted-through', 59)).toMatchObject(outOfRange);
        await produce('deleted-through', 60, 70);
        await untilArchived(database, 'deleted-through', 70);
        expect(await client.read('deleted-through', 60, 70)).toEqual(values('deleted-through', 60, 70));
      }),
    );

    it.concurrent(
      'follows a delete that was sent straight to the broker once `trim` has run',
      viaReader(async (client) => {
        await archivedTopic('trimmed', 40);
        await deleteRecordsAt(kafka.bootstrap, 'trimmed', 30);
        expect(await client.read('trimmed', 0, 40)).toEqual(values('trimmed', 0, 40));

        const trim = (offset) =>
          runHedgerow(['trim', reader.file, '--topic=trimmed', '--partition=0', `--offset=${offset}`]);
        expect(await trim(300)).toMatchObject({
          code: 1,
          stderr: expect.stringContaining('ends at offset 40'),
        });
        expect(await trim(30)).toMatchObject({
          code: 0,
          stdout: expect.stringContaining('starts at offset 30'),
        });
        expect(await client.listOffset('trimmed', EARLIEST)).toMatchObject({ offset: 30 });
        expect(await client.fetch('trimmed', 29)).toMatchObject(outOfRange);
        expect(await client.read('trimmed', 30, 40)).toEqual(values('trimmed', 30, 40));
      }),
    );

    it.concurrent(
      'never serves a deleted topic, nor its records under the name’s next topic',
      viaReader(async (client) => {
        await archivedTopic('gone', 40);
        const { topicId } = await client.describe('gone');
        expect(await client.read({ topicId }, 0, 40)).toEqual(values('gone', 0, 40));
        expect(await client.read('gone', 0, 40)).toEqual(values('gone', 0, 40));

        await withWireClient(reader.address, async (other) => {
          await kafka.admin((admin) => admin.deleteTopics({ topics: ['gone'], timeout: 30_000 }));
          await eventually(async () => (await other.describe('gone')).errorCode !== 0);
          expect(await other.fetch('gone', 0)).toMatchObject({
            errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
            values: [],
          });
          expect(await other.fetch({ topicId }, 0)).toMatchObject({
            errorCode: ErrorCode.UNKNOWN_TOPIC_ID,
            values: [],
          });
        });
        // A connection that was already reading it follows once its permission has run out.
        await eventually(
          async () => (await client.fetch({ topicId }, 0)).errorCode === ErrorCode.UNKNOWN_TOPIC_ID,
        );

        await kafka.createTopic('gone');
        await produceTo(kafka.bootstrap, 'gone', labelledRecords('second life', 'gone', 0, 50));
        await untilArchived(database, 'gone', 50);
        await deleteRecordsAt(kafka.bootstrap, 'gone', 50);
        expect(await client.read('gone', 0, 50)).toEqual(labels('second life', 'gone', 0, 50));
      }),
    );

    it(
      'reports the broker’s lag while the archiver is away, and steps over what the broker deleted meanwhile',
      viaReader(async (client) => {
        await archivedTopic('gap', 20);
        await archiver.stop();
        for (const step of range(1, 4)) await produce('gap', step * 20, step * 20 + 20);
        await deleteRecordsAt(kafka.bootstrap, 'gap', 40);

        const watermarks = { highWatermark: 80n, lastStableOffset: 80n, logStartOffset: 0n };
        expect(await client.fetch('gap', 0)).toMatchObject({ ...watermarks, values: values('gap', 0, 20) });
        expect(await client.fetch('gap', 40)).toMatchObject({ ...watermarks, values: values('gap', 40, 80) });
        expect(await client.listOffset('gap', LATEST)).toMatchObject({ offset: 80 });
        // Out of range would send a consumer back to offset 0, or on to the end.
        expect(await client.fetch('gap', 20)).toMatchObject(retriable);

        await archiver.restart();
        await untilArchived(database, 'gap', 80);
        expect(await client.read('gap', 0, 80)).toEqual([...values('gap', 0, 20), ...values('gap', 40, 80)]);
        expect((await client.fetch('gap', 30)).offsets[0]).toBe(40);
        expect((await archiver.metrics()).sum('hedgerow_archive_lost_offsets_total', { topic: 'gap' })).toBe(
          20,
        );
        expect(archiver.logs()).toContainEqual(
          expect.objectContaining({ topic: 'gap', firstOffset: '20', lastOffset: '39' }),
        );
      }),
    );

    it('takes clients over a gap that runs to the end of the log, and on to the next record', async () => {
      const topic = 'last-gap';
      await archivedTopic(topic, 20);
      await archiver.stop();
      await produce(topic, 20, 40);
      await deleteRecordsAt(kafka.bootstrap, topic, 40);
      await archiver.restart();
      let delivered = 0;
      const options = {
        bootstrap: reader.address,
        topic,
        count: 21,
        timeoutMs: 90_000,
        onRecord: () => delivered++,
      };
      const consuming = Promise.all(CLIENTS.map((client) => consumeWith(client, options)));
      await eventually(() => delivered === 20 * CLIENTS.length, 90_000);

      const toEnd = await runKcat(['-b', reader.address, '-C', '-t', topic, '-o', '0', '-e', '-f', '%o ']);
      expect(toEnd.stderr).toContain('at offset 40');
      await produce(topic, 40, 41);
      for (const { records, errors } of await consuming) {
        expect([records.map(({ offset }) => offset), errors]).toEqual([[...range(0, 20), 40], []]);
      }
    }, 150_000);

    it(
      'gives a retriable error, not the broker’s earliest, while the index is down',
      viaReader(async (client) => {
        await archivedTopic('index-down', 40);
        await deleteRecordsAt(kafka.bootstrap, 'index-down', 20);
        // This one has never read the topic, and its file does not select it.
        const stranger = await startHedgerow('serve', { ...properties, 'reader.archive.topics': 'others' });

        await postgres.stop();
        await withWireClient(stranger.address, async (other) => {
          expect(await other.listOffset('index-down', EARLIEST)).toMatchObject(retriable);
          expect(await other.fetch('index-down', 0)).toMatchObject(retriable);
        }).finally(() => stranger.kill());
        expect(await client.listOffset('index-down', EARLIEST)).toMatchObject(retriable);
        expect(await client.listOffset('index-down', FIRST_TIME_MS + 5)).toMatchObject(retriable);
        expect(await client.fetch('index-down', 0)).toMatchObject(retriable);
        expect(await client.listOffset('index-down', LATEST)).toMatchObject({ errorCode: 0, offset: 40 });
        expect(await client.read('index-down', 20, 40)).toEqual(values('index-down', 20, 40));

        await postgres.restart();
        await eventually(async () => (await client.listOffset('index-down', EARLIEST)).errorCode === 0);
        expect(await client.listOffset('index-down', EARLIEST)).toMatchObject({ offset: 0 });
        expect(await client.read('index-down', 0, 40)).toEqual(values('index-down', 0, 40));
      }),
    );
  },
);
