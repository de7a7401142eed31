import { once } from 'node:events';
import {
  ApiKey,
  ApiVersions,
  DeleteRecords,
  DescribeLogDirs,
  decodeResponse,
  ErrorCode,
  encodeBatch,
  Fetch,
  IncrementalAlterConfigs,
  ListOffsets,
  Metadata,
  OffsetForLeaderEpoch,
} from '@hedgerow/protocol';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { eventually } from '@hedgerow/testkit/services';
import { type Harness, startHarness, TIMEOUT_MS } from './testing/harness.js';

const UNKNOWN_ID = '11111111-2222-3333-4444-555555555555';
const clock = new ManualClock();
let harness: Harness;
let client: ReturnType<Harness['client']>;
/** Holds offsets 2 to 4. */
let filledId: string;

beforeAll(async () => {
  harness = await startHarness({ brokerClock: clock });
  client = harness.client();
  filledId = (await client.create('filled')).topicId;
  await client.create('empty');
  await client.produce('filled', encodeBatch([...'abcde'].map((value) => ({ value }))));
  await trim(2n);
});

afterEach(() => jest.restoreAllMocks());
afterAll(() => harness.remove());

async function trim(offset) {
  const { topics } = await client.ask(DeleteRecords, 2, {
    timeoutMs: 0,
    topics: [{ name: 'filled', partitions: [{ partitionIndex: 0, offset }] }],
  });
  return topics[0].partitions[0];
}

async function fetch(topic, fetchOffset, maxWaitMs = 0, { ask } = harness.client()) {
  const topics = [{ ...topic, partitions: [{ partition: 0, fetchOffset, partitionMaxBytes: 1000 }] }];
  return (await ask(Fetch, topic.topicId ? 17 : 4, { maxWaitMs, minBytes: 1, topics })).responses[0]
    .partitions[0];
}

/** Frames have timers too, all of them longer than the wait's own. */
async function startWaiting(request) {
  const after = jest.spyOn(clock, 'after');
  const reply = request();
  await eventually(() => after.mock.calls.some(([delayMs]) => delayMs <= 1000));
  return { reply };
}

describe('ApiVersions', () => {
  it('answers a version from the future in the oldest layout, and keeps the connection', async () => {
    const { frame } = await client.connection.forward(
      [Buffer.from('0000000b0012006300000001ffff00', 'hex')],
      TIMEOUT_MS,
    );
    expect(decodeResponse(ApiVersions, 0, frame).errorCode).toBe(ErrorCode.UNSUPPORTED_VERSION);
    expect((await client.ask(ApiVersions, 0, {})).errorCode).toBe(0);
  });

  it('lists the old versions by which librdkafka detects features', async () => {
    const { apiKeys } = await client.ask(ApiVersions, 3, {});
    const needed = {
      Produce: 0,
      Fetch: 4,
      ListOffsets: 1,
      FindCoordinator: 0,
      JoinGroup: 0,
      SyncGroup: 0,
      Heartbeat: 0,
      LeaveGroup: 0,
      OffsetCommit: 2,
      OffsetFetch: 1,
      InitProducerId: 0,
    };
    for (const [name, version] of Object.entries(needed)) {
      expect(apiKeys.find(({ apiKey }) => apiKey === ApiKey[name]).minVersion).toBeLessThanOrEqual(version);
    }
  });
});

