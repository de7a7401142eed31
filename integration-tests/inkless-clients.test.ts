import { ApiKey, ApiVersions, Compression, codec, Fetch } from '@hedgerow/protocol';
import {
  CLIENTS,
  type Client,
  type ConsumedRecord,
  consumeWith,
  produceWithJava,
  runKcat,
} from '@hedgerow/testkit/clients';
import {
  describeWith,
  eventually,
  freePortBlock,
  type Hedgerow,
  KAFKA_MAJOR,
  runKafkaTool,
} from '@hedgerow/testkit/services';
import { ConfigResourceTypes } from 'kafkajs';
import { InklessRig } from './support/inkless-rig.js';
import { kafkaAt, PRODUCER } from './support/kafkajs.js';
import { labelledRecords, labels, range } from './support/records.js';
import { withWireClient } from './support/wire-client.js';
import { startWiretap, type Wiretap } from './support/wiretap.js';

const PARTITIONS = 3;
const BACKLOG = 40;
const RECORDS = 60;
const TIMEOUT_MS = 100_000;

/** The Fetch versions are those in docs/clients.md. */
const CONSUMERS: {
  group: string;
  client: Client;
  clientId: RegExp;
  fetchVersion: number;
  groupProtocol?: 'consumer';
}[] = [
  { group: 'kafkajs', client: 'kafkajs', clientId: /^kafkajs/, fetchVersion: 11 },
  { group: 'kcat', client: 'kcat', clientId: /^rdkafka/, fetchVersion: 11 },
  { group: 'java-classic', client: 'java', clientId: /java-classic/, fetchVersion: 18 },
  {
    group: 'java-kip-848',
    client: 'java',
    clientId: /java-kip-848/,
    fetchVersion: 18,
    groupProtocol: 'consumer',
  },
  { group: 'franz-go', client: 'franz-go', clientId: /^kgo/, fetchVersion: 18 },
  { group: 'kafka-python', client: 'kafka-python', clientId: /^kafka-python/, fetchVersion: 12 },
];

const valuesOf = (records: readonly ConsumedRecord[]) => records.map(({ value }) => String(value));

jest.setTimeout(TIMEOUT_MS + 30_000);

