import { settle } from '@hedgerow/testkit/fakes';
import { KIB, MIB, NEVER, rig, unhedged } from './testing/rig.js';

const ROW = 10 * KIB;

/** A consumer of the `slot`th partition of objects that each hold eight. */
function follower({ planner, span }, slot = 0, objects = 100) {
  const consumer = planner.openConsumer();
  const track = consumer.openTrack();
  track.append(Array.from({ length: objects }, (_, key) => span('cold', `${key}`, slot * ROW, ROW, 8 * ROW)));
  const step = async (maxBytes = 64 * MIB) => {
    const lease = await consumer.read([track.at(0)], NEVER);
    const wasReady = lease.settled;
    consumer.readAhead([track], maxBytes);
    await settle();
    lease.release();
    track.advance(1);
    return wasReady;
  };
  return { consumer, track, step };
}

function answering(settings) {
  const parts = rig({ ...unhedged, ...settings });
  parts.store.onRead = (attempt) => attempt.send();
  return parts;
}

it('reads nothing ahead of a first fetch', async () => {
  const parts = answering();
  await follower(parts).step();
  expect(parts.store.reads).toHaveLength(1);
});

it('keeps ahead of a sequential consumer, reading each object once and none into the hot cache', async () => {
  const parts = answering();
  const { step } = follower(parts);
  const ready = [];
  for (let index = 0; index < 100; index++) ready.push(await step());
  expect(ready.slice(2)).not.toContain(false);
  expect(parts.store.reads).toHaveLength(100);
  expect([parts.telemetry.sum('hedgerow.cache.entries'), parts.memory.usedBytes]).toEqual([0, 0]);
});

it.each([
  [0, 20],
  [5 * ROW, 24],
])('keeps within a limit of %d bytes', async (maxBytes, reads) => {
  const parts = answering();
  const { step } = follower(parts);
  for (let index = 0; index < 20; index++) await step(maxBytes);
  expect(parts.store.reads).toHaveLength(reads);
});

it('cancels what it was reading ahead when the consumer leaves', async () => {
  const parts = rig({ ...unhedged, cold: { concurrency: 2 } });
  const { consumer, step } = follower(parts);
  for (let index = 0; index < 5; index++) await step();
  const started = parts.store.reads.length;
  consumer.close();
  await settle();
  expect([parts.store.openReads.length, parts.store.reads.length, parts.memory.usedBytes]).toEqual([
    0,
    started,
    0,
  ]);
});

it('queues behind every fetch’s own reads', async () => {
  const parts = answering({ cold: { concurrency: 1 } });
  const { step, consumer, track } = follower(parts);
  for (let index = 0; index < 3; index++) await step(0);
  parts.store.onRead = () => {};
  consumer.readAhead([track], MIB);
  await parts.read(parts.span('cold', 'demanded'));
  parts.store.openReads[0].send();
  await settle();
  expect(parts.store.openReads.map(({ key }) => key)).toEqual(['demanded']);
});

it('is hedged late until a fetch waits for it', async () => {
  const parts = answering({ hedge: { fixed: null, budgetPercent: 5 } });
  const { step, consumer, track } = follower(parts);
  await step(0);
  parts.store.onRead = () => {};
  consumer.readAhead([track], ROW);
  await parts.clock.advance(250);
  expect(parts.store.openReads).toHaveLength(1);
  await consumer.read([track.at(0)], NEVER);
  expect(parts.store.openReads).toHaveLength(2);
});

it('is evicted for a fetch before the hot cache’s fair share is', async () => {
  const parts = answering({ memoryBytes: MIB });
  (await parts.read(parts.span('hot', 'cached', 0, 300 * KIB))).lease.release();
  const { step } = follower(parts);
  for (let index = 0; index < 30; index++) await step();
  await parts.read(parts.span('hot', 'large', 0, 500 * KIB));
  expect(parts.telemetry.sum('hedgerow.evicted.bytes', { shelf: 'ahead' })).toBeGreaterThan(0);
  expect(parts.telemetry.sum('hedgerow.evicted.bytes', { shelf: 'cache' })).toBe(0);
});