describe('Metadata', () => {
  it('finds topics by id, and allows reading them', async () => {
    const topics = [filledId, UNKNOWN_ID].map((topicId) => ({ topicId, name: null }));
    const response = await client.ask(Metadata, 12, { topics, includeTopicAuthorizedOperations: true });
    expect(response.brokers).toMatchObject([{ nodeId: 0, ...harness.address }]);
    expect(response.topics).toMatchObject([
      { name: 'filled', topicId: filledId, partitions: [{ leaderId: 0, leaderEpoch: 0 }] },
      { name: null, topicId: UNKNOWN_ID, errorCode: ErrorCode.UNKNOWN_TOPIC_ID },
    ]);
    expect(response.topics[0].topicAuthorizedOperations & (1 << 3)).not.toBe(0);
  });

  it('takes an empty list for all topics in version 0 only', async () => {
    expect((await client.ask(Metadata, 0, { topics: [] })).topics.map(({ name }) => name)).toContain(
      'filled',
    );
    expect((await client.ask(Metadata, 1, { topics: [] })).topics).toEqual([]);
  });

  it('creates a topic only if the client allows it and the name is legal', async () => {
    const ask = async (name, allowAutoTopicCreation) =>
      (await client.ask(Metadata, 9, { topics: [{ name }, { name }], allowAutoTopicCreation })).topics;
    expect(await ask('new', false)).toMatchObject([{ errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION }]);
    expect(await ask('../new', true)).toMatchObject([{ errorCode: ErrorCode.INVALID_TOPIC_EXCEPTION }]);
    expect(await ask('new', true)).toMatchObject([{ errorCode: 0, partitions: [{}, {}] }]);
  });
});

describe('Fetch', () => {
  it.each([
    [1n, 'OFFSET_OUT_OF_RANGE'],
    [2n, 'KAFKA_STORAGE_ERROR'],
    [4n, 'KAFKA_STORAGE_ERROR'],
    [5n, 'NONE'],
    [6n, 'OFFSET_OUT_OF_RANGE'],
  ])('answers offset %s of a log from 2 to 5 with %s', async (offset, error) => {
    expect(await fetch({ topicId: filledId }, offset)).toMatchObject({
      errorCode: ErrorCode[error],
      logStartOffset: 2n,
      highWatermark: 5n,
      records: [],
    });
  });

  it('tells an unknown name from an unknown id, without waiting', async () => {
    expect((await fetch({ topic: 'absent' }, 0n, 1000)).errorCode).toBe(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION);
    expect((await fetch({ topicId: UNKNOWN_ID }, 0n, 1000)).errorCode).toBe(ErrorCode.UNKNOWN_TOPIC_ID);
  });

  it('waits out the maximum wait on an empty log', async () => {
    const { reply } = await startWaiting(() => fetch({ topic: 'empty' }, 0n, 100));
    await clock.advance(100);
    expect(await reply).toMatchObject({ errorCode: 0, highWatermark: 0n });
  });

  it('answers with no error as soon as the watermark moves', async () => {
    await client.create('awaited');
    const { reply } = await startWaiting(() => fetch({ topic: 'awaited' }, 0n, 60_000));
    await client.produce('awaited', encodeBatch([{ value: 'v' }]));
    expect(await reply).toMatchObject({ errorCode: 0, highWatermark: 1n, records: [] });
  });

  it('stops waiting when the client leaves', async () => {
    const leaver = harness.client();
    const { reply } = await startWaiting(() => fetch({ topic: 'empty' }, 0n, 60_000, leaver));
    leaver.connection.destroy();
    await expect(reply).rejects.toThrow();
    await eventually(() => clock.pendingTimers === 0);
  });

  it('gives a retriable error, and still lists topics, while the index is down', async () => {
    jest.spyOn(harness.index, 'listTopics').mockRejectedValue(new Error('down'));
    expect((await fetch({ topic: 'filled' }, 9n)).errorCode).toBe(ErrorCode.KAFKA_STORAGE_ERROR);
    expect((await client.ask(Metadata, 4, { topics: [{ name: 'filled' }] })).topics[0].errorCode).toBe(0);
  });
});

it.each([
  ['filled', -1n, { errorCode: 0, offset: 5n }],
  ['filled', -2n, { errorCode: 0, offset: 2n }],
  ['filled', -3n, { errorCode: ErrorCode.KAFKA_STORAGE_ERROR }],
  ['filled', 0n, { errorCode: ErrorCode.KAFKA_STORAGE_ERROR }],
  ['empty', 0n, { errorCode: 0, offset: -1n }],
])('lists the offset of the %s topic for timestamp %s', async (name, timestamp, expected) => {
  const { topics } = await client.ask(ListOffsets, 9, {
    topics: [{ name, partitions: [{ partitionIndex: 0, timestamp }] }],
  });
  expect(topics[0].partitions).toMatchObject([expected]);
});