describeWith(['kafka', 'postgres', 'minio', ...CLIENTS], 'real clients beside Inkless', () => {
  let rig: InklessRig;
  let reader: Hedgerow;
  let tap: Wiretap;
  let bootstrap: string;
  let advertisedPort: number;

  beforeAll(async () => {
    rig = await InklessRig.start();
    advertisedPort = await freePortBlock();
    bootstrap = `127.0.0.1:${advertisedPort}`;
    reader = await rig.serve({ 'reader.advertised.listeners': `PLAINTEXT://${bootstrap}` });
    tap = await startWiretap(advertisedPort, reader.port, rig.kafka.broker().nodeId);
    await storeTail(await createDiskless('diskless'));
  }, 240_000);

  afterAll(async () => {
    tap?.close();
    await rig?.stop();
  });

  /** The broker's own log of it stays empty. The first object is old enough for the cold path. */
  async function createDiskless(name: string) {
    const topic = await rig.createTopic(name, { partitions: PARTITIONS });
    await rig.store(topic, 0, 20, { partitions: PARTITIONS, committedAtMs: Date.now() - 300_000 });
    await rig.store(topic, 20, BACKLOG, { partitions: PARTITIONS, coalesce: false });
    return topic;
  }

  const storeTail = (topic) => rig.store(topic, BACKLOG, RECORDS, { partitions: PARTITIONS });

  async function newestFetchVersion() {
    const { apiKeys } = await withWireClient(rig.kafka.bootstrap, (broker) => broker.ask(ApiVersions, 0, {}));
    return apiKeys.find(({ apiKey }) => apiKey === ApiKey.Fetch).maxVersion;
  }

  async function committedOffsets(groupId: string, topic: string) {
    const [{ partitions }] = await rig.kafka.admin((admin) =>
      admin.fetchOffsets({ groupId, topics: [topic] }),
    );
    return partitions.map(({ offset }) => Number(offset));
  }

  // The consumer group protocol (KIP-848) is off by default before Kafka 4.
  it.concurrent.each(CONSUMERS.filter(({ groupProtocol }) => !groupProtocol || KAFKA_MAJOR >= 4))(
    '$group consumes in a group, follows the tail, and commits',
    async ({ group, client, clientId, fetchVersion, groupProtocol }) => {
      const topic = await createDiskless(`for-${group}`);
      const count = PARTITIONS * RECORDS;
      let received = 0;
      let tail: Promise<void>;
      const onRecord = () => {
        if (++received === PARTITIONS * BACKLOG) tail = storeTail(topic);
      };
      const options = { bootstrap, topic: topic.name, count, group, groupProtocol, timeoutMs: TIMEOUT_MS };
      const { records, errors } = await consumeWith(client, { ...options, onRecord });
      await tail;

      expect(errors).toEqual([]);
      for (const partition of range(0, PARTITIONS)) {
        const expected = labelledRecords('store', topic.name, 0, RECORDS, partition);
        expect(records.filter((record) => record.partition === partition)).toEqual(
          expected.map(({ key, value, timestamp }, offset) => ({
            partition,
            offset,
            timestamp: Number(timestamp),
            key: Buffer.from(key),
            value: Buffer.from(value),
            headers: [],
          })),
        );
      }
      expect(await committedOffsets(group, topic.name)).toEqual([RECORDS, RECORDS, RECORDS]);

      const sent = tap.requests.filter((request) => clientId.test(request.clientId ?? ''));
      const versions = sent
        .filter(({ apiKey }) => apiKey === ApiKey.Fetch)
        .map(({ apiVersion }) => apiVersion);
      // A machine's own kcat may be newer than Debian's.
      if (client === 'kcat') expect(versions[0]).toBeGreaterThanOrEqual(fetchVersion);
      else expect(new Set(versions)).toEqual(new Set([Math.min(fetchVersion, await newestFetchVersion())]));
      if (client !== 'kafkajs' && client !== 'kcat') {
        expect(Math.max(...sent.map(({ sessionEpoch = 0 }) => sessionEpoch))).toBeGreaterThan(0);
      }
      const joinsWith = groupProtocol ? ApiKey.ConsumerGroupHeartbeat : ApiKey.JoinGroup;
      expect(sent.map(({ apiKey }) => apiKey)).toContain(joinsWith);
    },
  );

  it.concurrent('answers a served and a classic topic in one fetch, and follows both as they grow', async () => {
    const [served] = await Promise.all([
      rig.createTopic('mixed-served'),
      rig.kafka.createTopic('mixed-classic'),
    ]);
    const topics = ['mixed-served', 'mixed-classic'];
    await Promise.all([rig.store(served, 0, 10), rig.produce('mixed-classic', 0, 10)]);
    await withWireClient(bootstrap, async (client) => {
      const partitions = [{ partition: 0, fetchOffset: 0n, partitionMaxBytes: 1 << 20 }];
      const request = {
        maxWaitMs: 100,
        minBytes: 1,
        topics: topics.map((topic) => ({ topic, partitions })),
      };
      await eventually(async () => {
        const [ours, brokers] = (await client.ask(Fetch, 12, request)).responses;
        expect(String(Buffer.concat(ours.partitions[0].records))).toContain('mixed-served/0/0 from store');
        expect(String(Buffer.concat(brokers.partitions[0].records))).toContain(
          'mixed-classic/0/0 from broker',
        );
      });
    });

    const seen: string[] = [];
    const consumer = kafkaAt(bootstrap, { clientId: 'mixed' }).consumer({
      groupId: 'mixed',
      maxWaitTimeInMs: 1000,
    });
    await consumer.subscribe({ topics, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => void seen.push(String(message.value)) });
    try {
      await eventually(() => seen.length >= 20);
      await rig.store(served, 10, 20);
      await eventually(() => seen.length >= 30);
      await rig.produce('mixed-classic', 10, 20);
      await eventually(() => seen.length >= 40);
    } finally {
      await consumer.disconnect();
    }
    expect(seen.filter((value) => value.endsWith('store'))).toEqual(labels('store', 'mixed-served', 0, 20));
    expect(seen.filter((value) => value.endsWith('broker'))).toEqual(
      labels('broker', 'mixed-classic', 0, 20),
    );
  });

  it.concurrent('carries the Java client’s transactions, and reads them at both isolation levels', async () => {
    const topic = 'transactions';
    await rig.kafka.createTopic(topic);
    const transactions = (['commit', 'abort', 'commit'] as const).map((end, index) => ({
      end,
      records: [{ value: `${end} ${index}` }],
    }));
    await produceWithJava({ bootstrap, topic, transactions, timeoutMs: TIMEOUT_MS });

    const committed = await consumeWith('kcat', {
      bootstrap,
      topic,
      count: 2,
      isolation: 'read_committed',
    });
    expect(valuesOf(committed.records)).toEqual(['commit 0', 'commit 2']);
    const all = await consumeWith('kcat', { bootstrap, topic, count: 3 });
    expect(valuesOf(all.records)).toEqual(['commit 0', 'abort 1', 'commit 2']);
  });

  it.concurrent('commits a served topic’s offsets in a kafkajs transaction', async () => {
    await rig.kafka.createTopic('results');
    const producer = kafkaAt(bootstrap, { retry: { retries: 10 } }).producer({
      ...PRODUCER,
      transactionalId: 'processor',
    });
    await producer.connect();
    const transaction = await producer.transaction();
    await transaction.send({ topic: 'results', messages: [{ value: 'result' }] });
    const partitions = range(0, PARTITIONS).map((partition) => ({ partition, offset: '7' }));
    await transaction.sendOffsets({
      consumerGroupId: 'processor',
      topics: [{ topic: 'diskless', partitions }],
    });
    await transaction.commit().finally(() => producer.disconnect());
    await eventually(async () => expect(await committedOffsets('processor', 'diskless')).toEqual([7, 7, 7]));

    // The end of the log is the reader's answer, and so is the lag.
    const tool = 'org.apache.kafka.tools.consumer.group.ConsumerGroupCommand';
    const table = await runKafkaTool(
      tool,
      `--bootstrap-server=${bootstrap}`,
      '--describe',
      '--group=processor',
      '--timeout=60000',
    );
    expect(table).toMatch(/diskless +0 +7 +60 +53 /);
  });

  it.concurrent('carries kcat’s batches compressed, with and without acknowledgement', async () => {
    await rig.kafka.createTopic('compressed');
    const line = `${'snappy '.repeat(100)}\n`;
    for (const [offset, acks] of ['all', '0'].entries()) {
      const args = ['-b', bootstrap, '-P', '-t', 'compressed', '-z', 'snappy', '-X', `acks=${acks}`];
      expect(await runKcat(args, { input: line })).toMatchObject({ code: 0 });
      await withWireClient(rig.kafka.bootstrap, async (broker) => {
        expect(await broker.read('compressed', offset, offset + 1)).toEqual([line.slice(0, -1)]);
        expect(codec((await broker.fetch('compressed', offset)).bytes, 0)).toBe(Compression.snappy);
      });
    }
  });

  it.concurrent('carries admin calls', async () => {
    const admin = kafkaAt(bootstrap).admin();
    await admin.connect();
    try {
      const brokerPort = advertisedPort + 2;
      expect((await admin.describeCluster()).brokers).toEqual([
        { nodeId: 1, host: '127.0.0.1', port: brokerPort },
      ]);
      if (KAFKA_MAJOR >= 4) {
        const endpoints = await runKafkaTool(
          'org.apache.kafka.tools.ClusterTool',
          'list-endpoints',
          '--bootstrap-server',
          bootstrap,
        );
        expect(endpoints).toMatch(new RegExp(`1 +127.0.0.1 +${brokerPort}`));
      }

      const { resources } = await admin.describeConfigs({
        includeSynonyms: true,
        resources: [{ type: ConfigResourceTypes.BROKER, name: '1' }],
      });
      const configs = Object.fromEntries(
        resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]),
      );
      expect(configs).toMatchObject({ 'node.id': '1', listeners: null, 'advertised.listeners': null });

      await admin.createTopics({ topics: [{ topic: 'managed' }], waitForLeaders: false, timeout: 30_000 });
      await eventually(async () => (await admin.listTopics()).includes('managed'));
      await admin.createPartitions({ topicPartitions: [{ topic: 'managed', count: 2 }], timeout: 30_000 });
      await withWireClient(rig.kafka.bootstrap, async (broker) => {
        await eventually(async () => (await broker.describe('managed')).partitions.length === 2);
        await admin.deleteTopics({ topics: ['managed'], timeout: 30_000 });
        await eventually(async () => (await broker.describe('managed')).errorCode !== 0);
      });
    } finally {
      await admin.disconnect();
    }
  });

  it('has shown the broker’s address to none of them, and hung up on none', async () => {
    expect(tap.hasShown(`127.0.0.1:${advertisedPort + 2}`)).toBe(true);
    expect(tap.hasShown(rig.kafka.bootstrap)).toBe(false);
    expect(reader.logs().filter(({ msg }) => msg === 'Closed a client connection')).toEqual([]);
  });
});
