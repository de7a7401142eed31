import { ManualClock } from '@hedgerow/testkit/fakes';
import { Fuse, startModelArchiver } from './model-archiver.js';
import { ModelBroker, TOPIC } from './model-broker.js';
import { openWorkbench } from './workbench.js';

/** One archiver beside a model broker, for tests that script each step. */
export async function openModelBench(partitions = 1) {
  const clock = new ManualClock();
  const bench = await openWorkbench(clock);
  const broker = new ModelBroker(partitions);
  const world = { ...bench, broker, batchesPerFetch: () => 100 };
  const archiver = await startModelArchiver(world, new Fuse(), 'wait', bench.budget);
  const log = { topicId: TOPIC.topicId, partition: 0 };
  async function catchUp() {
    await archiver.refresh();
    await archiver.fetch();
    await archiver.flush();
  }
  return {
    ...bench,
    ...archiver,
    broker,
    log,
    catchUp,
    /** Archives one object, with a batch of ten records for each partition. */
    async archiveOne() {
      for (const partition of broker.logs.keys()) broker.produce(partition, 10, BigInt(clock.epochMs()));
      await catchUp();
    },
    archive: async () => (await bench.index.archives.list([log]))[0],
    keysIn: (kind: string) =>
      [...bench.store.objects.keys()].filter((key) => key.includes(`/${kind}/`)).sort(),
  };
}

export type ModelBench = Awaited<ReturnType<typeof openModelBench>>;
