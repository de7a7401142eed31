import { trimArchive } from '../archive/edits.js';
import { pagesOf } from '../bucket/checkpoint.js';
import type { Journal } from '../bucket/journal.js';
import { lastName } from '../bucket/keys.js';
import { reindex } from '../bucket/load-archive.js';
import { openJournal } from '../bucket/open-journal.js';
import { restore } from '../bucket/restore.js';
import { Janitor } from '../janitor.js';
import { Fuse, JANITOR, startModelArchiver } from '../testing/model-archiver.js';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { openWorkbench, type Workbench } from '../testing/workbench.js';
import { abandonOrphans, findStrays } from '../upkeep/orphans.js';

let bench: ModelBench;
/** The index as it was before the upgrade. */
let copy: Workbench;
let empty: Workbench;
let bareKeys: string[];
let journal: Journal;

// 0.1.0 archived offsets 0 to 19, this release 20 to 29, and then checkpoint 0 was lost.
beforeEach(async () => {
  bench = await openModelBench();
  const { clock, store, index } = bench;
  [copy, empty] = [await openWorkbench(clock, { store }), await openWorkbench(clock, { store })];
  for (let n = 0; n < 2; n++) await bench.archiveOne();
  const head = await bench.journal.head();
  const contents = await index.archives.snapshot();
  const [page] = await Array.fromAsync(pagesOf(index.archives, contents.archives));
  const objects = page.objects.map((each) => ({ ...each, key: `data/${index.id}/${lastName(each.key)}` }));
  const bytes = page.objects.map(({ key }) => store.objects.get(key));
  bareKeys = objects.map(({ key }) => key);
  store.objects.clear();
  for (const [n, key] of bareKeys.entries()) store.objects.set(key, bytes[n]);
  Object.defineProperty(copy.index, 'id', { value: index.id });
  for (const each of [bench, copy]) {
    await restore(each.index.archives, { head, contents, pages: [{ objects }] }, () => {});
    await each.tamper('UPDATE hedgerow_index SET archive_id = NULL, journal_entry_id = NULL');
  }
  const upgraded = await startModelArchiver({ ...bench, batchesPerFetch: () => 100 }, new Fuse(), 'wait');
  journal = upgraded.journal;
  bench.broker.produce(0, 10, 1n);
  await upgraded.refresh();
  await upgraded.fetch();
  await upgraded.flush();
  store.objects.delete(bench.keysIn('checkpoints')[0]);
});
afterEach(() => Promise.all([bench, copy, empty].map((each) => each.close())));

async function recovered(into: Workbench) {
  const onRecovery = jest.fn();
  await reindex(into, { onRecovery });
  return onRecovery.mock.calls[0]?.[0];
}

async function bareKeysAfterCleaning(at: Workbench) {
  const own = await openJournal(at);
  await findStrays(own);
  for (let round = 0; round < 2; round++) {
    await bench.clock.advance(JANITOR.orphanAgeMs);
    await abandonOrphans(own, bench.clock.epochMs());
    await new Janitor(JANITOR, at).runOnce();
  }
  return bareKeys.filter((key) => bench.store.objects.has(key));
}

it('recovers the whole archive from a copy of the old index', async () => {
  expect(await recovered(copy)).toMatchObject({ undescribedCount: 0, archives: [{ gaps: [] }] });
  expect(await bareKeysAfterCleaning(copy)).toEqual(bareKeys);
  expect(await recovered(empty)).toBeUndefined();
  expect(await empty.rowsOf(bench.log)).toEqual(await bench.rowsOf(bench.log));
});

it('makes consumers wait below the first described row', async () => {
  expect(await recovered(empty)).toMatchObject({
    undescribedCount: 2,
    archives: [{ logStartOffset: 0n, gaps: [{ startOffset: 0n, endOffset: 20n, accepted: false }] }],
  });
});

it('never deletes the objects that it left out, even through an index that knew them', async () => {
  await recovered(empty);
  await recovered(copy);
  expect(await bareKeysAfterCleaning(copy)).toEqual(bareKeys);
});

it('keeps an object that was still being uploaded when the index was copied', async () => {
  await copy.tamper('DELETE FROM batches WHERE base_offset = 10');
  await copy.tamper('UPDATE logs SET high_watermark = 10');
  await copy.tamper(
    "UPDATE files SET state = 'uploading', origin = 'produced' WHERE file_id NOT IN (SELECT file_id FROM batches)",
  );
  expect(await recovered(copy)).toMatchObject({
    undescribedCount: 1,
    archives: [{ gaps: [{ startOffset: 10n, endOffset: 20n, accepted: false }] }],
  });
  expect(await bareKeysAfterCleaning(copy)).toEqual(bareKeys);
});

it('still deletes an old object whose records were trimmed', async () => {
  await trimArchive(journal, bench.log, 10n);
  await recovered(copy);
  expect(await bareKeysAfterCleaning(copy)).toHaveLength(1);
});
