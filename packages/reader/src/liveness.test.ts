import fc from 'fast-check';
import { batchOf, MIB, rig, TOPIC } from './testing/rig.js';

const ROUNDS = 64;
/** A partition starves if it goes this many of its own fetches, and this long, with neither records nor an error. */
const PATIENCE = { fetches: 20, ms: 20_000 };

const partitions = fc.array(
  fc.record({
    cold: fc.boolean(),
    readMs: fc.constantFrom(0, 3, 60, 900, 2500),
    fault: fc.constantFrom(null, null, null, 'denied', 'missing', 'damaged'),
    /** Clients leave out the partitions that they still have buffered. */
    namedEvery: fc.constantFrom(1, 1, 2, 3),
  }),
  { minLength: 2, maxLength: 4 },
);

const consumer = fc.record({
  pausesMs: fc.array(fc.constantFrom(0, 40, 700, 6000, 70_000), { minLength: 1, maxLength: 3 }),
  maxBytes: fc.constantFrom(1, 2500, MIB),
  evictsEvery: fc.constantFrom(1, 2, Number.POSITIVE_INFINITY),
});

function stock(plans) {
  const parts = rig();
  const planOf = new Map();
  for (const [partition, plan] of plans.entries()) {
    for (let row = 0; row < 3; row++) {
      const age = plan.cold ? { committedAtMs: 0 } : {};
      const { objectKey } = parts.append(partition, [batchOf(['a'.repeat(1000)])], age);
      planOf.set(objectKey, plan);
      if (plan.fault === 'damaged') parts.objects.get(objectKey)[200] ^= 1;
    }
  }
  parts.store.onRead = (read) => {
    const { readMs, fault } = planOf.get(read.key);
    parts.clock.after(readMs, () => (fault && fault !== 'damaged' ? read.fail(fault) : read.send()));
  };
  return parts;
}

async function answered(clock, work) {
  let settled = false;
  const result = work.finally(() => {
    settled = true;
  });
  for (let stepMs = 0; !settled; stepMs = 1.5 * stepMs + 1) await clock.advance(stepMs);
  return result;
}

it('starves no partition, however slow the consumer and whatever the others do', async () => {
  const property = fc.asyncProperty(partitions, consumer, async (plans, habits) => {
    const { clock, session, memory } = stock(plans);
    const { pausesMs, maxBytes, evictsEvery } = habits;
    const { limitBytes } = memory;
    const places = plans.map((plan, partition) => ({ ...plan, partition, offset: 0n, fetches: 0, since: 0 }));

    for (let round = 0; round < ROUNDS; round++) {
      const named = places.filter(({ partition, namedEvery }) => (round + partition) % namedEvery === 0);
      const asked = named.map(({ partition, offset }) => ({
        topicId: TOPIC,
        partition,
        offset,
        maxBytes: 1,
      }));
      const request = { partitions: asked, maxBytes, minBytes: 0, maxWaitMs: 0 };
      const result = await answered(clock, session.fetch(request));
      result.release();

      for (const [index, place] of named.entries()) {
        const forwarded = !result.partitions[index].served;
        const hasRecords = result.partitions[index].records?.length > 0;
        expect(place.fault ? hasRecords : forwarded).toBe(false);
        if (hasRecords) place.offset = (place.offset + 1n) % 3n;
        if (hasRecords || forwarded) Object.assign(place, { fetches: 0, since: clock.now() });
        else place.fetches++;
        if (place.fetches >= PATIENCE.fetches && clock.now() - place.since >= PATIENCE.ms) {
          throw new Error(`Partition ${place.partition} starves in round ${round}`);
        }
      }
      await clock.advance(pausesMs[round % pausesMs.length]);
      if (round % evictsEvery === 0) for (const bytes of [0, limitBytes]) memory.resize(bytes);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
}, 120_000);
