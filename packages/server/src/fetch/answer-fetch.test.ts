import { leaderEpoch } from '@hedgerow/protocol';
import { batchOf, TOPIC } from '../../../reader/src/testing/rig.js';
import { rig } from '../testing/fetch-rig.js';
import { CLASSIC } from '../testing/scripted-broker.js';

const [OUT_OF_RANGE, CORRUPT, NOT_LEADER, STORAGE] = [1, 2, 6, 56];
const withRecords = () => ({ highWatermark: 9n, records: [batchOf(['from the broker'])] });
const outOfRange = () => ({ errorCode: OUT_OF_RANGE });

it.each([4, 11, 12, 13, 18])('serves version %d without the broker', async (version) => {
  const { broker, fetch, memory, telemetry } = rig();
  const response = await fetch({ [version < 13 ? 'served' : TOPIC]: [0] }, { version });
  expect(response).toMatchObject({
    outcomes: ['records'],
    partitions: [{ highWatermark: 2n, lastStableOffset: 2n }],
  });
  expect(broker.seen('Fetch')).toEqual([]);
  expect(memory.usedBytes).toBe(telemetry.sum('hedgerow.held.bytes') + 1024);
});

it.each([
  ['born diskless', {}, 0],
  ['switched from classic', { disklessStartOffset: 2n }, -1],
])('gives the batches of a topic that was %s a leader epoch that clients accept', async (_, log, epoch) => {
  const { fetch, setLog, append, offsetAt } = rig();
  setLog(0, log);
  append(0, [batchOf(['c'], { leaderEpoch: 0 })]);
  expect(leaderEpoch((await fetch({ served: [2] })).partitions[0].records[0], 0)).toBe(epoch);
  expect(await offsetAt(-1)).toBe(3n);
});

it('answers no sooner than 30 ms when it has nothing, however little the client waits', async () => {
  expect(await rig().fetch({ served: [2], classic: [0] }, { maxWaitMs: 0 })).toMatchObject({ tookMs: 30 });
});

it('serves a read that outlasts the wait in a later fetch, also on a new connection', async () => {
  const { fetch, append, store, clock, open } = rig();
  append(0, [batchOf(['cold'])], { committedAtMs: 0 });
  store.onRead = (read) => clock.after(300, () => read.send());
  const outcomes = [];
  for (const from of [open(), open()]) {
    const {
      tookMs,
      outcomes: [outcome],
    } = await fetch({ served: [2] }, { maxWaitMs: 200, from });
    outcomes.push([outcome, tookMs]);
    from.destroy();
    await clock.advance(50);
  }
  expect([outcomes, store.reads.length]).toEqual([
    [
      ['empty', 200],
      ['records', 50],
    ],
    1,
  ]);
});

it('tells a consumer of a re-created topic once that it is out of range', async () => {
  const { fetch, broker } = rig({ archived: true });
  expect((await fetch({ served: [0] })).outcomes).toEqual(['records']);
  const topicId = '22222222-2222-3333-4444-555555555555';
  broker.topics[0].topicId = topicId;
  broker.fetched = (_, topic) => (topic === TOPIC ? { errorCode: 100 } : withRecords());
  expect((await fetch({ served: [2] })).outcomes).toEqual([OUT_OF_RANGE]);
  expect((await fetch({ served: [0] })).outcomes).toEqual(['records']);
});

it('forwards by name where the broker’s topics have no ids', async () => {
  const { fetch, broker } = rig();
  broker.topics[1].topicId = '00000000-0000-0000-0000-000000000000';
  broker.fetched = ({ fetchOffset }) => (fetchOffset === 0n ? withRecords() : outOfRange());
  expect((await fetch({ classic: [0] })).outcomes).toEqual(['records']);
  expect((await fetch({ classic: [50] })).outcomes).toEqual([OUT_OF_RANGE]);
  expect(broker.seen('Fetch')[0]).toMatchObject({ apiVersion: 11, body: { topics: [{ topic: 'classic' }] } });
});

it('holds an idle fetch for its whole wait, and lists every partition', async () => {
  const { fetch, clock } = rig();
  expect((await fetch({ served: [2], classic: [0, 0] }, { maxWaitMs: 200 })).outcomes).toEqual([
    'empty',
    'empty',
    'empty',
  ]);
  expect(clock.now()).toBeGreaterThanOrEqual(200);
});

