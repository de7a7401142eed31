import { setTimeout } from 'node:timers/promises';
import {
  ApiKey,
  ApiVersions,
  DescribeCluster,
  DescribeConfigs,
  decodeResponse,
  encodeRequest,
  encodeResponse,
  Fetch,
  FindCoordinator,
  Metadata,
  Produce,
  SaslAuthenticate,
  SaslHandshake,
  ShareAcknowledge,
  ShareFetch,
} from '@hedgerow/protocol';
import { eventually } from '@hedgerow/testkit/services';
import { rig } from './testing/rig.js';
import { REAL_HOST } from './testing/scripted-broker.js';

const produce = (acks) => ({ acks, timeoutMs: 1000, topicData: [] });
const shareFetch = {
  shareSessionEpoch: 0,
  maxWaitMs: 0,
  minBytes: 1,
  maxRecords: 1,
  batchSize: 1,
  topics: [],
  forgottenTopicsData: [],
};

describe('version negotiation', () => {
  it('refuses an unknown ApiVersions version in the oldest layout, and keeps the socket', async () => {
    const { client, ask } = await rig();
    const [frame] = encodeRequest(ApiVersions, { apiVersion: 0, correlationId: 7, clientId: null }, {});
    frame.writeInt16BE(99, 6);
    const refusal = decodeResponse(ApiVersions, 0, (await client.forward([frame], 5000)).frame);
    expect(refusal).toMatchObject({ errorCode: 35, apiKeys: [{ apiKey: 18, minVersion: 0, maxVersion: 5 }] });
    expect((await ask(ApiVersions, 0, {})).errorCode).toBe(0);
  });

  it('offers on every port only what it can rewrite, Produce from version 0, and nothing that leaks', async () => {
    const { ask, open, port } = await rig();
    const { apiKeys } = await ask(ApiVersions, 3, {});
    const range = (key) =>
      apiKeys.filter(({ apiKey }) => apiKey === key).flatMap((api) => [api.minVersion, api.maxVersion]);
    expect([ApiKey.Metadata, ApiKey.Produce, ApiKey.Fetch, ApiKey.JoinGroup].map(range)).toEqual([
      [0, 13],
      [0, 13],
      [4, 18],
      [0, 99],
    ]);
    expect([ApiKey.ReadShareGroupState, ApiKey.DescribeQuorum, 999].flatMap(range)).toEqual([]);
    expect((await ask(ApiVersions, 3, {}, open(port + 2))).apiKeys).toEqual(apiKeys);
  });

  it('answers the oldest requests sent back to back', async () => {
    const { ask } = await rig();
    const [versions, metadata] = await Promise.all([
      ask(ApiVersions, 0, {}),
      ask(Metadata, 0, { topics: [] }),
    ]);
    expect([versions.errorCode, metadata.brokers.length]).toEqual([0, 1]);
  });

  it('closes, with one log line, on a version that it did not offer', async () => {
    const { client, logs } = await rig();
    const [frame] = encodeRequest(
      Metadata,
      { apiVersion: 1, correlationId: 7, clientId: null },
      { topics: [] },
    );
    frame.writeInt16BE(50, 6);
    await expect(client.forward([frame], 5000)).rejects.toThrow();
    expect(logs).toMatchObject([{ reason: 'Metadata version 50 is not offered' }]);
  });
});

