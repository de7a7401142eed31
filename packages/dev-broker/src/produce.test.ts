import {
  DeleteTopics,
  ErrorCode,
  encodeBatch,
  encodeRequest,
  InitProducerId,
  ListOffsets,
  OffsetCommit,
  OffsetFetch,
  Produce,
} from '@hedgerow/protocol';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { eventually } from '@hedgerow/testkit/services';
import { type Harness, produceRequest, startHarness } from './testing/harness.js';

let harness: Harness;
let client: ReturnType<Harness['client']>;

beforeAll(async () => {
  harness = await startHarness();
  client = harness.client();
  await client.create('refusing');
});
afterAll(() => harness.remove());

const batch = (options = {}) => encodeBatch([{ value: 'v' }], options);
const unanswered = (name, bytes) =>
  encodeRequest(
    Produce,
    { apiVersion: 7, correlationId: -5, clientId: null },
    produceRequest(name, bytes, 0),
  );

function withByte(at, value) {
  const bytes = batch();
  bytes[at] = value;
  return bytes;
}

async function latest({ ask }, name) {
  const { topics } = await ask(ListOffsets, 7, {
    topics: [{ name, partitions: [{ partitionIndex: 0, timestamp: -1n }] }],
  });
  return topics[0].partitions[0].offset;
}

it.each([
  ['a wrong CRC', withByte(66, 0xff), 'CORRUPT_MESSAGE'],
  ['a cut batch', batch().subarray(0, -1), 'CORRUPT_MESSAGE'],
  ['the old record format', withByte(16, 1), 'UNSUPPORTED_FOR_MESSAGE_FORMAT'],
  ['an unknown codec', withByte(22, 7), 'UNSUPPORTED_COMPRESSION_TYPE'],
  ['no batch', Buffer.alloc(0), 'INVALID_RECORD'],
  ['a transactional batch', batch({ transactional: true }), 'INVALID_RECORD'],
  ['a control batch', batch({ control: true }), 'INVALID_RECORD'],
  ['an oversized batch', encodeBatch([{ value: Buffer.alloc(200_000) }]), 'MESSAGE_TOO_LARGE'],
])('refuses %s and stores nothing', async (_, bytes, error) => {
  expect(await client.produce('refusing', bytes)).toMatchObject({
    errorCode: ErrorCode[error],
    baseOffset: -1n,
  });
  expect(await latest(client, 'refusing')).toBe(0n);
});

it('refuses unknown topics and acks', async () => {
  expect((await client.produce('absent', batch())).errorCode).toBe(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION);
  const { responses } = await client.ask(Produce, 3, produceRequest('refusing', batch(), 2));
  expect(responses[0].partitionResponses[0].errorCode).toBe(ErrorCode.INVALID_REQUIRED_ACKS);
});

it('takes a topic by id, and starts a re-created topic from offset 0', async () => {
  const { topicId } = await client.create('reborn');
  const request = produceRequest('', batch());
  const byId = async () =>
    (await client.ask(Produce, 13, { ...request, topicData: [{ ...request.topicData[0], topicId }] }))
      .responses[0];
  expect(await byId()).toMatchObject({ topicId, partitionResponses: [{ errorCode: 0, baseOffset: 0n }] });
  await client.ask(DeleteTopics, 6, { topics: [{ topicId }], timeoutMs: 0 });
  await client.create('reborn');
  expect(await client.produce('reborn', batch())).toMatchObject({ errorCode: 0, baseOffset: 0n });
  expect((await byId()).partitionResponses[0].errorCode).toBe(ErrorCode.UNKNOWN_TOPIC_ID);
});

it('sends nothing for acks=0, and shows those records to the next request', async () => {
  await client.create('unacknowledged');
  for (let i = 0; i < 1000; i++) await client.connection.send(unanswered('unacknowledged', batch()));
  expect(await latest(client, 'unacknowledged')).toBe(1000n);
});

it('stores what a producer sent with acks=0 just before it left', async () => {
  await client.create('parting');
  const { connection } = harness.client();
  for (let i = 0; i < 20; i++)
    void connection.send(unanswered('parting', encodeBatch([{ value: Buffer.alloc(100_000) }])));
  await connection.end();
  await eventually(async () => (await latest(client, 'parting')) === 20n);
});

it('hangs up when a Produce with acks=0 fails', async () => {
  const { connection } = harness.client();
  await connection.send(unanswered('absent', batch()));
  await connection.closed;
  expect(harness.warnings.at(-1).reason).toMatch('UNKNOWN_TOPIC_OR_PARTITION');
});

it('commits pipelined requests together, in the order sent', async () => {
  const writerClock = new ManualClock();
  const own = await startHarness({ writerClock });
  const { create, produce } = own.client();
  await create('piped');
  const append = jest.spyOn(own.writer, 'append');
  const replies = Promise.all([0, 1, 2, 3, 4].map(() => produce('piped', batch())));
  await eventually(() => append.mock.calls.length === 5);
  await writerClock.advance(5);
  expect((await replies).map(({ baseOffset }) => baseOffset)).toEqual([0n, 1n, 2n, 3n, 4n]);
  await own.remove();
});

it('remembers sequences, producer ids and group offsets across a restart', async () => {
  const before = await startHarness();
  const first = before.client();
  await first.create('kept');
  const { producerId } = await first.ask(InitProducerId, 4, { transactionTimeoutMs: 0 });
  const numbered = (baseSequence) => batch({ producerId, producerEpoch: 0, baseSequence });
  await first.produce('kept', numbered(0));
  await first.ask(OffsetCommit, 8, {
    groupId: 'g',
    topics: [{ name: 'kept', partitions: [{ partitionIndex: 0, committedOffset: 1n }] }],
  });
  await before.stop();

  const after = await startHarness({ directory: before.directory });
  const second = after.client();
  expect(await second.produce('kept', numbered(0))).toMatchObject({ errorCode: 0, baseOffset: 0n });
  expect((await second.produce('kept', numbered(2))).errorCode).toBe(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER);
  expect(await second.produce('kept', numbered(1))).toMatchObject({ errorCode: 0, baseOffset: 1n });
  expect((await second.ask(InitProducerId, 0, { transactionTimeoutMs: 0 })).producerId).not.toBe(producerId);
  const { topics } = await second.ask(OffsetFetch, 7, {
    groupId: 'g',
    topics: [{ name: 'kept', partitionIndexes: [0, 1, 0] }],
  });
  expect(topics[0].partitions).toMatchObject([{ committedOffset: 1n }, { committedOffset: -1n }]);
  await after.remove();
});