describe('a fetch of served and forwarded partitions', () => {
  const mixed = { served: [2], classic: [0] };

  it('sends the broker only its own', async () => {
    const { broker, fetch } = rig();
    broker.fetched = withRecords;
    expect((await fetch({ served: [0], classic: [0] }, { maxWaitMs: 5000 })).outcomes).toEqual([
      'records',
      'records',
    ]);
    expect(broker.seen('Fetch')).toMatchObject([
      { clientId: 'app', body: { topics: [{ topicId: CLASSIC }] } },
    ]);
  });

  it.each([
    ['the broker’s', ({ broker }) => Object.assign(broker, { fetched: withRecords }), ['empty', 'records']],
    ['the index’s', ({ append }) => append(0, [batchOf(['c'])]), ['records', 'empty']],
  ])('delivers %s new records within 50 ms', async (_, arrive, outcomes) => {
    const parts = rig();
    const polling = parts.startFetch(mixed, { maxWaitMs: 60_000 });
    await parts.clock.advance(700);
    arrive(parts);
    const { tookMs, ...response } = await parts.ticking(polling);
    expect([response.outcomes, tookMs <= 750]).toEqual([outcomes, true]);
  });

  it('asks the broker once in an idle wait', async () => {
    const { fetch, broker } = rig();
    await fetch(mixed, { maxWaitMs: 500 });
    broker.requests.length = 0;
    expect(await fetch(mixed, { maxWaitMs: 500 })).toMatchObject({ tookMs: 500 });
    expect(broker.requests.map(({ api }) => api)).toEqual(['Fetch']);
  });

  it('waits for its minimum, and then gives the little that there is', async () => {
    const response = await rig().fetch({ served: [0], classic: [0] }, { maxWaitMs: 500, minBytes: 1e6 });
    expect(response).toMatchObject({ outcomes: ['records', 'empty'], tookMs: 500 });
  });
});

describe('out of range', () => {
  it.each([1, 3])('is passed on for offset %d, where index and broker agree', async (offset) => {
    const { broker, fetch, setLog } = rig();
    setLog(0, { logStartOffset: 2n });
    broker.fetched = outOfRange;
    expect((await fetch({ served: [offset] })).outcomes).toEqual([OUT_OF_RANGE]);
  });

  it('is not passed on when only a replica lags', async () => {
    const { broker, fetch, index } = rig();
    index.confirmLogs = async () => [{ ...index.logs.get(0), highWatermark: 9n }];
    broker.fetched = outOfRange;
    expect((await fetch({ served: [5] })).outcomes).toEqual([STORAGE]);
  });

  it('is not passed on while the index is down, except for a partition known not to be in it', async () => {
    const { broker, fetch, index, clock } = rig();
    await fetch({ served: [0, 0] });
    index.down = true;
    await clock.advance(200);
    broker.fetched = outOfRange;
    expect((await fetch({ served: [1, 1] })).outcomes).toEqual([STORAGE, OUT_OF_RANGE]);
  });

  it('is not passed on in an outage for a partition that may have been archived since it was last read', async () => {
    const { broker, fetch, index, clock } = rig({ archived: true });
    await fetch({ served: [0, 0] });
    await clock.advance(60_000);
    index.down = true;
    broker.fetched = outOfRange;
    expect((await fetch({ served: [1, 1] })).outcomes).toEqual([STORAGE, STORAGE]);
  });

  it('is passed on past the end of a broker’s log that was cut back, though the archive goes further', async () => {
    const { broker, fetch } = rig({ archived: true });
    Object.assign(broker, { fetched: outOfRange, listed: () => ({ offset: 0n }) });
    for (const offset of [1, 2]) expect((await fetch({ served: [offset] })).outcomes).toEqual([OUT_OF_RANGE]);
  });

  it('is not passed on for a selected topic that the index knows nothing of', async () => {
    const { broker, fetch, offsetAt, telemetry } = rig({ archived: true, selected: ['classic'] });
    Object.assign(broker, { fetched: outOfRange, listed: () => ({ offset: 100n }) });
    expect((await fetch({ classic: [50] })).outcomes).toEqual([STORAGE]);
    expect(await offsetAt(-2, { name: 'classic' })).toBe('error 56');
    expect(telemetry.sum('hedgerow.consumer.waits', { reason: 'unknown_topic' })).toBe(2);
  });

  it('is not passed on between an archive’s end and the broker’s start', async () => {
    const { broker, fetch } = rig({ archived: true });
    Object.assign(broker, { fetched: outOfRange, listed: () => ({ offset: 100n }) });
    expect((await fetch({ served: [50] })).outcomes).toEqual([STORAGE]);
    expect((await fetch({ served: [101] })).outcomes).toEqual([OUT_OF_RANGE]);
  });
});

it.each([
  [100n, 'records'],
  [60n, STORAGE],
])(
  'with the loss accepted until %d, a fetch between an archive’s end and a broker’s start at 100 gets %s',
  async (acceptedUntil, outcome) => {
    const { broker, fetch, setLog } = rig({ archived: true });
    setLog(0, { acceptedUntil });
    broker.listed = () => ({ offset: 100n });
    broker.fetched = ({ fetchOffset }) => (fetchOffset < 100n ? outOfRange() : withRecords());
    expect((await fetch({ served: [2] })).outcomes).toEqual([outcome]);
  },
);