describe('brokers’ addresses', () => {
  it('appear in no response', async () => {
    const { broker, client, port } = await rig();
    const [node] = broker.nodes;
    const config = { name: 'advertised.listeners', value: REAL_HOST, readOnly: true, isSensitive: false };
    Object.assign(broker.answers, {
      FindCoordinator: () => ({ ...node, coordinators: [{ key: 'group', ...node }] }),
      DescribeCluster: () => ({ clusterId: 'c', brokers: [{ ...node, brokerId: 1 }] }),
      Produce: () => ({ responses: [], nodeEndpoints: [node] }),
      ShareFetch: () => ({ acquisitionLockTimeoutMs: 0, responses: [], nodeEndpoints: [node] }),
      ShareAcknowledge: () => ({ responses: [], nodeEndpoints: [node] }),
      Fetch: ({ topics: [{ topicId }] }) => ({
        responses: [{ topicId, partitions: [{ partitionIndex: 0, errorCode: 6, highWatermark: -1n }] }],
        nodeEndpoints: [node],
      }),
      DescribeConfigs: () => ({ results: [{ resourceType: 4, resourceName: '1', configs: [config] }] }),
    });
    const movedLeader = [
      {
        topicId: broker.topics[1].topicId,
        partitions: [{ partition: 0, fetchOffset: 0n, partitionMaxBytes: 1 }],
      },
    ];
    for (const [api, version, body] of [
      [Metadata, 12, { topics: [] }],
      [FindCoordinator, 2, { key: 'group' }],
      [FindCoordinator, 6, { coordinatorKeys: ['group'] }],
      [DescribeCluster, 1, {}],
      [Produce, 12, produce(1)],
      [ShareFetch, 1, shareFetch],
      [ShareFetch, 2, shareFetch],
      [ShareAcknowledge, 1, shareFetch],
      [ShareAcknowledge, 2, shareFetch],
      [Fetch, 17, { maxWaitMs: 0, minBytes: 1, topics: movedLeader }],
      [Fetch, 17, { maxWaitMs: 0, minBytes: 1, topics: movedLeader, replicaState: { replicaId: 2 } }],
      [DescribeConfigs, 4, { resources: [{ resourceType: 4, resourceName: '1', configurationKeys: null }] }],
    ]) {
      const { frame } = await client.request(api, version, body, 5000);
      expect([api.name, frame.includes(REAL_HOST)]).toEqual([api.name, false]);
      const ours = Buffer.concat([
        Buffer.from('reader.test'),
        Buffer.from((port + 2).toString(16).padStart(8, '0'), 'hex'),
      ]);
      expect([api.name, frame.includes(ours)]).toEqual([api.name, api !== DescribeConfigs]);
    }
  });

  it.each([0, 1, 3, 9, 13])('are all that changes in Metadata version %d', async (version) => {
    const { broker, ask, port } = await rig();
    const request = { topics: [{ name: 'served' }, { name: 'absent' }] };
    const { brokers, ...rest } = await ask(Metadata, version, request);
    const sent = broker.answers.Metadata(broker.seen('Metadata').at(-1).body);
    const frame = Buffer.concat(encodeResponse(Metadata, version, 0, sent)).subarray(4);
    expect(brokers).toMatchObject([{ nodeId: 1, host: 'reader.test', port: port + 2 }]);
    expect({ ...decodeResponse(Metadata, version, frame), brokers }).toEqual({ ...rest, brokers });
  });

  it('are not looked for in more fields than the heap should hold', async () => {
    const { broker, ask, logs } = await rig();
    const config = { name: 'a', value: null, readOnly: false, isSensitive: false };
    const describe = (resourceType) => {
      const resource = { resourceType, resourceName: '1', configurationKeys: null };
      broker.answers.DescribeConfigs = () => ({
        results: [{ ...resource, configs: Array(100_001).fill(config) }],
      });
      return ask(DescribeConfigs, 4, { resources: [resource] });
    };
    expect((await describe(2)).results[0].configs).toHaveLength(100_001);
    await expect(describe(4)).rejects.toThrow(/closed|ECONNRESET/);
    expect(logs).toMatchObject([{ cause: 'limit', reason: expect.stringContaining('too large to rewrite') }]);
  });

  it('get a port as brokers join, whatever their ids, and a clash is reported', async () => {
    const { broker, ask, open, port, logs } = await rig({ brokerPorts: (base) => [[2000, base + 33]] });
    broker.nodes.push(...[1001, 2000, 33].map((nodeId) => ({ ...broker.nodes[0], nodeId })));
    const { brokers } = await ask(Metadata, 12, { topics: [] });
    expect(brokers.map((node) => [node.nodeId, node.port - port])).toEqual([
      [1, 2],
      [1001, 10],
      [2000, 33],
    ]);
    expect(logs).toMatchObject([{ nodeId: 33 }]);
    expect((await ask(ApiVersions, 0, {}, open(port + 10))).errorCode).toBe(0);
  });

  it('pass a port on when its broker has left', async () => {
    const { broker, ask, port } = await rig();
    broker.nodes[0].nodeId = 33;
    expect((await ask(Metadata, 12, { topics: [] })).brokers).toMatchObject([{ nodeId: 33, port: port + 2 }]);
  });

  it('are learnt from a client that comes straight to a broker’s port under SASL', async () => {
    const { ask, open, port } = await rig({ protocol: 'SASL_PLAINTEXT' });
    const early = open(port + 2);
    expect((await ask(Metadata, 12, { topics: [] }, early)).brokers).toHaveLength(1);
    await early.closed; // So that it comes back to the right broker.
    const later = open(port + 2);
    for (let round = 0; round < 2; round++) await ask(Metadata, 12, { topics: [] }, later);
  });

  it('are learnt at the first login, before a request can reach the wrong broker', async () => {
    const { broker, ask, open, port, logs } = await rig({ protocol: 'SASL_PLAINTEXT' });
    Object.assign(broker.answers, {
      SaslHandshake: () => ({ mechanisms: ['PLAIN'] }),
      SaslAuthenticate: () => ({ authBytes: Buffer.alloc(0) }),
      Produce: () => ({ responses: [] }),
    });
    const produceAt = async (nodeId) => {
      const client = open(port + 1 + nodeId);
      await ask(SaslHandshake, 1, { mechanism: 'PLAIN' }, client);
      await ask(SaslAuthenticate, 1, { authBytes: Buffer.from('\0alice\0secret') }, client);
      return ask(Produce, 7, produce(1), client);
    };
    await expect(produceAt(1)).rejects.toThrow(/closed|ECONNRESET/);
    await expect(produceAt(7)).rejects.toThrow(/closed|ECONNRESET/);
    expect([broker.seen('Produce'), logs.at(-1).reason]).toEqual([
      [],
      expect.stringContaining('lists no broker'),
    ]);
    await produceAt(1);
    expect(broker.seen('Metadata')).toHaveLength(2);
  });
});

