import { OffsetTime } from '@hedgerow/protocol';
import { batchOf, rig, TOPIC } from './testing/rig.js';

/** Offsets 0 to 6 at times 10, 90, 20 | 30, 50 in one row, then 40, 90 compressed in another. */
function withRecords(log = {}) {
  const parts = rig();
  const at = (times, options) =>
    batchOf(
      times.map((time) => ({ value: 'v', timestamp: BigInt(time) })),
      options,
    );
  parts.append(0, [at([10, 90, 20]), at([30, 50])]);
  parts.append(0, [at([40, 90], { gzip: true })]);
  parts.setLog(0, log);
  const ask = async (timestamp) => {
    const [{ kind, found }] = await parts.reader.listOffsets([
      { topicId: TOPIC, partition: 0, timestamp: BigInt(timestamp) },
    ]);
    return found ? `${kind} ${found.offset}@${found.timestamp}` : kind;
  };
  return { ...parts, ask };
}

it.each([
  [{}, OffsetTime.latest, 'final 7@-1'],
  [{}, OffsetTime.earliest, 'final 0@-1'],
  [{}, OffsetTime.earliestLocal, 'final 0@-1'],
  [{}, OffsetTime.latestTiered, 'final -1@-1'],
  [{}, OffsetTime.greatestTime, 'final 1@90'],
  [{}, 0, 'final 0@10'],
  [{}, 11, 'final 1@90'],
  [{}, 91, 'final -1@-1'],
  [{ logStartOffset: 2n }, 45, 'final 4@50'],
  [{ logStartOffset: 2n }, 60, 'final 6@90'],
  [{ logStartOffset: 2n }, OffsetTime.greatestTime, 'final 6@90'],
  [{ logStartOffset: 2n }, 0, 'partial 2@20'],
  [{ disklessStartOffset: 2n }, OffsetTime.latest, 'final 7@-1'],
  [{ disklessStartOffset: 2n }, OffsetTime.earliest, 'broker'],
  [{ disklessStartOffset: 2n }, 45, 'broker'],
  [{ logStartOffset: 5n, remoteLogStartOffset: 1n }, OffsetTime.earliest, 'final 1@-1'],
  [{ logStartOffset: 5n, remoteLogStartOffset: 1n }, 45, 'broker'],
  [{ archived: true }, OffsetTime.latest, 'broker'],
  [{ archived: true }, OffsetTime.earliest, 'partial 0@-1'],
  [{ archived: true }, 11, 'partial 1@90'],
  [{ archived: true, logStartOffset: 7n }, OffsetTime.earliest, 'partial -1@-1'],
])('with %p, timestamp %p gives %s', async (log, timestamp, expected) => {
  expect(await withRecords(log).ask(timestamp)).toBe(expected);
});

it('is unavailable, and never wrong, when the object is damaged or the index is down', async () => {
  const { ask, objects, index, store } = withRecords();
  objects.get('object-0')[70] ^= 1;
  expect(await ask(0)).toBe('unavailable');
  expect(store.reads).toHaveLength(2);
  index.down = true;
  expect(await ask(OffsetTime.earliest)).toBe('unavailable');
});
