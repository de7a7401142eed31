import { gunzipSync } from 'node:zlib';
import { acceptance, deleteArchive, editArchives, gapBefore, trimArchive } from '../archive/edits.js';
import { loadArchive, reindex } from '../bucket/load-archive.js';
import { openJournal } from '../bucket/open-journal.js';
import { Fuse, MERGE_AFTER_MS, startModelArchiver } from '../testing/model-archiver.js';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { openWorkbench, type Workbench } from '../testing/workbench.js';
import { verifyArchive } from '../upkeep/verify.js';

let bench: ModelBench;
let other: Workbench;

beforeEach(async () => {
  bench = await openModelBench();
  other = await openWorkbench(bench.clock, { store: bench.store });
  for (let n = 0; n < 3; n++) await bench.archiveOne();
});
afterEach(() => Promise.all([bench.close(), other.close()]));

function lose(...keys: string[]) {
  for (const key of keys) bench.store.objects.delete(key);
}
const loseHistory = () => lose(...['journal', 'checkpoints', 'pages'].flatMap(bench.keysIn));

async function contentsOf({ index, rowsOf }: Workbench) {
  const contents = {};
  for (const archive of await index.archives.list()) {
    const { topicName, logStartOffset, nextOffset, gaps, cuts } = archive;
    const bytes = Buffer.concat((await rowsOf(archive)).map((row) => row.bytes));
    contents[topicName] = { logStartOffset, nextOffset, gaps, cuts, bytes };
  }
  return contents;
}

async function recovered(into: Workbench = other) {
  const onRecovery = jest.fn();
  await reindex(into, { onRecovery });
  const onFlaw = jest.fn();
  await verifyArchive(await openJournal(into), { checksums: true, onFlaw });
  expect(onFlaw.mock.calls).toEqual([]);
  return onRecovery.mock.calls[0]?.[0];
}

async function diverge() {
  bench.broker.lose(0, 2, true);
  bench.broker.produce(0, 5, 1n);
  for (let round = 0; round < 4; round++) await bench.clock.advance(6000).then(bench.catchUp);
}

async function merge() {
  await bench.clock.advance(MERGE_AFTER_MS);
  while (await bench.merge());
}

async function overlap() {
  const slow = await startModelArchiver({ ...bench, batchesPerFetch: () => 100 }, new Fuse(), 'wait');
  await slow.refresh();
  await bench.archiveOne();
  bench.broker.produce(0, 10, 1n);
  await slow.fetch();
  await slow.flush();
}

describe.each([
  ['all history', loseHistory],
  ['the journal', () => lose(...bench.keysIn('journal'))],
  ['one entry', () => lose(bench.keysIn('journal')[1])],
])('with %s gone', (_, damage) => {
  it.each([
    ['plain objects', []],
    ['a merge whose sources are still there', [merge]],
    ['two archivers’ overlapping objects', [overlap]],
    ['a divergence', [diverge]],
    ['a divergence inside a merged row', [merge, diverge]],
    ['a merge after a divergence', [diverge, merge]],
  ])('recovers %s, and says what is unknown', async (_, steps) => {
    for (const step of steps) await step();
    damage();
    await expect(loadArchive(other)).rejects.toThrow('run hedgerow reindex');
    expect(await recovered()).toMatchObject({ firstLostEntry: expect.any(Number), damagedKeys: [] });
    expect(await contentsOf(other)).toEqual(await contentsOf(bench));
    expect((await other.index.archives.list([bench.log]))[0].lastBatch).toEqual(
      (await bench.archive()).lastBatch,
    );
    expect(await recovered()).toBeUndefined();
  });
});

it('keeps the trims, accepted gaps and deletions that entries after a hole record', async () => {
  await trimArchive(bench.journal, bench.log, 15n);
  bench.broker.produce(0, 10, 1n);
  bench.broker.logs[0].start = 40n;
  await bench.archiveOne();
  await bench.catchUp();
  await editArchives(bench.journal, [bench.log], (archive) => acceptance(archive));
  lose(bench.keysIn('journal')[1]);
  await recovered();
  expect(await contentsOf(other)).toEqual(await contentsOf(bench));

  await deleteArchive(await openJournal(other), bench.log.topicId);
  lose(...bench.keysIn('checkpoints'));
  await recovered(bench);
  expect(await contentsOf(bench)).toEqual({});
});

it('keeps a trim that only the index still shows, and lets its archiver go on', async () => {
  await trimArchive(bench.journal, bench.log, 15n);
  await bench.archiveOne();
  lose(bench.keysIn('journal').at(-2));
  expect(await recovered(bench)).toMatchObject({ firstLostEntry: null });
  await bench.archiveOne();
  await reindex(other);
  expect((await contentsOf(other)).orders).toMatchObject({ logStartOffset: 15n, nextOffset: 50n, gaps: [] });
});

it('keeps a trim that a merged object shows', async () => {
  await trimArchive(bench.journal, bench.log, 15n);
  await merge();
  loseHistory();
  await recovered();
  expect(await contentsOf(other)).toEqual(await contentsOf(bench));
});

it.each([0, 500])('makes a gap of an object that has become %i zeros, and names it', async (size) => {
  const [, { objectKey }] = await bench.rowsOf(bench.log);
  bench.store.objects.set(objectKey, Buffer.alloc(size));
  loseHistory();
  expect(await recovered()).toMatchObject({ damagedKeys: [objectKey] });
  expect((await contentsOf(other)).orders.gaps).toEqual([
    { startOffset: 10n, endOffset: 20n, accepted: false },
  ]);
});

