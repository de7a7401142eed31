import { loadConfig } from '@hedgerow/config';
import { noTelemetry } from '@hedgerow/metrics';
import { reindex } from '../bucket/load-archive.js';
import { type ModelBench, openModelBench } from '../testing/model-bench.js';
import { openWorkbench, type Workbench } from '../testing/workbench.js';
import { Archiver } from './archiver.js';
import { Refresher } from './refresher.js';

let bench: ModelBench;
let old: Workbench;

beforeEach(async () => {
  bench = await openModelBench();
  old = await openWorkbench(bench.clock, { store: bench.store });
  await bench.archiveOne();
  await reindex(old);
  for (let n = 0; n < 3; n++) await bench.archiveOne();
});
afterEach(() => {
  jest.restoreAllMocks();
  return Promise.all([bench.close(), old.close()]);
});

/** Ends where the archiver would first connect. */
function start() {
  jest.spyOn(Refresher.prototype, 'refresh').mockRejectedValue(new Error('went on to the broker'));
  const overrides = ['reader.bootstrap.servers=127.0.0.1:9092', 'reader.archive.topics=orders'];
  const { config } = loadConfig({ overrides, command: 'archive', env: {} });
  return new Archiver(config, { ...old, telemetry: noTelemetry }).start();
}

it('starts on an old index while the journal is whole', async () => {
  await expect(start()).rejects.toThrow('went on to the broker');
});

it.each([1000, 1])('refuses a journal that has lost its end, listing %i keys a page', async (size) => {
  const list = bench.store.list.bind(bench.store);
  jest.spyOn(bench.store, 'list').mockImplementation(async ({ page, ...request }) => {
    const { objects } = await list(request);
    const end = Number(page ?? 0) + size;
    return { objects: objects.slice(end - size, end), nextPage: end < objects.length ? `${end}` : undefined };
  });
  for (const key of bench.keysIn('journal').slice(-3)) bench.store.objects.delete(key);
  await expect(start()).rejects.toThrow("Entry 3 of the archive's journal is missing");
  await reindex(old);
  expect(await old.rowsOf(bench.log)).toHaveLength(4);
  await expect(start()).rejects.toThrow('went on to the broker');
});