describe('replies', () => {
  it('keep their order when a served fetch follows a slow forwarded request', async () => {
    const { broker, ask, startFetch } = await rig();
    await startFetch({ served: [0] }, { maxWaitMs: 100 });
    const held = [];
    broker.answers.FindCoordinator = () => new Promise((resolve) => held.push(resolve));
    // The client fails on any reply that comes out of turn.
    const both = Promise.all([
      ask(FindCoordinator, 2, { key: 'group' }),
      startFetch({ served: [0] }, { maxWaitMs: 100 }),
    ]);
    await eventually(() => expect(held).toHaveLength(1));
    held[0](broker.nodes[0]);
    expect((await both)[1].outcomes).toEqual(['records']);
  });

  it('are not awaited for acks=0, whose last frames still arrive after the client has closed', async () => {
    const { broker, client, ask } = await rig();
    broker.answers.Produce = () => null;
    const send = () =>
      client.send(encodeRequest(Produce, { apiVersion: 7, correlationId: 0, clientId: null }, produce(0)));
    for (let count = 0; count < 1000; count++) await send();
    expect((await ask(Metadata, 1, { topics: [] })).brokers).toHaveLength(1);
    for (let count = 0; count < 100; count++) await send();
    await client.end();
    await eventually(() => expect(broker.seen('Produce')).toHaveLength(1100));
  });
});

it('closes the client when its broker hangs up, even in a long poll', async () => {
  const { broker, startFetch, client, telemetry } = await rig();
  const polling = startFetch({ served: [2] }, { maxWaitMs: 60_000 }).catch(() => {});
  await eventually(() => expect(telemetry.sum('hedgerow.fetch.waiting')).toBe(1));
  broker.close();
  await Promise.all([polling, client.closed]);
  expect(telemetry.sum('hedgerow.fetch.waiting')).toBe(0);
});

it('lets go of the broker when a client vanishes in a forwarded long poll', async () => {
  const { broker, startFetch, client, clock } = await rig();
  broker.answers.Fetch = () => new Promise(() => {});
  startFetch({ classic: [0] }, { maxWaitMs: 300_000 }).catch(() => {});
  await eventually(() => expect(broker.seen('Fetch')).toHaveLength(1));
  client.destroy();
  await eventually(() => expect(broker.openSockets()).toBe(0));
  expect(clock.now()).toBe(0);
});

it.each([3, 25_000])(
  'lets go of the broker when a client vanishes with a fetch of names %d long behind a held request',
  async (length) => {
    const { broker, ask, client } = await rig();
    broker.answers.DescribeCluster = () => new Promise(() => {});
    ask(DescribeCluster, 1, {}).catch(() => {});
    await eventually(() => expect(broker.seen('DescribeCluster')).toHaveLength(1));
    const topics = ['a', 'b', 'c'].map((letter) => ({ topic: letter.repeat(length), partitions: [] }));
    ask(Fetch, 11, { maxWaitMs: 0, minBytes: 1, topics }).catch(() => {});
    await client.end();
    await eventually(() => expect(broker.openSockets()).toBe(0), 5000);
  },
);

