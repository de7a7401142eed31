import { baseOffset, forEachBatch, SaslHandshake } from '@hedgerow/protocol';
import { sleep } from '@hedgerow/runtime';
import { batchOf, TOPIC } from '../../../reader/src/testing/rig.js';
import { rig } from '../testing/fetch-rig.js';

const [OUT_OF_RANGE, NOT_LEADER, STORAGE] = [1, 6, 56];
const withRecords = () => ({ highWatermark: 9n, records: [batchOf(['x'])] });
const outOfRange = () => ({ errorCode: OUT_OF_RANGE });
const ranging = (start, end) => (timestamp) => ({ offset: timestamp === -1n ? end : start });

function slowDown({ broker, clock }, api, delayMs) {
  const answer = broker.answers[api];
  broker.answers[api] = (request) => sleep(clock, delayMs).then(() => answer(request));
}

it('serves an archive again once a log that was cut back has outgrown it', async () => {
  const { fetch, broker, clock, open } = rig({ archived: true });
  Object.assign(broker, { listed: ranging(0n, 1n), fetched: withRecords });
  await fetch({ served: [0] });
  Object.assign(broker, { listed: ranging(4n, 100n), fetched: outOfRange });
  await clock.advance(60_000);
  expect((await fetch({ served: [0] }, { from: open() })).outcomes).toEqual(['records']);
});

it('takes the broker’s word where its log has parted from the archive, though it has since outgrown that', async () => {
  const { fetch, broker, setLog } = rig({ archived: true });
  setLog(0, { lastLeaderEpoch: 3 });
  Object.assign(broker, { listed: ranging(1n, 100n), fetched: withRecords });
  broker.answers.OffsetForLeaderEpoch = () => ({
    topics: [{ topic: 'served', partitions: [{ partition: 0, endOffset: 1n }] }],
  });
  expect((await fetch({ served: [1] })).partitions).toMatchObject([{ highWatermark: 9n }]);
  expect(broker.seen('OffsetForLeaderEpoch')[0].body.topics[0].partitions).toMatchObject([
    { leaderEpoch: 3 },
  ]);
});

it.each([
  ['in the archive', 0, ''],
  ['past the archive, to a client with a rack', 500, 'b'],
])(
  'sends a consumer to the leader when a follower calls its offset out of range %s',
  async (_, offset, rackId) => {
    const { fetch, broker } = rig({ archived: true });
    Object.assign(broker, { listed: () => ({ errorCode: NOT_LEADER }), fetched: outOfRange });
    expect((await fetch({ served: [offset] }, { rackId })).outcomes).toEqual([NOT_LEADER]);
  },
);

it.each([
  ['withholds the records that it has', () => ({ highWatermark: 9n, lastStableOffset: 9n })],
  ['disowns the id that it gave', () => ({ errorCode: 103 })],
  ['has lost every session', null],
])('answers on time, after few requests, when the broker %s', async (_, fetched) => {
  const { fetch, broker } = rig({ archived: true, latencyMs: 1 });
  if (fetched) broker.fetched = fetched;
  else broker.answers.Fetch = () => ({ errorCode: 70, responses: [] });
  const { tookMs } = await fetch({ classic: [0] }, { maxWaitMs: 100 });
  expect([tookMs < 110, broker.seen('Fetch').length <= 4]).toEqual([true, true]);
});

it('does not cross a gap that is recorded during a fetch', async () => {
  const { fetch, broker, clock, append, setLog, store, reader } = rig({ archived: true });
  broker.listed = ranging(10n, 1000n);
  // Two neighbours' reads each fail once, so the fetch chooses its rows twice more.
  const missingAt = new Map();
  for (const partition of [1, 2]) {
    setLog(partition, { archived: true });
    missingAt.set(append(partition, [batchOf(['a'])]).objectKey, 30 * partition);
  }
  store.onRead = (read) => {
    const atMs = missingAt.get(read.key);
    missingAt.delete(read.key);
    clock.after((atMs ?? 200) - clock.now(), () => (atMs ? read.fail('missing') : read.send()));
  };
  clock.after(10, () => {
    append(0, [batchOf(['after'], { baseOffset: 10n })]);
    setLog(0, { openGaps: [{ startOffset: 2n, endOffset: 10n }] });
    void reader.listOffsets([{ topicId: TOPIC, partition: 0, timestamp: -2n }]);
  });
  const bytes = Buffer.concat((await fetch({ served: [0, 0, 0] }, { maxWaitMs: 500 })).partitions[0].records);
  const offsets = [];
  forEachBatch(bytes, (at) => offsets.push(baseOffset(bytes, at)));
  expect(offsets).toEqual([0n]);
});

it('keeps no topic name that is longer than Kafka allows', async () => {
  const { fetch, logs } = rig();
  await expect(fetch({ ['x'.repeat(250)]: [0] })).rejects.toThrow(/closed/);
  expect(logs[0].reason).toMatch(/249 characters/);
});

it('is quick to ask the broker for a partition that the client had left out', async () => {
  const { fetch, broker, clock, append } = rig();
  broker.fetched = ({ partition }) => (partition === 1 ? withRecords() : {});
  await fetch({ served: [2], classic: [0, 0] });
  clock.after(50, () => append(0, [batchOf(['c'])]));
  await fetch({ served: [2], classic: [0] }, { maxWaitMs: 5000 });
  const { outcomes, tookMs } = await fetch({ served: [3], classic: [0, 1] }, { maxWaitMs: 5000 });
  expect([outcomes.at(-1), tookMs <= 50]).toEqual(['records', true]);
});

