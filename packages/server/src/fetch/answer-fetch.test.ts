import { eventually } from '@hedgerow/testkit/services';
import { batchOf, TOPIC } from '../../../reader/src/testing/rig.js';
import { rig } from '../testing/rig.js';

const [OUT_OF_RANGE, CORRUPT, NOT_LEADER, STORAGE] = [1, 2, 6, 56];
const withRecords = () => ({ highWatermark: 9n, records: [batchOf(['from the broker'])] });
const outOfRange = () => ({ errorCode: OUT_OF_RANGE });

it.each([4, 11, 12, 13, 18])('serves version %d without the broker, declining a session', async (version) => {
  const { broker, fetch, memory, telemetry } = await rig();
  const response = await fetch({ [version < 13 ? 'served' : TOPIC]: [0] }, { version, sessionEpoch: 0 });
  expect(response).toMatchObject({
    sessionId: 0,
    outcomes: ['records'],
    partitions: [{ highWatermark: 2n, lastStableOffset: 2n }],
  });
  expect(broker.seen('Fetch')).toEqual([]);
  expect(memory.usedBytes).toBe(telemetry.sum('hedgerow.held.bytes'));
});

it('refuses a session that it never granted', async () => {
  expect((await (await rig()).fetch({}, { sessionId: 5, sessionEpoch: 1 })).errorCode).toBe(70);
});

it('holds an idle fetch for its whole wait, and lists every partition', async () => {
  const { fetch, clock } = await rig();
  expect((await fetch({ served: [2], classic: [0, 0] }, { maxWaitMs: 200 })).outcomes).toEqual([
    'empty',
    'empty',
    'empty',
  ]);
  expect(clock.now()).toBeGreaterThanOrEqual(200);
});

describe('a fetch of served and forwarded partitions', () => {
  const mixed = { served: [2], classic: [0] };

  it('sends the broker only its own, with no wait', async () => {
    const { broker, fetch } = await rig();
    broker.fetched = withRecords;
    expect((await fetch({ served: [0], classic: [0] }, { maxWaitMs: 5000 })).outcomes).toEqual([
      'records',
      'records',
    ]);
    expect(broker.seen('Fetch')).toMatchObject([
      { clientId: 'app', body: { maxWaitMs: 0, topics: [{ topic: 'classic' }] } },
    ]);
  });

  it.each([
    ['the broker’s', ({ broker }) => Object.assign(broker, { fetched: withRecords }), ['empty', 'records']],
    ['the index’s', ({ append }) => append(0, [batchOf(['c'])]), ['records', 'empty']],
  ])('delivers %s new records within 50 ms', async (_, arrive, outcomes) => {
    const parts = await rig();
    const polling = parts.startFetch(mixed, { maxWaitMs: 60_000 });
    await eventually(() => expect(parts.telemetry.sum('hedgerow.fetch.waiting')).toBe(1));
    arrive(parts);
    await parts.pass(50);
    expect((await polling).outcomes).toEqual(outcomes);
  });

  it('asks the index nothing about partitions that do not exist', async () => {
    const { fetch, index } = await rig();
    const findBatches = jest.spyOn(index, 'findBatches');
    await fetch({ served: [0, 0, 0, 0] });
    expect(findBatches.mock.calls[0][0].map(({ partition }) => partition)).toEqual([0, 1]);
  });
});

