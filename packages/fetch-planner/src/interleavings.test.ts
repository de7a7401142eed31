import { patternBytes, settle } from '@hedgerow/testkit/fakes';
import fc from 'fast-check';
import { bytesOf, fixed, rig } from './testing/rig.js';

const pick = fc.nat(1000);
const action = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      kind: fc.constant('read'),
      who: fc.nat(2),
      spans: fc.uniqueArray(fc.nat(23), { minLength: 1, maxLength: 4 }),
    }),
  },
  { weight: 4, arbitrary: fc.record({ kind: fc.constant('wait'), ms: fc.nat(200) }) },
  {
    weight: 5,
    arbitrary: fc.record({ kind: fc.constant('send'), pick, bytes: fc.integer({ min: 1, max: 90_000 }) }),
  },
  fc.record({ kind: fc.constant('fail'), pick, how: fc.constantFrom('transient', 'throttled', 'missing') }),
  fc.record({ kind: fc.constantFrom('leave', 'discard'), pick }),
  fc.record({ kind: fc.constantFrom('follow', 'seek'), who: fc.nat(2) }),
);
const anySettings = fc.record({
  hedging: fc.constantFrom({}, fixed(50, 0), fixed(0, 80), fixed(30, 90)),
  retryBudgetPercent: fc.constantFrom(0, 100),
  concurrency: fc.integer({ min: 1, max: 4 }),
  requestsPerSecond: fc.constantFrom(0, 5),
  shared: fc.boolean(),
  memoryBytes: fc.constantFrom(200_000, 1e8),
});

it('hedges each read at most once, serves the right bytes and leaves nothing behind', async () => {
  let hedgesSeen = 0;
  const property = fc.asyncProperty(
    anySettings,
    fc.array(action, { minLength: 20, maxLength: 60 }),
    async (given, actions) => {
      const { hedging, concurrency, requestsPerSecond, shared, ...rest } = given;
      const parts = rig({
        ...hedging,
        ...rest,
        hot: { concurrency, blockBytes: 30_000 },
        cold: { concurrency, requestsPerSecond, shared },
      });
      const { clock, store, memory, planner, telemetry } = parts;
      const spans = Array.from({ length: 24 }, (_, index) =>
        parts.span(
          index < 12 ? 'hot' : 'cold',
          `object-${Math.floor(index / 3)}`,
          (index % 3) * 21_000,
          21_000,
          63_000,
        ),
      );
      const consumers = Array.from({ length: 3 }, () => planner.openConsumer());
      const tracks = consumers.map((consumer) => consumer.openTrack());
      const callers = [];
      const one = (list, index) => list[index % list.length];
      const leave = (caller) => {
        caller?.controller.abort();
        caller?.lease?.release();
      };
      const run = {
        read({ who, spans: indexes }) {
          const caller = {
            controller: new AbortController(),
            spans: indexes.map((index) => spans[index]),
            lease: null,
          };
          callers.push(caller);
          consumers[who].read(caller.spans, caller.controller.signal).then(
            (lease) => Object.assign(caller, { lease }),
            () => {},
          );
        },
        wait: ({ ms }) => clock.advance(ms),
        send: ({ pick, bytes }) => one(store.openReads, pick)?.send(bytes),
        fail: ({ pick, how }) => one(store.openReads, pick)?.fail(how),
        leave: ({ pick }) => leave(one(callers, pick)),
        discard: ({ pick }) => one(callers, pick)?.lease?.discard(one(callers, pick).spans[0]),
        follow({ who }) {
          if (tracks[who].length === 0) tracks[who].append(spans.filter((_, index) => index % 3 === who));
          tracks[who].advance(1);
          consumers[who].readAhead([tracks[who]], 150_000);
        },
        seek: ({ who }) => tracks[who].clear(),
      };

      for (const step of actions) {
        await run[step.kind](step);
        await settle();
        const [running, hedging] = ['running', 'hedging'].map((state) =>
          telemetry.sum('hedgerow.lane.reads', { state }),
        );
        expect(hedging).toBeLessThanOrEqual(running);
        expect(store.openReads.length).toBeLessThanOrEqual(running + hedging);
        expect(memory.usedBytes).toBeLessThanOrEqual(memory.limitBytes);
      }

      store.onRead = (attempt) => attempt.send();
      for (const attempt of store.openReads) attempt.send();
      await clock.advance(20_000);
      for (const caller of callers) {
        expect(caller.lease?.settled ?? true).toBe(true);
        for (const span of caller.lease ? caller.spans : []) {
          const range = { start: span.byteOffset, end: span.byteOffset + span.byteSize };
          expect(bytesOf(caller.lease, span)?.equals(patternBytes(span.objectKey, range)) ?? true).toBe(true);
        }
        leave(caller);
        await clock.advance(2000);
      }
      for (const consumer of consumers) consumer.close();
      await clock.advance(61_000);

      // A read counts its hedge once, as it ends, so a second hedge would show as a GET too many.
      const hedgesSent = telemetry.sum('hedgerow.store.requests', { role: 'hedge' });
      const readsHedged = ['won', 'lost', 'failed'].reduce(
        (sum, outcome) => sum + parts.hedges({ outcome }),
        0,
      );
      expect(hedgesSent).toBe(readsHedged);
      expect(store.reads).toHaveLength(telemetry.sum('hedgerow.store.requests'));
      hedgesSeen += hedgesSent;
      expect({
        timers: clock.pendingTimers,
        sockets: store.openReads.length,
        slots: telemetry.sum('hedgerow.lane.reads'),
        entries: telemetry.sum('hedgerow.cache.entries'),
        heldBytes: telemetry.sum('hedgerow.held.bytes'),
        reserved: memory.usedBytes + memory.waiting,
      }).toEqual({ timers: 0, sockets: 0, slots: 0, entries: 0, heldBytes: 0, reserved: 0 });
    },
  );
  await fc.assert(property, { seed: 20270102, numRuns: 200 });
  expect(hedgesSeen).toBeGreaterThan(100);
});
