import { gzipSync } from 'node:zlib';
import { EVERY_OFFSET } from '@hedgerow/control-plane';
import { systemClock } from '@hedgerow/runtime';
import { StoreError } from '@hedgerow/storage';
import { editArchives, trimArchive } from '../archive/edits.js';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { openWorkbench, type Workbench } from '../testing/workbench.js';
import { pruneHistory, writeCheckpoint } from './checkpoint.js';
import { readDescription } from './description.js';
import { loadArchive, reindex } from './load-archive.js';
import { openJournal } from './open-journal.js';

const DAY_MS = 86_400_000;

let bench: ModelBench;
let other: Workbench;

beforeEach(async () => {
  bench = await openModelBench();
  other = await openWorkbench(bench.clock, { store: bench.store });
  await bench.archiveOne();
});
afterEach(() => Promise.all([bench.close(), other.close()]));

it('ends each object with what it holds', async () => {
  bench.broker.lose(0, 0, true);
  bench.broker.abortTransaction(0, 1, 5n);
  await bench.catchUp(); // Notices the restart.
  await bench.clock.advance(1000);
  await bench.catchUp();
  const [{ objectKey }] = await bench.index.archives.rows(bench.log, 10n, 1);
  const [object] = await bench.index.archives.objects([objectKey]);
  expect(await readDescription(bench.journal.bucket, object)).toMatchObject({
    archiveId: bench.index.id,
    sections: [
      {
        ...{ ...bench.log, clusterId: 'east', topicName: 'orders' },
        epochs: [{ leaderEpoch: 1, startOffset: 10n }],
        rows: [
          {
            baseOffset: 10n,
            lastOffset: 12n,
            maxTimestamp: 5n,
            aborted: [{ firstOffset: 10n, lastOffset: 12n }],
          },
        ],
      },
    ],
  });
});

it('rebuilds an index without reading a record or writing to the store', async () => {
  const [read, create] = [jest.spyOn(bench.store, 'read'), jest.spyOn(bench.store, 'create')];
  await reindex(other);
  expect([read.mock.calls, create.mock.calls]).toEqual([[], []]);
  expect(await other.rowsOf(bench.log)).toEqual(await bench.rowsOf(bench.log));
});

it('shows readers an archive as withheld, and never as absent, until its reindex has ended', async () => {
  const retire = { kind: 'accept', log: bench.log, untilOffset: EVERY_OFFSET } as const;
  await editArchives(bench.journal, [bench.log], () => [retire]);
  await bench.index.archives.beginRestoration(bench.index.id);
  expect(await bench.index.confirmLogs([bench.log])).toMatchObject([{ withheld: true, acceptedUntil: 0n }]);
  expect(await bench.index.archivedTopics()).toEqual(['orders']);
  await reindex(bench);
  expect(await bench.archive()).toMatchObject({ withheld: false, acceptedUntilOffset: EVERY_OFFSET });
  expect(await bench.rowsOf(bench.log)).toHaveLength(1);
});

it('stores no checkpoint whose rows were read during a reindex', async () => {
  await reindex(bench);
  const { archives } = bench.index;
  jest.spyOn(archives, 'rows').mockImplementationOnce(async (...call) => {
    await archives.beginRestoration(bench.index.id);
    const rows = await archives.rows(...call);
    await reindex(bench);
    return rows;
  });
  const { bucket, root } = bench.journal;
  await expect(writeCheckpoint(archives, bucket, { root, atMs: 0 })).rejects.toThrow(
    'lacked rows of orders-0',
  );
  await reindex(other);
  expect(await other.rowsOf(bench.log)).toHaveLength(1);
});

it('takes an entry whose answer was lost for its own, and records it once', async () => {
  const create = bench.store.create.bind(bench.store);
  jest.spyOn(bench.store, 'create').mockImplementationOnce(async (...call) => {
    await create(...call);
    throw new StoreError('transient', 'reset');
  });
  const journal = await openJournal({ ...bench, clock: systemClock });
  const entries = bench.keysIn('journal').length;
  expect(await trimArchive(journal, bench.log, 5n)).toBe(5n);
  expect(bench.keysIn('journal')).toHaveLength(entries + 1);
});

it('lets a writer whose next entry has been pruned record nothing', async () => {
  await reindex(other);
  const sleeper = await openJournal(other);
  for (let n = 0; n < 3; n++) await bench.archiveOne();
  const { index, bucket, root } = bench.journal;
  await writeCheckpoint(index, bucket, { root, atMs: bench.clock.epochMs() });
  await pruneHistory(bucket, root, bench.clock.epochMs());
  expect(bench.keysIn('journal')).toHaveLength(5);
  await bench.clock.advance(DAY_MS);
  await pruneHistory(bucket, root, bench.clock.epochMs());
  await expect(trimArchive(sleeper, bench.log, 5n)).rejects.toThrow('Run hedgerow reindex');
  expect([bench.keysIn('journal').length, bench.keysIn('checkpoints').length]).toEqual([1, 1]);
  await reindex(other);
  expect(await other.rowsOf(bench.log)).toHaveLength(4);
});

it.each([
  ['damaged', Buffer.from('not gzip'), 'is damaged'],
  ['from a later release', gzipSync('{"format":2}'), 'Upgrade Hedgerow'],
])('leaves the index alone when an entry is %s', async (_, bytes, message) => {
  bench.store.objects.set(bench.keysIn('journal')[0], bytes);
  await expect(reindex(bench)).rejects.toThrow(message);
  expect(await bench.rowsOf(bench.log)).toHaveLength(1);
});

it('reads a document again that was damaged on the way', async () => {
  jest.spyOn(bench.store, 'readWhole').mockResolvedValueOnce(Buffer.from('garbled'));
  expect((await openJournal(bench)).archiveId).toBe(bench.index.id);
});

it('refuses a store that ignores the condition on a write', async () => {
  bench.store.objects.clear();
  jest
    .spyOn(bench.store, 'create')
    .mockImplementation(async (key, parts) => !(await bench.store.write(key, parts)));
  await expect(openJournal(other)).rejects.toThrow('conditional writes');
  expect(await other.index.archives.binding()).toEqual({ state: 'unbound' });
});

it('stays with its archive when the prefix changes, and asks which to load when a prefix has two', async () => {
  expect((await openJournal({ ...bench, objectKeyPrefix: 'new' })).root).toBe(bench.journal.root);
  const [marker] = bench.keysIn('archives');
  bench.store.objects.set(`${marker}-twin`, bench.store.objects.get(marker));
  await expect(loadArchive(bench)).rejects.toThrow('Give --archive one of');
  await expect(reindex(bench, { archiveId: `${bench.index.id}-twin` })).rejects.toThrow('an empty index');
  await reindex(other, { archiveId: bench.index.id });
  expect(await other.rowsOf(bench.log)).toHaveLength(1);
});
