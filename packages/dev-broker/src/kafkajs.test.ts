import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeRecords } from '@hedgerow/protocol';
import { eventually } from '@hedgerow/testkit/services';
import { type Admin, CompressionTypes, ConfigResourceTypes, Kafka, logLevel, Partitioners } from 'kafkajs';
import { type Harness, startHarness } from './testing/harness.js';

let harness: Harness;
let admin: Admin;
const clients = [];

const kafka = (options = {}) =>
  new Kafka({ brokers: [`127.0.0.1:${harness.address.port}`], logLevel: logLevel.NOTHING, ...options });

async function connected(client) {
  clients.push(client);
  await client.connect();
  return client;
}

const producer = (options = {}) =>
  connected(kafka().producer({ createPartitioner: Partitioners.DefaultPartitioner, ...options }));

beforeAll(async () => {
  harness = await startHarness();
  admin = await connected(kafka().admin());
});

afterAll(async () => {
  await Promise.all(clients.map((client) => client.disconnect()));
  await harness.remove();
});

it('creates a topic on first use and stores what was produced before acknowledging it', async () => {
  const messages = [{ partition: 1, key: 'k', value: null, headers: { h: 'v' } }];
  const sender = await producer({ idempotent: true });
  await sender.send({ topic: 'first-use', messages, compression: CompressionTypes.GZIP });
  expect(await sender.send({ topic: 'first-use', messages })).toMatchObject([{ baseOffset: '1' }]);

  const { topicId } = (await harness.index.listTopics()).find(({ name }) => name === 'first-use');
  const [
    {
      rows: [row],
    },
  ] = await harness.index.findBatches([{ topicId, partition: 1, offset: 0n, maxBytes: 1, maxRows: 1 }]);
  const object = readFileSync(join(harness.directory, 'objects', row.objectKey));
  expect(await decodeRecords(object.subarray(row.byteOffset), 1000)).toMatchObject([
    { key: Buffer.from('k'), value: null, headers: [{ key: 'h', value: Buffer.from('v') }] },
  ]);
});

it('creates, grows, describes, trims and deletes a topic', async () => {
  const topic = 'managed';
  const topics = [
    { topic, numPartitions: 1, configEntries: [{ name: 'message.timestamp.type', value: 'LogAppendTime' }] },
  ];
  expect([await admin.createTopics({ topics }), await admin.createTopics({ topics })]).toEqual([true, false]);
  await admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] });
  const configNames = ['message.timestamp.type'];
  const { resources } = await admin.describeConfigs({
    resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames }],
  });
  expect(resources[0].configEntries).toMatchObject([{ configValue: 'LogAppendTime' }]);

  const messages = ['a', 'b', 'c'].map((value) => ({ partition: 0, value }));
  const [{ logAppendTime }] = await (await producer()).send({ topic, messages, acks: 1 });
  expect(Number(logAppendTime)).toBeGreaterThan(0);
  await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '2' }] });
  expect(await admin.fetchTopicOffsets(topic)).toMatchObject([
    { low: '2', high: '3' },
    { low: '0', high: '0' },
  ]);

  await admin.deleteTopics({ topics: [topic] });
  expect(await admin.listTopics()).not.toContain(topic);
});

it('shares partitions within a group, hands them back, and keeps its offsets', async () => {
  const [topic, groupId] = ['shared', 'sharers'];
  await admin.createTopics({ topics: [{ topic, numPartitions: 4 }] });
  const join = async () => {
    const consumer = await connected(
      kafka().consumer({ groupId, heartbeatInterval: 50, maxWaitTimeInMs: 50 }),
    );
    const member = { consumer, partitions: [] };
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      member.partitions = payload.memberAssignment[topic];
    });
    await consumer.subscribe({ topic });
    await consumer.run({ eachMessage: async () => {} });
    return member;
  };
  const first = await join();
  const second = await join();
  await eventually(() => expect([...first.partitions, ...second.partitions].sort()).toEqual([0, 1, 2, 3]));
  expect((await admin.describeGroups([groupId])).groups).toMatchObject([
    { state: 'Stable', members: [{}, {}] },
  ]);
  await expect(admin.deleteGroups([groupId])).rejects.toMatchObject({ groups: [{ errorCode: 68 }] });

  await second.consumer.disconnect();
  await eventually(() => first.partitions.length === 4);
  await first.consumer.commitOffsets([{ topic, partition: 3, offset: '9007199254740993', metadata: 'note' }]);
  await first.consumer.disconnect();
  expect(await admin.fetchOffsets({ groupId })).toEqual([
    { topic, partitions: [{ partition: 3, offset: '9007199254740993', metadata: 'note' }] },
  ]);
  expect((await admin.listGroups()).groups).toMatchObject([{ groupId }]);
  await admin.deleteGroups([groupId]);
  expect((await admin.listGroups()).groups).toEqual([]);
});

it('accepts a replication factor of 3, and gives one replica', async () => {
  await admin.createTopics({ topics: [{ topic: 'replicated', numPartitions: 1, replicationFactor: 3 }] });
  const { topics } = await admin.fetchTopicMetadata({ topics: ['replicated'] });
  expect(topics[0].partitions).toMatchObject([{ replicas: [0] }]);
});

it('reports the settings that a topic was created with, until others replace them', async () => {
  const resource = { type: ConfigResourceTypes.TOPIC, name: 'configured' };
  const given = async () => {
    const { resources } = await admin.describeConfigs({ resources: [resource] });
    return resources[0].configEntries.flatMap(({ isDefault, configName, configValue }) =>
      isDefault ? [] : `${configName}=${configValue}`,
    );
  };
  const configEntries = [{ name: 'cleanup.policy', value: 'compact' }];
  await admin.createTopics({ topics: [{ topic: resource.name, configEntries }] });
  expect(await given()).toEqual(['cleanup.policy=compact']);

  const resources = [{ ...resource, configEntries: [{ name: 'retention.ms', value: '1000' }] }];
  await admin.alterConfigs({ resources, validateOnly: true });
  expect(await given()).toEqual(['cleanup.policy=compact']);
  await admin.alterConfigs({ resources });
  expect(await given()).toEqual(['retention.ms=1000']);
});

it('refuses transactions with an error that the client shows, and logs why', async () => {
  await expect(producer({ transactionalId: 'tx' }).then((client) => client.transaction())).rejects.toThrow(
    /Transactional Id authorization failed/,
  );
  expect(harness.warnings.at(-1).message).toMatch('does not support transactions');
});

it('refuses SASL', async () => {
  const sasl = { mechanism: 'plain', username: 'u', password: 'p' };
  await expect(connected(kafka({ sasl, retry: { retries: 0 } }).admin())).rejects.toThrow(/SASL mechanism/);
});
