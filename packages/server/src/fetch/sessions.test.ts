import { Produce } from '@hedgerow/protocol';
import { batchOf, TOPIC } from '../../../reader/src/testing/rig.js';
import { UNMETERED } from '../quota/account.js';
import { rig } from '../testing/fetch-rig.js';
import { CLASSIC } from '../testing/scripted-broker.js';

const [NOT_FOUND, WRONG_EPOCH, WRONG_KIND_OF_NAME] = [70, 71, 106];
const indexes = ({ partitions }) => partitions.map(({ partitionIndex }) => partitionIndex);

/** `next` sends the session's next request. */
async function inSession(parts, wants, fields = {}) {
  const first = await parts.fetch(wants, { ...fields, sessionEpoch: 0 });
  const { sessionId } = first;
  let sessionEpoch = 0;
  const next = (changes = {}, more = {}) =>
    parts.fetch(changes, { ...fields, sessionId, sessionEpoch: ++sessionEpoch, ...more });
  return { first, sessionId, next };
}

describe('a client’s fetch session', () => {
  it('lists every partition once, and then only those with news', async () => {
    const parts = rig();
    parts.append(1, [batchOf(['x'])]);
    const { first, next } = await inSession(parts, { served: [2, 1] });
    expect([first.sessionId > 0, indexes(first)]).toEqual([true, [0, 1]]);
    expect(await next()).toMatchObject({
      errorCode: 0,
      sessionId: first.sessionId,
      responses: [],
      tookMs: 100,
    });
    parts.append(1, [batchOf(['y'])]);
    const woken = await next();
    expect([indexes(woken), woken.outcomes]).toEqual([[1], ['records']]);
    expect((await next({ served: [null, 2] })).responses).toEqual([]);
  });

  it('sends nothing of a forgotten partition until it is named again', async () => {
    const parts = rig();
    const { next } = await inSession(parts, { served: [2], classic: [0] });
    parts.append(0, [batchOf(['c'])]);
    expect(
      (await next({}, { forgottenTopicsData: [{ topic: 'served', partitions: [0] }] })).responses,
    ).toEqual([]);
    expect((await next({ served: [2] })).outcomes).toEqual(['records']);
  });

  it('refuses a wrong id, a wrong epoch and a change from names to ids, and ends when it is closed', async () => {
    const parts = rig();
    const { sessionId } = await inSession(parts, { served: [2] });
    const errorFor = async (fields) =>
      (await parts.fetch({}, { sessionId, sessionEpoch: 1, ...fields })).errorCode;
    expect(await errorFor({ sessionId: sessionId + 1 })).toBe(NOT_FOUND);
    expect(await errorFor({ from: parts.open() })).toBe(NOT_FOUND);
    expect(await errorFor({ sessionEpoch: 2 })).toBe(WRONG_EPOCH);
    expect(await errorFor({ version: 13 })).toBe(WRONG_KIND_OF_NAME);
    expect(await parts.fetch({}, { sessionId, sessionEpoch: -1 })).toMatchObject({
      errorCode: 0,
      sessionId: 0,
      tookMs: 0,
    });
    expect(await errorFor({})).toBe(NOT_FOUND);
  });

  it('is evicted when idle and others need its room, and all that it held is counted', async () => {
    const parts = rig({ limits: { maxPartitionsPerRequest: 100 } });
    parts.memory.resize(1024 * 1024); // Room for 256 partitions.
    parts.context.partitionRoom.resize(parts.context.limits);
    const sessions = [];
    for (let count = 0; count < 3; count++)
      sessions.push(await inSession(parts, { classic: Array(100).fill(0) }, { from: parts.open() }));
    expect(parts.memory.usedBytes).toBe(200 * 1024);
    expect([(await sessions[0].next()).errorCode, (await sessions[2].next()).errorCode]).toEqual([
      NOT_FOUND,
      0,
    ]);
  });

  it('can’t grow past the limit of one request', async () => {
    const parts = rig({ limits: { maxPartitionsPerRequest: 2 } });
    const { next } = await inSession(parts, { served: [2, 0] });
    await expect(next({ classic: [0] })).rejects.toThrow(/closed/);
    expect(parts.logs[0].reason).toMatch(/reader.request.max.partitions is 2/);
  });
});

