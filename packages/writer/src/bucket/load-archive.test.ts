import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { openWorkbench, type Workbench } from '../testing/workbench.js';
import { verifyArchive } from '../upkeep/verify.js';
import { pruneHistory, writeCheckpoint } from './checkpoint.js';
import { reindex } from './load-archive.js';
import { openJournal } from './open-journal.js';

const DAY_MS = 86_400_000;

let bench: ModelBench;
let other: Workbench;

beforeEach(async () => {
  bench = await openModelBench();
  other = await openWorkbench(bench.clock, { store: bench.store });
  const { index, bucket, root } = bench.journal;
  for (let n = 0; n < 2; n++) {
    await bench.archiveOne();
    await writeCheckpoint(index, bucket, { root, atMs: bench.clock.epochMs() });
  }
});
afterEach(() => Promise.all([bench.close(), other.close()]));

describe.each([
  ['lost a page', () => bench.store.objects.delete(bench.keysIn('pages').at(-1))],
  ['a damaged page', () => bench.store.objects.set(bench.keysIn('pages').at(-1), Buffer.of(0))],
  ['been damaged', () => bench.store.objects.set(bench.keysIn('checkpoints').at(-1), Buffer.of(0))],
])('when the newest checkpoint has %s', (_, damage) => {
  it.each([0, 1])(
    'rebuilds exactly from an older one, %i entries later, and writes another',
    async (count) => {
      if (count > 0) await bench.archiveOne();
      damage();
      const [onRecovery, onFlaw] = [jest.fn(), jest.fn()];
      await reindex(other, { onRecovery });
      await verifyArchive(await openJournal(other), { checksums: false, onFlaw });
      expect([onRecovery.mock.calls, onFlaw.mock.calls]).toEqual([[], []]);
      expect(await other.rowsOf(bench.log)).toEqual(await bench.rowsOf(bench.log));
    },
  );

  it('prunes only what lies before the older one', async () => {
    damage();
    const kept = bench.keysIn('checkpoints').slice(1);
    await pruneHistory(bench.journal.bucket, bench.journal.root, bench.clock.epochMs() + DAY_MS);
    expect(bench.keysIn('checkpoints')).toEqual(kept);
  });
});

it.each([
  ['the newest checkpoint', []],
  ['an older checkpoint', ['pages']],
])('recovers from %s when the entry that it ends at is gone', async (_, kinds) => {
  const lost = [...bench.keysIn('journal'), ...kinds.map((kind) => bench.keysIn(kind).at(-1))];
  for (const key of lost) bench.store.objects.delete(key);
  await reindex(other);
  expect(await other.rowsOf(bench.log)).toEqual(await bench.rowsOf(bench.log));
});
