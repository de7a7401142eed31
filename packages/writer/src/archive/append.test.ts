import { Fuse, MERGE_AFTER_MS, startModelArchiver } from '../testing/model-archiver.js';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { abandonOrphans } from '../upkeep/orphans.js';
import { acceptance, editArchives, trimArchive } from './edits.js';

let bench: ModelBench;
/** A second archiver, with offsets 10 to 19 in hand. */
let slow: Awaited<ReturnType<typeof startModelArchiver>>;

beforeEach(async () => {
  bench = await openModelBench();
  await bench.archiveOne();
  slow = await startModelArchiver({ ...bench, batchesPerFetch: () => 100 }, new Fuse(), 'wait');
  bench.broker.produce(0, 10, 1n);
  await slow.refresh();
  await slow.fetch();
});
afterEach(() => bench.close());

const spans = async () => (await bench.rowsOf(bench.log)).map((row) => `${row.baseOffset}-${row.lastOffset}`);

/** Runs `rival` once the next object has been claimed, just before it lands. */
function duringUpload(rival: () => Promise<unknown>) {
  bench.store.beforeWrite = (key) => {
    if (!key.includes('/objects/')) return;
    bench.store.beforeWrite = () => {};
    return rival();
  };
}

it.each([
  ['is open', false],
  ['has been accepted', true],
])('lets records that turn up late fill a gap that %s', async (_, isAccepted) => {
  bench.broker.logs[0].start = 20n;
  await bench.archiveOne();
  await bench.catchUp();
  if (isAccepted) await editArchives(bench.journal, [bench.log], (archive) => acceptance(archive));
  await slow.flush();
  expect(await spans()).toEqual(['0-9', '10-19', '20-29']);
  expect(await bench.archive()).toMatchObject({ gaps: [] });
});

it('refuses records that were read before a divergence', async () => {
  await bench.catchUp();
  bench.broker.lose(0, 1, true);
  for (let round = 0; round < 2; round++) await bench.clock.advance(6000).then(bench.catchUp);
  expect(await bench.archive()).toMatchObject({ nextOffset: 10n, cuts: 1 });
  await slow.flush();
  expect(await spans()).toEqual(['0-9']);
});

it('refuses an upload that was given up on, since the janitor may delete it', async () => {
  duringUpload(() => abandonOrphans(bench.journal, Infinity));
  await slow.flush();
  expect(await spans()).toEqual(['0-9']);
});

it('drops a merge whose records were trimmed meanwhile', async () => {
  await slow.flush();
  await bench.clock.advance(MERGE_AFTER_MS);
  duringUpload(() => trimArchive(slow.journal, bench.log, 10n));
  expect(await bench.merge()).toBe(false);
  expect(await spans()).toEqual(['10-19']);
});
