import { ErrorCode } from '@hedgerow/protocol';
import {
  describeWith,
  eventually,
  type Hedgerow,
  type ObjectStoreService,
  startAzurite,
  startFakeGcs,
  startHedgerow,
  startMinio,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { ageTopic } from './support/dev-data.js';
import { entryOf, Ledger } from './support/ledger.js';
import { watchGrowth } from './support/metric-growth.js';
import { WireClient } from './support/wire-client.js';

const CONSUMERS = 50;

// A stall lasts until its client leaves, and no deadline falls within a test, so only a hedge can answer.
const SETTINGS = {
  'inkless.fetch.hedge.ttfb.threshold.ms': 300,
  'inkless.fetch.hedge.total.time.threshold.ms': 600,
  'reader.store.attempt.timeout.ms': 600_000,
  'reader.store.read.timeout.ms': 600_000,
};

const STORES = [
  { name: 'S3', need: 'minio', start: startMinio },
  { name: 'GCS', need: 'fake-gcs', start: startFakeGcs },
  { name: 'Azure', need: 'azurite', start: startAzurite },
] as const;

for (const { name, need, start } of STORES) {
  describeWith([need], `hedged reads from ${name}`, () => {
    let upstream: ObjectStoreService;
    let store: SlowStore;
    let dev: Hedgerow;
    let wire: WireClient;
    let crowd: WireClient[] = [];

    beforeAll(async () => {
      upstream = await start();
      store = await startSlowStore({ upstream });
      dev = await startHedgerow('dev', { ...store.properties, ...SETTINGS });
      wire = await WireClient.connect(dev.address);
      crowd = await Promise.all(Array.from({ length: CONSUMERS }, () => WireClient.connect(dev.address)));
      // An SDK's first request is slow to leave, and its hedge could reach the store before it.
      for (const path of ['hot', 'cold'] as const) await expectWhole(wire, await freshLedger(path));
    }, 180_000);

    afterAll(async () => {
      for (const consumer of [wire, ...crowd]) consumer?.close();
      await dev?.stop();
      await store?.stop();
      await upstream?.kill();
    });

    /** One object that has never been read. */
    async function freshLedger(path: 'hot' | 'cold'): Promise<Ledger> {
      const ledger = await Ledger.create(wire);
      await ledger.append({ count: 64, valueBytes: 1024 });
      if (path === 'cold') ageTopic(dev, ledger.topic);
      await store.clearFaults();
      await store.resetCounters();
      return ledger;
    }

    async function expectWhole(consumer: WireClient, ledger: Ledger): Promise<void> {
      const { errorCode, records } = await consumer.fetch(ledger.topic, 0, { maxWaitMs: 20_000 });
      expect({ errorCode, entries: records.map(entryOf) }).toEqual({
        errorCode: 0,
        entries: ledger.entries[0],
      });
    }

    async function outcomes(): Promise<string[]> {
      return (await store.reads()).map(({ outcome }) => outcome);
    }

    it.each(['hot', 'cold'] as const)(
      'answers 50 consumers of one stalled %s range with one hedge, and hangs up on the loser',
      async (path) => {
        const ledger = await freshLedger(path);
        const growth = await watchGrowth(dev);
        await store.inject({ kind: 'stall' });

        // The hedge is held up until all have joined: a cold range is not kept for one who comes late.
        await upstream.freeze();
        await Promise.all([
          ...crowd.map((consumer) => expectWhole(consumer, ledger)),
          eventually(async () => (await growth('hedgerow_ranges_total', { path })) >= CONSUMERS).finally(() =>
            upstream.thaw(),
          ),
        ]);

        await eventually(async () => expect(await outcomes()).toEqual(['aborted', 'complete']));
        expect(await growth('hedgerow_hedges_total', { path, trigger: 'first_byte', outcome: 'won' })).toBe(
          1,
        );
        expect(await growth('hedgerow_store_requests_total', { path, role: 'primary' })).toBe(1);
        expect(await growth('hedgerow_store_requests_total', { path, role: 'hedge' })).toBe(1);
        expect(await growth('hedgerow_ranges_total', { path })).toBe(CONSUMERS);
        const lanes = (await dev.metrics()).samples.filter(({ name }) => name === 'hedgerow_lane_reads');
        expect(new Set(lanes.map(({ value }) => value))).toEqual(new Set([0]));
      },
    );

    it('hedges a body that stops halfway, and hangs up on the loser', async () => {
      const ledger = await freshLedger('hot');
      const growth = await watchGrowth(dev);
      await store.inject({ kind: 'stall-body' });

      await expectWhole(wire, ledger);

      await eventually(async () => expect(await outcomes()).toEqual(['aborted', 'complete']));
      expect(await growth('hedgerow_hedges_total', { outcome: 'won' })).toBe(1);
    });

    it('reads again after a byte flips in transit, and serves only the good copy', async () => {
      const ledger = await freshLedger('hot');
      await store.inject({ kind: 'flip-byte' });

      await expectWhole(wire, ledger);

      expect((await store.counters()).faults).toBe(1);
      expect((await store.counters()).gets).toBeGreaterThanOrEqual(2);
    });

    it('serves nothing while every copy is damaged, and caches none of them', async () => {
      const ledger = await freshLedger('hot');
      await store.inject({ kind: 'flip-byte', rate: 1 });

      expect(await wire.fetch(ledger.topic, 0)).toMatchObject({
        errorCode: ErrorCode.CORRUPT_MESSAGE,
        batches: [],
      });
      expect((await dev.metrics()).sum('hedgerow_rows_damaged_total')).toBeGreaterThanOrEqual(2);

      await store.clearFaults();
      await eventually(() => expectWhole(wire, ledger));
    });
  });
}