describe('out of range', () => {
  it.each([1, 3])('is passed on for offset %d, where index and broker agree', async (offset) => {
    const { broker, fetch, setLog } = await rig();
    setLog(0, { logStartOffset: 2n });
    broker.fetched = outOfRange;
    expect((await fetch({ served: [offset] })).outcomes).toEqual([OUT_OF_RANGE]);
  });

  it('is not passed on when only a replica lags', async () => {
    const { broker, fetch, index } = await rig();
    index.confirmLogs = async () => [{ ...index.logs.get(0), highWatermark: 9n }];
    broker.fetched = outOfRange;
    expect((await fetch({ served: [5] })).outcomes).toEqual([STORAGE]);
  });

  it('is not passed on while the index is down, except for a partition known not to be in it', async () => {
    const { broker, fetch, index, clock } = await rig();
    await fetch({ served: [0, 0] });
    index.down = true;
    await clock.advance(200);
    broker.fetched = outOfRange;
    expect((await fetch({ served: [1, 1] })).outcomes).toEqual([STORAGE, OUT_OF_RANGE]);
  });

  it('is not passed on in an outage for a partition that may have been archived since it was last read', async () => {
    const { broker, fetch, index, clock } = await rig({ archived: true });
    await fetch({ served: [0, 0] });
    await clock.advance(60_000);
    index.down = true;
    broker.fetched = outOfRange;
    expect((await fetch({ served: [1, 1] })).outcomes).toEqual([STORAGE, STORAGE]);
  });

  it('is not passed on at the end of an archive that outreaches the broker’s log, until it is trimmed', async () => {
    const { broker, fetch, setLog } = await rig({ archived: true });
    Object.assign(broker, { fetched: outOfRange, listed: () => ({ offset: 0n }) });
    expect((await fetch({ served: [2] })).outcomes).toEqual([STORAGE]);
    expect((await fetch({ served: [3] })).outcomes).toEqual([OUT_OF_RANGE]);
    setLog(0, { logStartOffset: 2n });
    expect((await fetch({ served: [2] })).outcomes).toEqual([OUT_OF_RANGE]);
  });

  it('is not passed on between an archive’s end and the broker’s start', async () => {
    const { broker, fetch } = await rig({ archived: true });
    Object.assign(broker, { fetched: outOfRange, listed: () => ({ offset: 100n }) });
    expect((await fetch({ served: [50] })).outcomes).toEqual([STORAGE]);
    expect((await fetch({ served: [101] })).outcomes).toEqual([OUT_OF_RANGE]);
  });
});

it.each([
  [100n, 'records'],
  [60n, STORAGE],
])(
  'with offsets lost until %d, a fetch between an archive’s end and a broker’s start at 100 gets %s',
  async (lostUntil, outcome) => {
    const { broker, fetch, index } = await rig({ archived: true });
    index.lostUntil = (offset) => (offset === 2n ? lostUntil : null);
    broker.listed = () => ({ offset: 100n });
    broker.fetched = ({ fetchOffset }) => (fetchOffset < 100n ? outOfRange() : withRecords());
    expect((await fetch({ served: [2] })).outcomes).toEqual([outcome]);
  },
);

it('takes a consumer with a rack over a gap at the leader, since no follower can', async () => {
  const { broker, fetch, index } = await rig({ archived: true });
  index.lostUntil = () => 100n;
  broker.listed = () => ({ offset: 100n });
  broker.fetched = ({ fetchOffset }) => {
    if (fetchOffset < 100n) return outOfRange();
    return broker.seen('Fetch').at(-1).body.rackId ? { preferredReadReplica: 2 } : withRecords();
  };
  const { outcomes, partitions } = await fetch({ served: [2] }, { rackId: 'b' });
  expect([outcomes, partitions[0].preferredReadReplica]).toEqual([['records'], -1]);
});

describe('when the store fails', () => {
  it('takes the records from the broker, in the same fetch', async () => {
    const { broker, fetch, objects } = await rig();
    objects.clear();
    broker.fetched = withRecords;
    expect((await fetch({ served: [0] })).outcomes).toEqual(['records']);
  });

  it.each([OUT_OF_RANGE, -1, 0])('answers with a storage error if the broker says %d', async (errorCode) => {
    const { broker, fetch, objects } = await rig();
    objects.clear();
    broker.fetched = () => ({ errorCode });
    expect((await fetch({ served: [0] })).outcomes).toEqual([STORAGE]);
  });

  it('names lasting damage', async () => {
    const { fetch, objects } = await rig();
    objects.get('object-0')[70] ^= 1;
    expect((await fetch({ served: [0] })).outcomes).toEqual([CORRUPT]);
  });

  it('keeps trying for as long as the client will wait', async () => {
    const { broker, startFetch, ticking, objects } = await rig();
    const object = objects.get('object-0');
    objects.clear();
    const polling = startFetch({ served: [0] }, { maxWaitMs: 5000 });
    await eventually(() => expect(broker.seen('Fetch')).toHaveLength(1));
    objects.set('object-0', object);
    expect((await ticking(polling)).outcomes).toEqual(['records']);
  });

  it('keeps the error back while other partitions have records', async () => {
    const { fetch, objects, append } = await rig();
    objects.clear();
    append(1, [batchOf(['x'])]);
    for (let round = 0; round < 2; round++)
      expect((await fetch({ served: [0, 0] })).outcomes).toEqual(['empty', 'records']);
  });
});