it.each([
  [true, 100],
  [false, 800],
])('with sharing %s, eight members of a group make %d GETs for 100 objects', async (shared, reads) => {
  const parts = answering({ cold: { shared } });
  const members = Array.from({ length: 8 }, (_, slot) => follower(parts, slot));
  for (let index = 0; index < 100; index++) for (const { step } of members) await step();
  expect(parts.store.reads).toHaveLength(reads);
  expect(parts.telemetry.sum('hedgerow.store.bytes')).toBe(800 * ROW);
});

it('leaves alone for a second what another consumer is about to reach', async () => {
  const parts = answering({ memoryBytes: MIB });
  const [leader] = [follower(parts, 0), follower(parts, 5)];
  const evicted = () => parts.telemetry.sum('hedgerow.evicted.bytes', { shelf: 'leftover' });
  for (let index = 0; index < 12; index++) await leader.step();
  expect(evicted()).toBe(0);
  await parts.clock.advance(1001);
  leader.consumer.readAhead([leader.track], MIB);
  expect(evicted()).toBeGreaterThan(0);
});

it('keeps within its limit on more tracks than that has spans', async () => {
  const parts = answering();
  const { consumer, step } = follower(parts);
  await step();
  const tracks = Array.from({ length: 50 }, (_, key) => {
    const track = consumer.openTrack();
    track.append([parts.span('cold', `other ${key}`, 0, ROW)]);
    return track;
  });
  for (let round = 0; round < 2; round++) consumer.readAhead(tracks, 5 * ROW);
  expect(parts.store.reads).toHaveLength(1 + 5);
});

describe('a consumer of several partitions of the same objects', () => {
  function tracksOf({ planner, span }, count) {
    const consumer = planner.openConsumer();
    const tracks = Array.from({ length: count }, (_, slot) => {
      const track = consumer.openTrack();
      track.append(Array.from({ length: 100 }, (_, key) => span('cold', `${key}`, slot * ROW, ROW, 8 * ROW)));
      return track;
    });
    return { consumer, tracks };
  }

  it('gets none of an object before the rest, so that no partition runs ahead', async () => {
    const parts = rig(unhedged);
    const { consumer, tracks } = tracksOf(parts, 2);
    const spans = tracks.map((track) => track.at(0));
    const lease = consumer.tryRead(spans);
    parts.store.reads[0].send(ROW);
    expect(spans.map((span) => lease.awaits(span))).toEqual([true, true]);
    parts.store.reads[0].send();
    expect(spans.map((span) => lease.awaits(span))).toEqual([false, false]);
  });

  it('gets what came before a failure', async () => {
    const parts = rig(unhedged);
    const { consumer, tracks } = tracksOf(parts, 2);
    const spans = tracks.map((track) => track.at(0));
    const lease = consumer.tryRead(spans);
    parts.store.reads[0].send(ROW);
    parts.store.reads[0].fail('denied');
    await settle();
    expect([lease.settled, ...spans.map((span) => lease.holding(span).has(span))]).toEqual([
      true,
      true,
      false,
    ]);
  });

  it('reads ahead from its second fetch, and no further when it leaves some out', async () => {
    const parts = answering();
    const { consumer, tracks } = tracksOf(parts, 8);
    consumer.readAhead(tracks, 32 * ROW, MIB);
    expect(parts.store.reads).toHaveLength(0);
    for (const track of tracks) track.advance(1);
    consumer.readAhead(tracks, 32 * ROW, MIB);
    await settle();
    expect(parts.store.reads).toHaveLength(4);
    consumer.readAhead(tracks.slice(0, 1), 32 * ROW, MIB);
    await settle();
    expect(parts.store.reads).toHaveLength(4);
  });
});
