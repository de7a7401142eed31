import { ApiKey, DeleteTopics, Produce, SaslAuthenticate, SaslHandshake } from '@hedgerow/protocol';
import { exchangeBareToken } from '../../protocol/src/testing/bare-token.js';
import { batchOf, TOPIC } from '../../reader/src/testing/rig.js';
import { rig } from './testing/fetch-rig.js';
import { CLASSIC, DESCRIBE, READ } from './testing/scripted-broker.js';

const [OUT_OF_RANGE, DENIED] = [1, 29];
const hangUp = () => {
  throw new Error('Not logged in');
};

it('asks as the client, by id or by name, without creating the topic, and then trusts the answer for 5 s', async () => {
  const { broker, fetch, clock } = rig();
  const asks = () => broker.seen('Metadata').filter(({ body }) => body.includeTopicAuthorizedOperations);
  for (let round = 0; round < 3; round++) await fetch({ [TOPIC]: [0] }, { version: 17 });
  expect(asks()).toMatchObject([
    { clientId: 'app', body: { allowAutoTopicCreation: false, topics: [{ name: null, topicId: TOPIC }] } },
  ]);
  await clock.advance(5000);
  await fetch({ [TOPIC]: [0] }, { version: 17 });
  expect(asks()).toHaveLength(2);
});

it.each([
  ['may not see the topic', 0],
  ['may only describe it', DESCRIBE],
  ['is told nothing of its rights', -(2 ** 31)],
])('leaves a client that %s to the broker, even with the cache warm', async (_, operations) => {
  const { broker, fetch, open } = rig();
  expect((await fetch({ served: [0] })).outcomes).toEqual(['records']);
  broker.topics[0].operations = operations;
  broker.fetched = () => ({ errorCode: DENIED, highWatermark: -1n });
  for (const [topic, version] of [
    ['served', 11],
    [TOPIC, 17],
  ]) {
    const { partitions } = await fetch({ [topic]: [0] }, { version, from: open() });
    expect(partitions).toMatchObject([{ errorCode: DENIED, highWatermark: -1n, records: [] }]);
  }
});

it('gives nothing to a client that the broker hangs up on', async () => {
  const { broker, fetch, open } = rig();
  await fetch({ served: [0] });
  broker.answers.Metadata = hangUp;
  await expect(fetch({ served: [0] }, { from: open() })).rejects.toThrow(/closed|ECONNRESET/);
});

it('checks again after a long poll', async () => {
  const { broker, startFetch, ticking, clock, append } = rig();
  const polling = startFetch({ served: [2] }, { maxWaitMs: 60_000 });
  await clock.advance(10);
  broker.topics[0].operations = DESCRIBE;
  broker.fetched = () => ({ errorCode: DENIED });
  await clock.advance(5000);
  append(0, [batchOf(['secret'])]);
  expect((await ticking(polling)).outcomes).toEqual([DENIED]);
});

it('asks again before a long poll that its answer would not outlast, and not after it', async () => {
  const { broker, fetch, startFetch, ticking, clock, append } = rig();
  await fetch({ served: [2] });
  await clock.advance(4900 - clock.now());
  const polling = startFetch({ served: [2] }, { maxWaitMs: 1000 });
  await clock.advance(10);
  broker.answers.Metadata = hangUp;
  await clock.advance(300);
  append(0, [batchOf(['c'])]);
  expect((await ticking(polling)).outcomes).toEqual(['records']);
});

describe('a re-created topic is not served from its predecessor', () => {
  const recreate = ({ broker }) => {
    broker.topics[0].topicId = CLASSIC;
  };

  it.each([0, 1])('once its consumer starts over, having last asked for offset %d', async (offset) => {
    const parts = rig();
    await parts.fetch({ served: [offset] });
    recreate(parts);
    await parts.clock.advance(101);
    expect((await parts.fetch({ served: [0] })).outcomes).toEqual(['empty']);
  });

  it('once the deletion has passed through the reader', async () => {
    const parts = rig();
    await parts.fetch({ served: [0] });
    parts.broker.answers.DeleteTopics = () => ({ responses: [] });
    await parts.clock.advance(1);
    await parts.ask(DeleteTopics, 1, { topicNames: ['served'], timeoutMs: 1 }, parts.open());
    recreate(parts);
    expect((await parts.fetch({ served: [1] })).outcomes).toEqual([OUT_OF_RANGE]);
  });
});

