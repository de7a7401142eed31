import { encodeBatch } from '@hedgerow/protocol';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';

let bench: ModelBench;

beforeEach(async () => {
  bench = await openModelBench();
  for (let n = 0; n < 4; n++) await bench.archiveOne();
});
afterEach(() => bench.close());

async function settled() {
  for (let round = 0; round < 5; round++) {
    await bench.clock.advance(6000);
    await bench.catchUp();
  }
  const archives = await bench.index.archives.list();
  return Object.fromEntries(archives.map((each) => [each.topicName, [each.logStartOffset, each.nextOffset]]));
}

it.each([true, false])(
  'finds where the broker’s log parts from the archive (new epoch: %s)',
  async (newEpoch) => {
    bench.broker.lose(0, 3, newEpoch);
    for (let n = 0; n < 5; n++) bench.broker.produce(0, 10, 1n);
    expect(await settled()).toEqual({ orders: [0n, 60n], 'orders.set-aside-0-1': [10n, 40n] });
  },
);

it('sees a divergence by a batch that reaches into the archive, when the broker has deleted all before it', async () => {
  bench.broker.lose(0, 1, true);
  bench.broker.produce(0, 15, 1n);
  bench.broker.logs[0].start = 40n;
  expect(await settled()).toEqual({ orders: [0n, 45n], 'orders.set-aside-0-1': [30n, 40n] });
});

it.each([
  ['thinned', () => encodeBatch([{ value: 'last', offsetDelta: 9 }], { baseOffset: 30n, leaderEpoch: 0 })],
  ['removed', () => Buffer.alloc(0)],
])('takes a last batch that compaction has %s for the same log', async (_, compact) => {
  bench.broker.logs[0].batches[3].bytes = compact();
  bench.broker.lose(0, 0, true);
  bench.broker.produce(0, 10, 1n);
  expect(await settled()).toEqual({ orders: [0n, 50n] });
});