it('takes a consumer with a rack over a gap at the leader, since no follower can', async () => {
  const { broker, fetch, setLog } = rig({ archived: true });
  setLog(0, { acceptedUntil: 100n });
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
    const { broker, fetch, objects } = rig();
    objects.clear();
    broker.fetched = withRecords;
    expect((await fetch({ served: [0] })).outcomes).toEqual(['records']);
  });

  it.each([OUT_OF_RANGE, -1, 0])('answers with a storage error if the broker says %d', async (errorCode) => {
    const { broker, fetch, objects } = rig();
    objects.clear();
    broker.fetched = () => ({ errorCode });
    expect((await fetch({ served: [0] })).outcomes).toEqual([STORAGE]);
  });

  it('names lasting damage', async () => {
    const { fetch, objects } = rig();
    objects.get('object-0')[70] ^= 1;
    expect((await fetch({ served: [0] })).outcomes).toEqual([CORRUPT]);
  });

  it('keeps trying for as long as the client will wait', async () => {
    const { broker, startFetch, ticking, objects, clock } = rig();
    const object = objects.get('object-0');
    objects.clear();
    const polling = startFetch({ served: [0] }, { maxWaitMs: 5000 });
    await clock.advance(10);
    expect(broker.seen('Fetch')).toHaveLength(1);
    objects.set('object-0', object);
    expect((await ticking(polling)).outcomes).toEqual(['records']);
  });

  it('keeps the error back while other partitions have records', async () => {
    const { fetch, objects, append } = rig();
    objects.clear();
    append(1, [batchOf(['x'])]);
    for (let round = 0; round < 2; round++)
      expect((await fetch({ served: [0, 0] })).outcomes).toEqual(['empty', 'records']);
  });
});

it('forwards once the index has stayed behind the broker', async () => {
  const { broker, fetch, clock } = rig();
  Object.assign(broker, { fetched: withRecords, listed: () => ({ offset: 9n }) });
  expect((await fetch({ served: [2] })).outcomes).toEqual(['empty']);
  await clock.advance(1000);
  expect((await fetch({ served: [2] })).outcomes).toEqual(['records']);
});

describe('a partition whose row in Inkless’s tables is all zeros', () => {
  it('waits here for its first record, once the broker has called it empty', async () => {
    const { broker, fetch, startFetch, ticking, clock, setLog, append } = rig();
    setLog(1);
    expect((await fetch({ served: [0, 0] })).partitions).toMatchObject([
      { highWatermark: 2n },
      { errorCode: 0, highWatermark: 0n, records: [] },
    ]);
    const polling = startFetch({ served: [2, 0] }, { maxWaitMs: 60_000 });
    await clock.advance(10);
    append(1, [batchOf(['first'])]);
    expect((await ticking(polling)).outcomes).toEqual(['empty', 'records']);
    expect(broker.seen('Fetch')).toEqual([]);
  });

  it.each([
    ['has records', { offset: 9n }],
    ['will not say', { errorCode: NOT_LEADER }],
  ])('is forwarded as soon as the broker %s', async (_, listed) => {
    const { broker, fetch, setLog, clock } = rig();
    setLog(1);
    broker.fetched = withRecords;
    expect((await fetch({ served: [0, 0] })).outcomes).toEqual(['records', 'empty']);
    broker.listed = () => listed;
    await clock.advance(5000);
    expect((await fetch({ served: [2, 0] })).outcomes).toEqual(['empty', 'records']);
  });

  it('leaves its offsets to the broker', async () => {
    const { broker, offsetAt, setLog } = rig();
    setLog(0, { highWatermark: 0n });
    broker.listed = (timestamp) => ({ offset: timestamp === -1n ? 0n : 7n });
    expect(await offsetAt(-2)).toBe(7n);
  });
});

describe('an archived partition', () => {
  it('reports the broker’s watermarks when served, and the archive’s start when forwarded', async () => {
    const { broker, fetch } = rig({ archived: true });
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
    const { broker, fetch, clock } = rig({ archived: true });
    broker.fetched = outOfRange;
    const fetchWith = async (listed) => {
      broker.listed = () => listed;
      return fetch({ served: [0] }, { rackId: 'b' });
    };
    await fetchWith({ offset: 50n });
    await clock.advance(1000);
    expect((await fetchWith({ errorCode: NOT_LEADER })).outcomes).toEqual(['records']);
    await clock.advance(101);
    await fetchWith({ offset: 60n });
    expect((await fetchWith({ offset: 60n })).partitions).toMatchObject([{ highWatermark: 60n }]);
  });

  it('sends its consumer to the new leader', async () => {
    const { broker, fetch } = rig({ archived: true });
    broker.listed = broker.fetched = () => ({ errorCode: NOT_LEADER });
    expect((await fetch({ served: [0] })).outcomes).toEqual([NOT_LEADER]);
  });
});