it('does not report the watermark from before a pause, which would read as the end', async () => {
  const { fetch, broker, clock } = rig({ archived: true, latencyMs: 4 });
  await fetch({ classic: [0] });
  await fetch({ served: [0] });
  await clock.advance(60_000);
  broker.fetched = withRecords;
  await fetch({ served: [0] });
  expect((await fetch({ served: [0], classic: [0] })).partitions[1].highWatermark).toBe(-1n);
});

it('forgets an out of range that the client did not stay for', async () => {
  const parts = rig({ archived: true });
  const { fetch, broker, clock } = parts;
  slowDown(parts, 'ListOffsets', 200);
  broker.fetched = outOfRange;
  expect((await fetch({ classic: [5] })).outcomes).toEqual(['empty']);
  await clock.advance(60_000);
  broker.fetched = withRecords;
  expect((await fetch({ classic: [5] })).outcomes).toEqual(['records']);
});

it('reads again after a failure, though the broker’s session has nothing new to say', async () => {
  const { fetch, broker, store } = rig();
  const { Fetch: answer } = broker.answers;
  broker.answers.Fetch = async (request) => ({ ...(await answer(request)), sessionId: 7 });
  store.onRead = (read) => read.fail('denied');
  const { outcomes, sessionId } = await fetch({ served: [0] }, { sessionEpoch: 0, maxWaitMs: 400 });
  store.onRead = (read) => read.send();
  const next = await fetch({}, { sessionId, sessionEpoch: 1, maxWaitMs: 400 });
  expect([outcomes, next.outcomes]).toEqual([[STORAGE], ['records']]);
});

it('finishes its own questions before it lets a client renew its login', async () => {
  const parts = rig({ archived: true });
  const { fetch, broker, ask } = parts;
  broker.listed = ranging(0n, 1n);
  slowDown(parts, 'ListOffsets', 100);
  broker.answers.SaslHandshake = () => ({ mechanisms: [] });
  await fetch({ served: [0] }, { maxWaitMs: 50 });
  await ask(SaslHandshake, 1, { mechanism: 'PLAIN' });
  await parts.clock.advance(500);
  expect(broker.requests.at(-1).api).toBe('SaslHandshake');
});

it('gives a client that predates the storage error one that it retries', async () => {
  const { fetch, broker } = rig();
  broker.fetched = () => ({ errorCode: STORAGE });
  expect((await fetch({ classic: [0] }, { version: 5 })).outcomes).toEqual([NOT_LEADER]);
});

it('tells a slow consumer that one partition is out of range, while another keeps it busy', async () => {
  const parts = rig({ archived: true });
  const { fetch, broker, clock } = parts;
  slowDown(parts, 'ListOffsets', 150);
  broker.fetched = ({ partition }) => (partition === 1 ? outOfRange() : withRecords());
  await fetch({ classic: [0, 5] }, { maxWaitMs: 500 });
  await clock.advance(3500);
  expect((await fetch({ classic: [1, 5] }, { maxWaitMs: 500 })).outcomes[1]).toBe(OUT_OF_RANGE);
});

describe('a watermark that the broker’s session does not repeat is still reported', () => {
  /** Sixteen archived partitions that end at 2. The broker mentions them only in a full response. */
  function quiet() {
    const parts = rig({ archived: true });
    for (let partition = 1; partition < 16; partition++) {
      parts.setLog(partition, { archived: true });
      parts.append(partition, [batchOf(['a', 'b'])]);
    }
    const { Fetch: answer } = parts.broker.answers;
    const throttles = [];
    parts.broker.fetched = () => ({ highWatermark: 2n, lastStableOffset: 2n });
    parts.broker.answers.Fetch = async (request) => {
      const { responses } = await answer(request);
      return {
        sessionId: 7,
        throttleTimeMs: throttles.shift(),
        responses: request.sessionEpoch > 0 ? [] : responses,
      };
    };
    const watermarkAt = async (offset) =>
      (await parts.fetch({ served: Array(16).fill(offset) })).partitions[0].highWatermark;
    return { throttles, watermarkAt };
  }

  it.each([
    ['after a seek back through the archive', []],
    ['after a throttled reply', [50]],
  ])('%s', async (_, throttled) => {
    const { throttles, watermarkAt } = quiet();
    for (const offset of [2, 0]) await watermarkAt(offset);
    throttles.push(...throttled);
    await watermarkAt(2);
    expect(await watermarkAt(2)).toBe(2n);
  });
});

it('goes back to long polls once the client has named every partition again', async () => {
  const { fetch, broker } = rig();
  for (const classic of [[0, 0], [0]]) await fetch({ served: [2], classic });
  broker.requests.length = 0;
  await fetch({ served: [2], classic: [0, 0] }, { maxWaitMs: 500 });
  expect(broker.seen('Fetch')).toHaveLength(1);
});

it('lets responses grow for a client that reads quickly and comes back slowly', async () => {
  const { fetch, broker, clock } = rig();
  broker.fetched = () => ({
    highWatermark: 1n,
    records: [Buffer.alloc(broker.seen('Fetch').at(-1).body.maxBytes)],
  });
  for (let count = 0; count < 6; count++) await fetch({ classic: [0] }).then(() => clock.advance(300));
  expect(broker.seen('Fetch').at(-1).body.maxBytes).toBe(4 * 2 ** 20);
});