it('frees a producer’s frames when the broker stops reading', async () => {
  const { broker, client, clock, memory } = await rig();
  broker.answers.Produce = () => new Promise(() => {});
  const topicData = [{ name: 'classic', partitionData: [{ index: 0, records: [Buffer.alloc(15 << 20)] }] }];
  const frame = encodeRequest(
    Produce,
    { apiVersion: 7, correlationId: 0, clientId: null },
    { ...produce(0), topicData },
  );
  for (let count = 0; count < 4; count++) client.send(frame).catch(() => {});
  await eventually(() => broker.seen('Produce').length === 1 && memory.usedBytes > 0);
  await clock.advance(300_000);
  await eventually(() => client.isClosed && memory.usedBytes === 0);
  expect(broker.seen('Produce')).toHaveLength(1);
});

it('logs one line, not one a client, while the broker is down', async () => {
  const { broker, ask, open, logs, telemetry } = await rig();
  broker.close();
  for (let count = 0; count < 20; count++) await expect(ask(ApiVersions, 0, {}, open())).rejects.toThrow();
  expect(logs).toMatchObject([{ reason: expect.stringMatching(/Could not reach the broker/) }]);
  expect(telemetry.sum('hedgerow.connections.dropped', { cause: 'broker' })).toBe(20);
});

it('answers a long poll at once when it drains', async () => {
  const { server, startFetch, telemetry } = await rig();
  const polling = startFetch({ served: [2] }, { maxWaitMs: 60_000 });
  await eventually(() => expect(telemetry.sum('hedgerow.fetch.waiting')).toBe(1));
  await server.close(10_000);
  expect((await polling).outcomes).toEqual(['empty']);
});

it.each([100, 1 << 20])(
  'answers a forwarded write when it drains, and passes on none of %d bytes that comes later',
  async (bytes) => {
    const { server, broker, ask, open, memory } = await rig();
    // Another producer takes all the room for large frames, so that a large one has to wait.
    const start = Buffer.alloc(8);
    start.writeInt32BE(memory.limitBytes / 2);
    const other = open();
    await other.send([start]);
    await eventually(() => memory.usedBytes >= memory.limitBytes / 2);
    const held = [];
    broker.answers.Produce = () => new Promise((answer) => held.push(answer));
    const topicData = [{ name: 'classic', partitionData: [{ index: 0, records: [Buffer.alloc(bytes)] }] }];
    const first = ask(Produce, 7, produce(1)).catch(String);
    await eventually(() => expect(held).toHaveLength(1));
    const closed = server.close(10_000);
    const second = ask(Produce, 7, { ...produce(1), topicData }).catch(String);
    await setTimeout(100); // Nothing shows when the reader has seen it. Too short a wait only weakens the test.
    held[0]({ responses: [] });
    expect(await first).toMatchObject({ responses: [] });
    expect(await second).toMatch(/closed|ECONNRESET|EPIPE/);
    other.destroy();
    await closed;
    expect(broker.seen('Produce')).toHaveLength(1);
  },
);

it('closes the connections of one broker at a time when it drains', async () => {
  const { server, broker, ask, open, port, clock } = await rig();
  broker.nodes.push({ ...broker.nodes[0], nodeId: 2 });
  await ask(Metadata, 12, { topics: [] });
  const clients = [open(port + 2), open(port + 3)];
  for (const client of clients) await ask(ApiVersions, 0, {}, client);
  const closed = server.close(10_000);
  await Promise.race(clients.map((client) => client.closed));
  const spared = clients.find((client) => !client.isClosed);
  expect((await ask(ApiVersions, 0, {}, spared)).errorCode).toBe(0);
  await clock.advance(1000);
  await Promise.all([spared.closed, closed]);
});

it('reserves no memory for a large request until its turn has come', async () => {
  const { broker, ask, open, memory } = await rig();
  const held = new Promise((resolve) => {
    broker.answers.DescribeCluster = () => new Promise((answer) => resolve(answer));
  });
  const topics = Array.from({ length: 400 }, (_, n) => ({
    topic: String(n).padEnd(240, 'a'),
    partitions: [],
  }));
  const replies = [ask(DescribeCluster, 1, {}), ask(Fetch, 11, { maxWaitMs: 0, minBytes: 1, topics })];
  const answer = await held;
  // By now the reader has seen the second request.
  await ask(ApiVersions, 0, {}, open());
  expect(memory.usedBytes).toBe(0);
  answer({ clusterId: 'c', brokers: [] });
  expect((await Promise.all(replies))[1].errorCode).toBe(0);
});