describe('SASL', () => {
  async function withLogin(sessionLifetimeMs = 0n) {
    const parts = rig({ brokerUsesSasl: true });
    Object.assign(parts.broker.answers, {
      SaslHandshake: () => ({ mechanisms: [] }),
      SaslAuthenticate: ({ authBytes }) => ({
        errorCode: `${authBytes}` === 'wrong' ? 58 : 0,
        authBytes: Buffer.from(`re: ${authBytes}`),
        sessionLifetimeMs,
      }),
    });
    const token = async (text) =>
      `${await parts.ticking(exchangeBareToken(parts.client.socket, Buffer.from(text)))}`;
    return { ...parts, token };
  }

  it.each([
    ['PLAIN', ['one']],
    ['SCRAM-SHA-512', ['one', 'two']],
  ])('relays %s’s bare tokens after a version 0 handshake', async (mechanism, tokens) => {
    const { ask, token, fetch } = await withLogin();
    await ask(SaslHandshake, 0, { mechanism });
    for (const text of tokens) expect(await token(text)).toBe(`re: ${text}`);
    expect((await fetch({ served: [0] })).outcomes).toEqual(['records']);
  });

  it('hangs up on a refused bare token, and logs none of it', async () => {
    const { ask, token, logs } = await withLogin();
    await ask(SaslHandshake, 0, { mechanism: 'PLAIN' });
    await expect(token('wrong')).rejects.toThrow();
    expect([logs.length, JSON.stringify(logs).includes('wrong')]).toEqual([1, false]);
  });

  it('trusts no answer past the end of the session', async () => {
    const { ask, fetch, broker, clock } = await withLogin(2000n);
    await ask(SaslHandshake, 1, { mechanism: 'PLAIN' });
    await ask(SaslAuthenticate, 0, { authBytes: Buffer.from('right') });
    await fetch({ served: [0] });
    await clock.advance(2000);
    broker.answers.Metadata = hangUp;
    await expect(fetch({ served: [0] })).rejects.toThrow(/closed|ECONNRESET/);
  });

  it('takes large frames after a Kerberos login of two tokens, as Java sends', async () => {
    const { ask, broker } = await withLogin();
    broker.answers.SaslAuthenticate = () => ({ authBytes: Buffer.alloc(0) });
    broker.answers.Produce = () => ({ responses: [] });
    await ask(SaslHandshake, 1, { mechanism: 'GSSAPI' });
    for (const token of ['ticket', 'layer'])
      await ask(SaslAuthenticate, 1, { authBytes: Buffer.from(token) });
    const topicData = [{ name: 'served', partitionData: [{ index: 0, records: [Buffer.alloc(600_000)] }] }];
    expect(await ask(Produce, 8, { acks: 1, timeoutMs: 1000, topicData })).toMatchObject({ responses: [] });
  });

  it('takes only small frames before a login', async () => {
    const { client, logs, ticking } = await withLogin();
    await client.send([Buffer.of(0, 0x10, 0, 0)]);
    await ticking(client.closed);
    expect(logs[0].reason).toMatch(/reader.socket.unauthenticated.max.bytes/);
  });
});

it('takes a large answer while others wait for memory, since its own fetch may hold that memory', async () => {
  const { broker, offsetAt, memory } = rig();
  const { Metadata: describe } = broker.answers;
  broker.answers.Metadata = (request) => ({
    ...describe(request),
    clusterId: 'x',
    topics: Array(2000).fill(describe(request).topics[0]),
  });
  memory.tryReserve(memory.limitBytes);
  expect(await offsetAt(-1)).toBe(2n);
});

describe('a crowd on a wide topic', () => {
  function wide() {
    const parts = rig();
    const { answers, topics } = parts.broker;
    const { Metadata: describeAll } = answers;
    answers.Metadata = (request) => {
      const response = describeAll(request);
      for (const topic of response.topics) topic.partitions = Array(500).fill(topic.partitions[0]);
      return response;
    };
    answers.DescribeTopicPartitions = () => ({
      topics: [{ ...topics[0], partitions: [], topicAuthorizedOperations: topics[0].operations }],
    });
    const fetchAll = async () => {
      const fetches = Array.from({ length: 20 }, () =>
        parts.startFetch({ [TOPIC]: [0] }, { version: 17, from: parts.open() }),
      );
      return new Set((await parts.ticking(Promise.all(fetches))).flatMap(({ outcomes }) => outcomes));
    };
    return { ...parts, fetchAll };
  }

  it('has the broker list its partitions once, and is still judged one by one', async () => {
    const { broker, fetchAll } = wide();
    expect(await fetchAll()).toEqual(new Set(['records']));
    expect([broker.seen('Metadata').length, broker.seen('DescribeTopicPartitions').length]).toEqual([1, 19]);
    broker.topics[0].operations &= ~READ;
    broker.fetched = () => ({ errorCode: DENIED });
    expect(await fetchAll()).toEqual(new Set([DENIED]));
  });

  it('is served by a broker that is too old for the cheaper request', async () => {
    const { broker, fetchAll } = wide();
    broker.answers.ApiVersions = () => ({
      apiKeys: [{ apiKey: ApiKey.Metadata, minVersion: 0, maxVersion: 12 }],
    });
    expect([await fetchAll(), broker.seen('DescribeTopicPartitions')]).toEqual([new Set(['records']), []]);
  });
});