it('forwards once the index has stayed behind the broker', async () => {
  const { broker, fetch, clock } = await rig();
  Object.assign(broker, { fetched: withRecords, listed: () => ({ offset: 9n }) });
  expect((await fetch({ served: [2] })).outcomes).toEqual(['empty']);
  await clock.advance(1000);
  expect((await fetch({ served: [2] })).outcomes).toEqual(['records']);
});

describe('a partition whose row in Inkless’s tables is all zeros', () => {
  it('waits here for its first record, once the broker has called it empty', async () => {
    const { broker, fetch, startFetch, ticking, telemetry, setLog, append } = await rig();
    setLog(1);
    expect((await fetch({ served: [0, 0] })).partitions).toMatchObject([
      { highWatermark: 2n },
      { errorCode: 0, highWatermark: 0n, records: [] },
    ]);
    const polling = startFetch({ served: [2, 0] }, { maxWaitMs: 60_000 });
    await eventually(() => expect(telemetry.sum('hedgerow.fetch.waiting')).toBe(1));
    append(1, [batchOf(['first'])]);
    expect((await ticking(polling)).outcomes).toEqual(['empty', 'records']);
    expect(broker.seen('Fetch')).toEqual([]);
  });

  it.each([
    ['has records', { offset: 9n }],
    ['will not say', { errorCode: NOT_LEADER }],
  ])('is forwarded as soon as the broker %s', async (_, listed) => {
    const { broker, fetch, setLog, clock } = await rig();
    setLog(1);
    broker.fetched = withRecords;
    expect((await fetch({ served: [0, 0] })).outcomes).toEqual(['records', 'empty']);
    broker.listed = () => listed;
    await clock.advance(5000);
    expect((await fetch({ served: [0, 0] })).outcomes).toEqual(['records', 'records']);
  });

  it('leaves its offsets to the broker', async () => {
    const { broker, offsetAt, setLog } = await rig();
    setLog(0, { highWatermark: 0n });
    broker.listed = (timestamp) => ({ offset: timestamp === -1n ? 0n : 7n });
    expect(await offsetAt(-2)).toBe(7n);
  });
});

describe('an archived partition', () => {
  it('reports the broker’s watermarks when served, and the archive’s start when forwarded', async () => {
    const { broker, fetch } = await rig({ archived: true });
    broker.listed = (_, isolation) => ({ offset: isolation ? 90n : 100n });
    broker.fetched = () => ({ ...withRecords(), logStartOffset: 2n });
    expect((await fetch({ served: [0] })).partitions).toMatchObject([
      { highWatermark: 100n, lastStableOffset: 90n },
    ]);
    expect((await fetch({ served: [2] })).partitions).toMatchObject([
      { highWatermark: 9n, logStartOffset: 0n },
    ]);
  });

  it('is served at a follower to a consumer with a rack, and leaves the watermarks to be asked of the leader', async () => {
    const { broker, fetch, clock } = await rig({ archived: true });
    broker.fetched = outOfRange;
    const fetchWith = async (listed) => {
      broker.listed = () => listed;
      return fetch({ served: [0] }, { rackId: 'b' });
    };
    await fetchWith({ offset: 50n });
    await clock.advance(1000);
    expect((await fetchWith({ errorCode: NOT_LEADER })).outcomes).toEqual(['records']);
    expect((await fetchWith({ offset: 60n })).partitions).toMatchObject([{ highWatermark: 60n }]);
  });

  it('sends its consumer to the new leader', async () => {
    const { broker, fetch } = await rig({ archived: true });
    broker.listed = broker.fetched = () => ({ errorCode: NOT_LEADER });
    expect((await fetch({ served: [0] })).outcomes).toEqual([NOT_LEADER]);
  });
});
