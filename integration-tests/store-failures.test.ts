import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { ErrorCode } from '@hedgerow/protocol';
import {
  describeWith,
  eventually,
  type Hedgerow,
  type Minio,
  startHedgerow,
  startMinio,
} from '@hedgerow/testkit/services';
import { type SlowStore, startSlowStore } from '@hedgerow/testkit/slow-store';
import { objectKeysOf } from './support/dev-data.js';
import { Follower, Ledger } from './support/ledger.js';
import { watchGrowth } from './support/metric-growth.js';
import { WireClient } from './support/wire-client.js';

let dev: Hedgerow;
let wire: WireClient;
let follower: Follower | undefined;

afterEach(() => follower?.stop());

/** `remove` takes an object away, and gives a way to bring it back. */
function itCarriesOnWithoutAnObject(remove: (key: string) => Promise<() => unknown>): void {
  it('holds back only the partition whose object is gone, and skips none of its records', async () => {
    const ledger = await Ledger.create(wire, 3);
    for (const partition of [0, 1, 2, 1, 1]) await ledger.append({ partition });
    const restore = await remove(objectKeysOf(dev, ledger.topic, 1)[1]);
    const reading = await Follower.start(dev.address, ledger);
    follower = reading;

    for (let round = 1; round <= 4; round++) {
      for (const partition of [0, 2]) await ledger.append({ partition });
      const [first, held, last] = ledger.entries;
      await eventually(() => expect(reading.entries).toEqual([first, held.slice(0, 10), last]));
    }

    await eventually(async () => expect(await reading.committed()).toEqual([50, 10, 50]));
    await eventually(async () =>
      expect(await wire.fetch(ledger.topic, 10, { partition: 1 })).toMatchObject({
        errorCode: ErrorCode.KAFKA_STORAGE_ERROR,
        batches: [],
      }),
    );
    await restore();
    await reading.expectAll();
  });
}

describeWith(['minio'], 'kafkajs over a failing S3', () => {
  let minio: Minio;
  let store: SlowStore;

  beforeAll(async () => {
    minio = await startMinio();
    store = await startSlowStore({ upstream: minio });
    dev = await startHedgerow('dev', { ...store.properties, 'reader.store.read.timeout.ms': 500 });
    wire = await WireClient.connect(dev.address);
  }, 180_000);

  afterEach(() => store.clearFaults());

  afterAll(async () => {
    wire?.close();
    await dev?.stop();
    await store?.stop();
    await minio?.kill();
  });

  it.each([
    ['answers 503', { kind: 'status', status: 503 }, 1],
    ['answers 403', { kind: 'status', status: 403 }, 1],
    ['hangs', { kind: 'stall' }, 1],
    ['resets connections until kafkajs has used up its retries', { kind: 'reset' }, 6],
  ] as const)('keeps its place while the store %s, and then resumes', async (_, fault, refusals) => {
    const ledger = await Ledger.create(wire);
    await ledger.append();
    const reading = await Follower.start(dev.address, ledger);
    follower = reading;
    await eventually(async () => expect(await reading.committed()).toEqual([10]));
    const growth = await watchGrowth(dev);

    // Reads alone fail, so that there is something new to miss.
    await store.inject({ ...fault, rate: 1 });
    await ledger.append();
    await ledger.append();
    await eventually(async () => (await growth('hedgerow_refused_partitions_total')) >= refusals);
    if (refusals > 5) await eventually(() => reading.crashes > 0);

    expect(reading.entries).toEqual([ledger.entries[0].slice(0, 10)]);
    expect(await reading.committed()).toEqual([10]);
    await store.clearFaults();
    await reading.expectAll();
    await eventually(async () => expect(await reading.committed()).toEqual([30]));
    await eventually(async () => (await store.counters()).getsInFlight === 0);
  });

  itCarriesOnWithoutAnObject(async (key) => {
    await store.inject({ kind: 'status', status: 404, pathIncludes: key, rate: 1 });
    return () => store.clearFaults();
  });
});

describe('kafkajs over a failing directory store', () => {
  beforeAll(async () => {
    dev = await startHedgerow('dev');
    wire = await WireClient.connect(dev.address);
  }, 180_000);

  afterAll(async () => {
    wire?.close();
    await dev?.stop();
  });

  itCarriesOnWithoutAnObject(async (key) => {
    const [path, aside] = [join(dev.dataDir, 'objects', key), join(dev.dataDir, 'aside')];
    renameSync(path, aside);
    return () => renameSync(aside, path);
  });
});