it('ends epoch 0 at the high watermark', async () => {
  const { topics } = await client.ask(OffsetForLeaderEpoch, 4, {
    topics: [{ topic: 'filled', partitions: [{ partition: 0, leaderEpoch: 0 }] }],
  });
  expect(topics[0].partitions).toMatchObject([{ errorCode: 0, leaderEpoch: 0, endOffset: 5n }]);
});

it('never deletes records beyond the high watermark, nor brings any back', async () => {
  expect((await trim(6n)).errorCode).toBe(ErrorCode.OFFSET_OUT_OF_RANGE);
  expect(await trim(1n)).toMatchObject({ errorCode: 0, lowWatermark: 2n });
});

it('changes single settings, and items of a list', async () => {
  const resource = { resourceType: 2, resourceName: 'tuned' };
  await client.create('tuned', [{ name: 'retention.ms', value: '5' }]);
  const alter = async (...configs) => {
    const resources = [
      {
        ...resource,
        configs: configs.map(([name, configOperation, value]) => ({ name, configOperation, value })),
      },
    ];
    return (await client.ask(IncrementalAlterConfigs, 1, { resources, validateOnly: false })).responses[0]
      .errorCode;
  };
  const settings = async () =>
    (await harness.index.listTopics()).find(({ name }) => name === 'tuned').settings;

  await alter(['cleanup.policy', 2, 'compact'], ['segment.ms', 0, '7']);
  expect(await settings()).toEqual({
    'cleanup.policy': 'delete,compact',
    'retention.ms': '5',
    'segment.ms': '7',
  });
  await alter(['cleanup.policy', 3, 'delete'], ['retention.ms', 1, null]);
  expect(await alter(['segment.ms', 0, '7'.repeat(20_000)])).toBe(ErrorCode.INVALID_CONFIG);
  expect(await settings()).toEqual({ 'cleanup.policy': 'compact', 'segment.ms': '7' });
});

it('gives the size of each partition that is asked for', async () => {
  const batch = encodeBatch([{ value: 'sized' }]);
  await client.create('sized');
  await client.produce('sized', batch);
  const { results } = await client.ask(DescribeLogDirs, 4, {
    topics: [{ topic: 'sized', partitions: [0, 7] }],
  });
  expect(results[0].topics).toMatchObject([
    { name: 'sized', partitions: [{ partitionIndex: 0, partitionSize: BigInt(batch.length) }] },
  ]);
});

describe('a bad frame', () => {
  async function expectHangUp(send, reason) {
    harness.warnings.length = 0;
    const socket = harness
      .socket()
      .on('error', () => {})
      .resume();
    await Promise.all([once(socket, 'close'), send(socket)]);
    await eventually(() => harness.warnings.length > 0);
    expect(harness.warnings).toMatchObject([{ reason: expect.stringMatching(reason) }]);
    expect((await client.ask(ApiVersions, 0, {})).errorCode).toBe(0);
  }

  it.each([
    ['oversized', '7fffffff', 'over the limit'],
    ['garbage', '00000003ffffff', 'does not fit'],
    ['cut short', '0000001000', 'middle of a frame'],
    ['for an API that is not served', '0000000a001a000000000001ffff', 'does not support EndTxn'],
    ['for a version that is not served', '0000000a0001000300000001ffff', 'Fetch version 3'],
    ['with an impossible count', '0000000e0003000100000001ffff7fffffff', 'does not fit'],
  ])('that is %s closes its own connection, with one log line', (_, hex, reason) =>
    expectHangUp((socket) => socket.end(Buffer.from(hex, 'hex')), reason),
  );

  it('that stalls is given up on', () =>
    expectHangUp(async (socket) => {
      await eventually(() => clock.pendingTimers === 0);
      socket.write(Buffer.from('0000001000', 'hex'));
      await eventually(() => clock.pendingTimers === 1);
      await clock.advance(30_000);
    }, 'Reading a request did not finish'));
});
