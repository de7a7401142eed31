import { ErrorCode, Fetch, Metadata } from '@hedgerow/protocol';
import { type Client, type Consumed, consumeWith } from '@hedgerow/testkit/clients';
import {
  type Database,
  describeWith,
  eventually,
  type Hedgerow,
  runKafkaTool,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { archiveProperties, startArchiveAndReader, untilArchived } from './support/archive-rig.js';
import { InklessRig } from './support/inkless-rig.js';
import { produceTo } from './support/kafkajs.js';
import { labelledRecords, labels, range } from './support/records.js';
import { deleteRecordsAt, withWireClient } from './support/wire-client.js';

const LATE_NODE = 1001;
const READERS: Client[] = ['franz-go', 'java', 'kcat'];
const STEP_TIMEOUT_MS = 90_000;
const READ_TIMEOUT_MS = 300_000;
/** One record a read, at this pace, outlasts every step. */
const DISKLESS = { records: 600, readMs: 500 };
const ARCHIVED = { objects: 4, perObject: 20, liveRecords: 60 };

/** A consumer at work, and how far it has come. */
type Reading = Readonly<{ client: Client; progress(): number; done: Promise<Consumed> }>;

function startReading(client: Client, bootstrap: string, topic: string, count: number): Reading {
  let progress = 0;
  const done = consumeWith(client, {
    bootstrap,
    topic,
    count,
    timeoutMs: READ_TIMEOUT_MS,
    onRecord: () => progress++,
  });
  return { client, progress: () => progress, done };
}

describeWith(['kafka', 'postgres', 'minio', 'kcat', 'java', 'franz-go'], 'a cluster that changes', () => {
  let rig: InklessRig;
  let pacedStore: SlowStore;
  let gatedStore: SlowStore;
  let archiveIndex: Database;
  let inklessReader: Hedgerow;
  let archiveReader: Hedgerow;
  let archiver: Hedgerow;

  beforeAll(async () => {
    rig = await InklessRig.start({ local: true, properties: { 'auto.leader.rebalance.enable': false } });
    [pacedStore, gatedStore, archiveIndex] = await Promise.all([
      startSlowStore({
        upstream: rig.minio,
        profile: { firstByte: { medianMs: DISKLESS.readMs, sigma: 0 } },
      }),
      startSlowStore({ upstream: rig.minio }),
      rig.postgres.createDatabase(),
    ]);
    const noReadAhead = {
      'reader.read.ahead.max.bytes': 0,
      'inkless.fetch.find.batches.max.per.partition': 1,
    };
    [inklessReader, { archiver, reader: archiveReader }] = await Promise.all([
      rig.serve({
        ...pacedStore.properties,
        ...noReadAhead,
        'reader.cold.sharing.enabled': false,
        'inkless.fetch.lagging.consumer.request.rate.limit': 0,
      }),
      startArchiveAndReader(
        {
          ...archiveProperties(rig.kafka.bootstrap, archiveIndex, rig.minio.properties),
          'reader.archive.topics': 'archived',
        },
        { ...gatedStore.properties, ...noReadAhead },
      ),
    ]);
    await rig.kafka.addBroker(LATE_NODE);
  }, 300_000);

  afterAll(async () => {
    await Promise.all([archiver?.kill(), archiveReader?.kill(), pacedStore?.stop(), gatedStore?.stop()]);
    await rig?.stop();
  });

  const nodeAt = ({ port }: Hedgerow, nodeId: number) => ({
    nodeId,
    host: '127.0.0.1',
    port: port + 1 + (nodeId % 32),
  });

  /** Waits until every broker says that the topic's first partition has this leader, and all its replicas in sync. */
  async function untilLedBy(leaderId: number, topic: string) {
    for (const { address } of rig.kafka.brokers) {
      await eventually(async () => {
        const { partitions } = await withWireClient(address, (broker) => broker.describe(topic));
        const first = partitions.find(({ partitionIndex }) => partitionIndex === 0);
        return first?.leaderId === leaderId && first.isrNodes.length === first.replicaNodes.length;
      }, STEP_TIMEOUT_MS);
    }
  }

  it('gives a broker that joins later, with a large id, a port of its own', async () => {
    const expected = [nodeAt(inklessReader, 1), nodeAt(inklessReader, LATE_NODE)];
    await withWireClient(inklessReader.address, (client) =>
      eventually(async () => {
        const { brokers } = await client.ask(Metadata, 12, { topics: [] });
        expect(brokers.toSorted((a, b) => a.nodeId - b.nodeId)).toMatchObject(expected);
      }),
    );

    await rig.kafka.createTopic('classic', { replicas: [[LATE_NODE]] });
    await untilLedBy(LATE_NODE, 'classic');
    await produceTo(inklessReader.address, 'classic', labelledRecords('producer', 'classic', 0, 5));
    const [atFirst, atLate] = await Promise.all(
      expected.map(({ host, port }) =>
        withWireClient(`${host}:${port}`, (client) => client.fetch('classic', 0)),
      ),
    );
    expect(atFirst).toMatchObject({ errorCode: ErrorCode.NOT_LEADER_OR_FOLLOWER });
    expect(atLate).toMatchObject({ errorCode: 0, values: labels('producer', 'classic', 0, 5) });

    // From version 16 on, that refusal also says where the leader is.
    await withWireClient(`127.0.0.1:${expected[0].port}`, async (client) => {
      const { topicId } = await client.describe('classic');
      const topics = [{ topicId, partitions: [{ partition: 0, fetchOffset: 0n, partitionMaxBytes: 1000 }] }];
      const { nodeEndpoints } = await client.ask(Fetch, 17, { maxWaitMs: 20_000, minBytes: 1, topics });
      expect(nodeEndpoints).toMatchObject([expected[1]]);
    });
  });

  it(
    'loses and reorders nothing over a broker restart, a leader move and a PostgreSQL restart in mid-read',
    async () => {
      const diskless = await rig.createTopic('diskless', {
        replicas: [
          [LATE_NODE, 1],
          [1, LATE_NODE],
        ],
      });
      const old = { partitions: 2, recordsPerBatch: 1, coalesce: false, committedAtMs: Date.now() - 300_000 };
      await Promise.all([
        rig.produce('diskless', 0, DISKLESS.records, 2),
        rig.store(diskless, 0, DISKLESS.records, old),
      ]);

      let archivedEnd = 0;
      async function growArchivedTopic(): Promise<void> {
        const from = archivedEnd;
        archivedEnd += ARCHIVED.perObject;
        await produceTo(
          archiveReader.address,
          'archived',
          labelledRecords('producer', 'archived', from, archivedEnd),
        );
        await untilArchived(archiveIndex, 'archived', archivedEnd);
        // So only the archive has them, and the broker forgets their leader epochs.
        const [{ leaderId }] = (
          await withWireClient(rig.kafka.bootstrap, (broker) => broker.describe('archived'))
        ).partitions;
        await deleteRecordsAt(rig.kafka.broker(leaderId).address, 'archived', archivedEnd);
      }
      await rig.kafka.createTopic('archived', { replicas: [[LATE_NODE, 1]] });
      await untilLedBy(LATE_NODE, 'archived');
      for (const _ of range(0, ARCHIVED.objects)) await growArchivedTopic();
      // The store withholds these objects, and each step lets one more through.
      const withheld = (await archiveIndex.query('SELECT object_key FROM files ORDER BY file_id')).map(
        (row) => row.object_key,
      );
      await gatedStore.inject({
        kind: 'status',
        status: 503,
        rate: 1,
        when: ({ path }) => withheld.some((key) => path.endsWith(key)),
      });

      const archivedCount = ARCHIVED.objects * ARCHIVED.perObject + ARCHIVED.liveRecords;
      const fromInkless = READERS.map((client) =>
        startReading(client, inklessReader.address, 'diskless', 2 * DISKLESS.records),
      );
      const fromArchive = READERS.map((client) =>
        startReading(client, archiveReader.address, 'archived', archivedCount),
      );

      async function seeEveryoneGoOn(): Promise<void> {
        const readings = [...fromInkless, ...fromArchive];
        const before = readings.map(({ progress }) => progress());
        withheld.shift();
        const reached = (ARCHIVED.objects - withheld.length) * ARCHIVED.perObject;
        await eventually(() => {
          const stuck = readings.filter(({ progress }, index) => progress() === before[index]);
          expect(stuck.map(({ client }) => client)).toEqual([]);
          expect(fromArchive.map(({ progress }) => progress())).toEqual(READERS.map(() => reached));
        }, STEP_TIMEOUT_MS);
        for (const { progress } of fromInkless) expect(progress()).toBeLessThan(2 * DISKLESS.records);
      }
      await seeEveryoneGoOn();

      await rig.kafka.broker(LATE_NODE).restart();
      // The election below fails unless the broker is back in sync wherever it is preferred.
      for (const topic of ['archived', 'diskless']) await untilLedBy(1, topic);
      await Promise.all([growArchivedTopic(), seeEveryoneGoOn()]);

      const election = [
        `--bootstrap-server=${inklessReader.address}`,
        '--election-type=preferred',
        '--all-topic-partitions',
      ];
      await runKafkaTool('org.apache.kafka.tools.LeaderElectionCommand', ...election);
      await untilLedBy(LATE_NODE, 'archived');
      await Promise.all([growArchivedTopic(), seeEveryoneGoOn()]);

      await rig.postgres.stop();
      await eventually(
        async () =>
          (await inklessReader.metrics()).sum('hedgerow_forwarded_partitions_total', { reason: 'index' }) > 0,
        STEP_TIMEOUT_MS,
      );
      await rig.postgres.restart();
      await Promise.all([growArchivedTopic(), pacedStore.setProfile('instant')]);
      withheld.shift();

      const summaryOf = async ({ client, done }: Reading) => {
        const { records, errors } = await done;
        return {
          client,
          // kcat reports every lost connection. The others report only what an application must act on, such as truncation.
          errors: errors.filter((line) => client !== 'kcat' || !/connect|transport|are down/i.test(line)),
          records: records
            .toSorted((a, b) => a.partition - b.partition)
            .map(({ offset, value }) => `${offset} ${String(value).split(' ')[0]}`),
        };
      };
      const inOrder = (topic: string, partitions: number, count: number) =>
        range(0, partitions).flatMap((partition) =>
          range(0, count).map((offset) => `${offset} ${topic}/${partition}/${offset}`),
        );
      expect(await Promise.all(fromInkless.map(summaryOf))).toEqual(
        READERS.map((client) => ({ client, errors: [], records: inOrder('diskless', 2, DISKLESS.records) })),
      );
      expect(await Promise.all(fromArchive.map(summaryOf))).toEqual(
        READERS.map((client) => ({ client, errors: [], records: inOrder('archived', 1, archivedCount) })),
      );
      // The clients did check their positions for truncation.
      for (const reader of [inklessReader, archiveReader]) {
        expect(
          (await reader.metrics()).sum('hedgerow_requests_total', { api: 'OffsetForLeaderEpoch' }),
        ).toBeGreaterThan(0);
      }
    },
    READ_TIMEOUT_MS + 60_000,
  );
});