describe('the session with the broker', () => {
  function withBrokerSessions() {
    const parts = rig();
    const { Fetch: answer } = parts.broker.answers;
    parts.broker.answers.Fetch = async (request) => ({
      ...(await answer(request)),
      sessionId: request.sessionEpoch < 0 ? 0 : 77,
    });
    const asked = () =>
      parts.broker
        .seen('Fetch')
        .map(({ body }) => [body.sessionEpoch, body.topics.flatMap((topic) => topic.partitions).length]);
    return { ...parts, asked };
  }

  it('is told only what changed, even for a client that has no session, and is closed with the connection', async () => {
    const { fetch, asked, client, clock } = withBrokerSessions();
    const offsets = Array(40).fill(0);
    for (const wants of [offsets, offsets, offsets.with(3, 1)])
      expect((await fetch({ classic: wants })).partitions).toHaveLength(40);
    client.destroy();
    await clock.advance(10);
    expect(asked()).toEqual([
      [0, 40],
      [1, 0],
      [2, 1],
      [-1, 0],
    ]);
  });

  it('starts again, unseen by the client, when the broker has lost it', async () => {
    const parts = withBrokerSessions();
    const { next } = await inSession(parts, { [CLASSIC]: [0] }, { version: 17 });
    const { Fetch: answer } = parts.broker.answers;
    parts.broker.answers.Fetch = (request) =>
      request.sessionEpoch > 0 ? { errorCode: NOT_FOUND, responses: [] } : answer(request);
    parts.broker.fetched = () => ({ highWatermark: 1n, records: [batchOf(['new'])] });
    expect(await next()).toMatchObject({ errorCode: 0, outcomes: ['records'] });
  });
});

describe('a quota', () => {
  function throttled() {
    const account = { ...UNMETERED, roomBytes: 1, maxBytes: () => account.roomBytes };
    account.charge = (bytes) => {
      account.roomBytes = Math.max(0, account.roomBytes - bytes);
      return account.roomBytes > 0 ? 0 : 700;
    };
    return { ...rig({ accountFor: () => account }), account };
  }

  it('gives the throttle time with the records, and holds back a client that ignores it', async () => {
    const { fetch, account } = throttled();
    expect(await fetch({ [TOPIC]: [0] }, { version: 17 })).toMatchObject({
      outcomes: ['records'],
      throttleTimeMs: 700,
      tookMs: 0,
    });
    expect(await fetch({ [TOPIC]: [0] }, { version: 17 })).toMatchObject({
      outcomes: ['empty'],
      throttleTimeMs: 700,
      tookMs: 700,
    });
    account.roomBytes = 10_000;
    expect(await fetch({ [TOPIC]: [0] }, { version: 17 })).toMatchObject({
      outcomes: ['records'],
      throttleTimeMs: 0,
    });
  });

  it('counts the GETs of a fetch that ended before they did', async () => {
    const usages = [];
    const { fetch, store } = rig({
      accountFor: () => ({ ...UNMETERED, record: (usage) => usages.push(usage) }),
    });
    store.onRead = () => {};
    await fetch({ served: [0] });
    expect(usages).toMatchObject([{ topic: 'served', gets: 1 }]);
  });

  it('leaves forwarded records to the broker’s own throttle', async () => {
    const { fetch, broker } = throttled();
    broker.fetched = () => ({ highWatermark: 1n, records: [batchOf(['new'])] });
    for (const _ of [1, 2])
      expect(await fetch({ classic: [0] })).toMatchObject({
        outcomes: ['records'],
        throttleTimeMs: 0,
        tookMs: 0,
      });
  });
});

it('asks the broker for more at a time for a quick client, and for less once it has been slow to read', async () => {
  const { fetch, broker, client, memory } = rig();
  memory.resize(256 * 2 ** 20);
  broker.fetched = () => ({ highWatermark: 1n, records: [Buffer.alloc(2 ** 20)] });
  await fetch({ classic: [0] });
  client.socket.peer.bytesPerMs = 1.2 * 1024;
  for (const _ of [1, 2]) await fetch({ classic: [0] });
  expect(broker.seen('Fetch').map(({ body }) => Math.round(body.maxBytes / 1024))).toEqual([1024, 4096, 300]);
});

it('passes a producer’s large request while consumers hold all memory and queue for more', async () => {
  const { startFetch, ask, broker, memory, open, clock } = rig();
  broker.fetched = () => ({ highWatermark: 1n, records: [batchOf(['a'.repeat(900_000)])] });
  broker.answers.Produce = () => ({ responses: [] });
  memory.tryReserve(memory.limitBytes);
  void startFetch({ classic: [0] }, { from: open() });
  await clock.advance(30_000);
  expect(memory.waiting).toBe(1);
  const topicData = [{ name: 'classic', partitionData: [{ index: 0, records: [Buffer.alloc(600_000)] }] }];
  await ask(Produce, 8, { acks: 1, timeoutMs: 1000, topicData });
  expect([clock.now(), broker.openSockets()]).toEqual([30_000, 2]);
});