it('keeps what was set aside when the cut is lost and a later trim is not', async () => {
  await diverge();
  await bench.archiveOne();
  await trimArchive(bench.journal, bench.log, 22n);
  const isCut = (key) => gunzipSync(bench.store.objects.get(key)).includes('"cut"');
  lose(...bench.keysIn('journal').filter(isCut));
  await recovered();
  const aside = 'orders.set-aside-0-1';
  const [found, wanted] = [await contentsOf(other), await contentsOf(bench)];
  expect(found[aside].bytes.includes(wanted[aside].bytes)).toBe(true);
});

it('passes over a damaged copy of rows that a merge has too', async () => {
  const [{ objectKey }] = await bench.rowsOf(bench.log);
  await merge();
  bench.store.objects.get(objectKey)[30] ^= 1;
  loseHistory();
  await recovered();
  expect(await contentsOf(other)).toEqual(await contentsOf(bench));
});

it('brings back no trimmed record that lies below a lost cut', async () => {
  await trimArchive(bench.journal, bench.log, 10n);
  await bench.archiveOne();
  await diverge();
  const isCut = (key) => gunzipSync(bench.store.objects.get(key)).includes('"cut"');
  lose(bench.keysIn('journal')[1], ...bench.keysIn('journal').filter(isCut));
  await recovered();
  expect(await contentsOf(other)).toEqual(await contentsOf(bench));
});

it('leaves an unfinished upload beyond a hole for the archiver to fetch again', async () => {
  const entries = bench.keysIn('journal');
  for (let n = 0; n < 2; n++) await bench.archiveOne();
  // As if two uploads had run side by side, and only the second had landed.
  const [first, second] = (await bench.rowsOf(bench.log)).slice(3).map(({ objectKey }) => objectKey);
  bench.store.objects.set(
    second.replace(/\.\d+$/, first.match(/\.\d+$/)[0]),
    bench.store.objects.get(second),
  );
  lose(first, second, entries[1], ...bench.keysIn('journal').slice(entries.length));
  await recovered();
  expect(await contentsOf(other)).toMatchObject({
    orders: { nextOffset: 30n, gaps: [] },
    'orders.set-aside-0-0': { logStartOffset: 40n, nextOffset: 50n },
  });
});

it('makes a gap of what only a damaged row held', async () => {
  const sources = (await bench.rowsOf(bench.log)).map(({ objectKey }) => objectKey);
  const [first] = sources;
  const orphan = bench.store.objects.get(first);
  await merge();
  const [{ objectKey }] = await bench.rowsOf(bench.log);
  await bench.archiveOne();
  lose(...sources);
  bench.store.objects.set(first.replace(/[0-9a-f]{4}(?=\.\d+$)/, 'ffff'), orphan);
  bench.store.objects.get(objectKey)[30] ^= 1;
  loseHistory();
  await recovered(bench);
  expect((await contentsOf(bench)).orders.gaps).toEqual([
    { startOffset: 10n, endOffset: 30n, accepted: false },
  ]);
});

it('stops a writer on the old history, and can be run again after an interruption', async () => {
  lose(bench.keysIn('journal')[1]);
  const onRecovery = () => Promise.reject(new Error('interrupted'));
  await expect(reindex(other, { onRecovery })).rejects.toThrow('interrupted');
  await expect(trimArchive(bench.journal, bench.log, 5n)).rejects.toThrow('Run hedgerow reindex');
  await recovered();
  expect(await contentsOf(other)).toEqual(await contentsOf(bench));
});

describe('gaps', () => {
  const gap = (startOffset: bigint, endOffset: bigint, accepted: boolean) => ({
    startOffset,
    endOffset,
    accepted,
  });
  const gapsOf = async (at: Workbench) => (await at.index.archives.list([bench.log]))[0].gaps;

  it('opens none where the index had a hole between rows and no gap', async () => {
    lose((await bench.rowsOf(bench.log))[1].objectKey);
    await bench.tamper('DELETE FROM batches WHERE base_offset = 10');
    loseHistory();
    await recovered(bench);
    expect(await gapsOf(bench)).toEqual([]);
  });

  it.each([
    [1, gap(10n, 20n, false)],
    [2, gap(20n, 30n, false)],
  ])('opens one where the object of the index’s row %i has gone', async (row, expected) => {
    lose((await bench.rowsOf(bench.log))[row].objectKey);
    loseHistory();
    await recovered(bench);
    expect(await gapsOf(bench)).toEqual([expected]);
  });

  it.each([
    ['both', [gap(30n, 50n, true)]],
    ['the first', [gap(30n, 40n, true), gap(40n, 50n, false)]],
  ])('keeps two that touch as they were, with %s accepted', async (which, expected) => {
    await editArchives(bench.journal, [bench.log], (archive) => acceptance(archive, 40n));
    await editArchives(bench.journal, [bench.log], (archive) =>
      (which === 'both' ? acceptance : gapBefore)(archive, 50n),
    );
    lose(bench.keysIn('journal')[1]);
    await recovered();
    expect([await gapsOf(bench), await gapsOf(other)]).toEqual([expected, expected]);
  });
});
