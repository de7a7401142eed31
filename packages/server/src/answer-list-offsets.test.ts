import { DeleteRecords, ListOffsets } from '@hedgerow/protocol';
import { TOPIC } from '../../reader/src/testing/rig.js';
import { rig } from './testing/fetch-rig.js';
import { DESCRIBE } from './testing/scripted-broker.js';

it('answers from the index for whoever may describe the topic, and leaves the rest to the broker', async () => {
  const { broker, offsetAt, clock } = rig();
  broker.topics[0].operations = DESCRIBE;
  expect([await offsetAt(-1), await offsetAt(-2), await offsetAt(1001)]).toEqual([2n, 0n, -1n]);
  broker.listed = () => ({ offset: 77n });
  expect(await offsetAt(-1, { name: 'classic' })).toBe(77n);
  broker.topics[0].operations = 0;
  broker.listed = () => ({ errorCode: 29 });
  await clock.advance(100);
  expect(await offsetAt(-1)).toBe('error 29');
});

it('refuses a special timestamp that the version lacks, and a partition named twice', async () => {
  const { offsetAt, ask } = rig();
  expect([await offsetAt(-3, { version: 6 }), await offsetAt(-9)]).toEqual(['error 35', 'error 35']);
  const partitions = [-1n, -2n].map((timestamp) => ({ partitionIndex: 0, timestamp }));
  const { topics } = await ask(ListOffsets, 5, { topics: [{ name: 'served', partitions }] });
  expect(topics[0].partitions.map(({ errorCode }) => errorCode)).toEqual([42, 42]);
});

describe('with an archive', () => {
  it('takes the latest from the broker, and the earliest and by-time from whichever reaches further back', async () => {
    const { broker, offsetAt, setLog } = rig({ archived: true });
    const offsets = new Map([
      [-1n, 100n],
      [-2n, 2n],
    ]);
    broker.listed = (timestamp) => ({ offset: offsets.get(timestamp) ?? 50n, timestamp: 2000n });
    expect([
      await offsetAt(-1),
      await offsetAt(-2),
      await offsetAt(1000),
      await offsetAt(1001),
      await offsetAt(-3),
    ]).toEqual([100n, 0n, 0n, 50n, 50n]);
    setLog(0, { logStartOffset: 1n });
    broker.listed = () => ({ offset: 0n });
    expect(await offsetAt(-2)).toBe(0n);
  });

  it.each([
    ['by time', 5000, {}, 100n],
    ['by a time that the broker’s first record does not reach', 5000, {}, 101n],
    ['by a time that nothing on the broker reaches', 5000, {}, -1n],
    ['for the earliest of an empty archive', -2, { logStartOffset: 2n }, 100n],
  ])('does not look %s past records that an archiver may have in hand', async (_, timestamp, log, answer) => {
    const { broker, offsetAt, setLog } = rig({ archived: true });
    setLog(0, log);
    broker.listed = (asked) => ({ offset: asked === -2n ? 100n : answer });
    expect(await offsetAt(timestamp)).toBe('error 56');
    setLog(0, { acceptedUntil: 100n });
    expect(await offsetAt(timestamp)).toBe(answer);
  });

  it('does not say "no match" when the broker won’t tell where its log starts', async () => {
    const { broker, offsetAt } = rig({ archived: true });
    broker.listed = (asked) => (asked === -2n ? { errorCode: 6 } : { offset: -1n });
    expect(await offsetAt(5000)).toBe('error 56');
  });

  it('asks clients to retry during an outage, rather than let them skip it', async () => {
    const { broker, offsetAt, index } = rig({ archived: true });
    broker.listed = () => ({ offset: 50n });
    index.down = true;
    expect([
      await offsetAt(-2),
      await offsetAt(5),
      await offsetAt(-1),
      await offsetAt(-2, { name: 'classic' }),
    ]).toEqual(['error 56', 'error 56', 50n, 50n]);
  });

  it('trims to the offset that DeleteRecords asked for, and only where the broker agreed', async () => {
    const { broker, ask, trims } = rig({ archived: true });
    const results = [0, 0, 29].map((errorCode, partitionIndex) => ({
      partitionIndex,
      errorCode,
      lowWatermark: 500n,
    }));
    broker.answers.DeleteRecords = () => ({ topics: [{ name: 'served', partitions: results }] });
    const partitions = [1n, -1n, 1n].map((offset, partitionIndex) => ({ partitionIndex, offset }));
    const { topics } = await ask(DeleteRecords, 2, {
      topics: [{ name: 'served', partitions }],
      timeoutMs: 1,
    });
    expect(topics[0].partitions.map(({ lowWatermark }) => lowWatermark)).toEqual([1n, 500n, 500n]);
    expect(trims).toEqual([
      [{ topicId: TOPIC, partition: 0 }, 1n],
      [{ topicId: TOPIC, partition: 1 }, 500n],
    ]);
  });
});

it('leaves a lookup to a broker that is ahead of the index, unless the record has been found', async () => {
  const { broker, offsetAt } = rig();
  broker.listed = () => ({ offset: 1000n });
  expect([await offsetAt(1000), await offsetAt(-1), await offsetAt(5000)]).toEqual([0n, 1000n, 1000n]);
});
