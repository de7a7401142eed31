import { deleteArchive, trimArchive } from '../archive/edits.js';
import { MERGE_AFTER_MS } from '../testing/model-archiver.js';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { enforceRetention } from './retention.js';

let bench: ModelBench;

beforeEach(async () => {
  bench = await openModelBench(3);
});
afterEach(async () => {
  expect(bench.budget.usedBytes).toBe(0);
  await bench.close();
});

const bytesOf = async () => Buffer.concat((await bench.rowsOf(bench.log)).map(({ bytes }) => bytes));
const brokerBytes = () => Buffer.concat(bench.broker.logs[0].batches.map(({ bytes }) => bytes));

describe('merging', () => {
  it('leaves a quiet day in a few objects, and writes no byte more than three times', async () => {
    // With the default age a day is 96 of them.
    for (let step = 0; step < 96 * 3; step++) {
      await bench.archiveOne();
      await bench.clock.advance(MERGE_AFTER_MS / 3);
      while (await bench.merge());
    }
    await bench.clock.advance(MERGE_AFTER_MS * 24);
    while (await bench.merge());
    expect(
      new Set((await bench.rowsOf(bench.log)).map(({ objectKey }) => objectKey)).size,
    ).toBeLessThanOrEqual(5);
    expect((await bytesOf()).equals(brokerBytes())).toBe(true);
    const written = [...bench.store.objects.values()]; // No janitor has run.
    const copies = bench.broker.logs[0].batches.map(
      ({ label }) => written.filter((each) => each.includes(label)).length,
    );
    expect(Math.max(...copies)).toBe(3);
  });

  it('waits for the age, and keeps the time at which records were archived', async () => {
    await bench.archiveOne();
    await bench.clock.advance(1000);
    await bench.archiveOne();
    const committedAtMs = bench.clock.epochMs();
    expect(await bench.merge()).toBe(false);
    await bench.clock.advance(MERGE_AFTER_MS);
    expect(await bench.merge()).toBe(true);
    expect(await bench.rowsOf(bench.log)).toMatchObject([{ baseOffset: 0n, lastOffset: 19n, committedAtMs }]);
  });

  it('goes round a damaged object, and never gives its bytes a new checksum', async () => {
    for (let n = 0; n < 4; n++) await bench.archiveOne();
    const [, damaged] = await bench.rowsOf(bench.log);
    damaged.bytes[70] ^= 1;
    await bench.clock.advance(MERGE_AFTER_MS);
    while (await bench.merge());
    const rows = await bench.rowsOf(bench.log);
    expect(rows.map(({ lastOffset }) => lastOffset)).toEqual([9n, 19n, 39n]);
    expect(rows[1]).toMatchObject({ objectKey: damaged.objectKey, verbatimCrc: damaged.verbatimCrc });
  });
});

it.each([
  ['a trim', () => trimArchive(bench.journal, bench.log, 25n)],
  ['a deletion', () => deleteArchive(bench.journal, bench.log.topicId)],
])('leaves all that grows with the size of %s to the steps that drop its rows', async (kind, remove) => {
  for (let n = 0; n < 4; n++) await bench.archiveOne();
  const { archives } = bench.index;
  const marked = async () => (await archives.objectsWithDeletedRecords(bench.clock.epochMs(), -1, 9)).length;
  const transaction = archives.database.transaction.bind(archives.database);
  jest
    .spyOn(archives.database, 'transaction')
    .mockImplementationOnce(transaction)
    .mockRejectedValueOnce(new Error('crashed'));
  await expect(remove()).rejects.toThrow('crashed');
  expect(await marked()).toBeLessThanOrEqual(1);
  await bench.clean();
  expect(await marked()).toBe(kind === 'a trim' ? 3 : 0);
});

describe('retention', () => {
  const rule = { maxAgeMs: 1, maxBytes: Infinity, clusterId: 'east', includesTopic: () => true };

  it.each([
    ['takes a selected topic’s old records', {}, 10n],
    ['spares a topic that is not selected', { includesTopic: () => false }, 0n],
    ['spares another cluster’s topic of the same name', { clusterId: 'west' }, 0n],
  ])('%s', async (_, change, logStartOffset) => {
    await bench.archiveOne();
    await bench.clock.advance(1000);
    await enforceRetention(bench.journal, { ...rule, ...change });
    expect(await bench.archive()).toMatchObject({ logStartOffset });
  });

  it('keeps its size limit’s worth while the rows of an earlier trim are still being dropped', async () => {
    for (let n = 0; n < 3; n++) await bench.archiveOne();
    const bySize = { ...rule, maxAgeMs: Infinity, maxBytes: (await bench.archive()).byteSize / 3 };
    const { database } = bench.index.archives;
    const transaction = database.transaction.bind(database);
    jest
      .spyOn(database, 'transaction')
      .mockImplementationOnce(transaction)
      .mockRejectedValueOnce(new Error('crashed'));
    await expect(enforceRetention(bench.journal, bySize)).rejects.toThrow('crashed');
    expect(await bench.archive()).toMatchObject({ logStartOffset: 20n });
    await enforceRetention(bench.journal, bySize);
    expect(await bench.archive()).toMatchObject({ logStartOffset: 20n });
  });
});
