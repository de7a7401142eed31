import { Connection } from '../client/connection.js';
import type { Services } from '../services.js';
import { MIB } from '../stats.js';
import type { Batch } from './batches.js';
import { createKafkaTopic, produce } from './kafka-topics.js';
import { uniform } from './layouts.js';
import type { Loader } from './loader.js';

/** A topic for consumers to wait on. A commit adds as many records to each partition. */
export type Feed = Readonly<{
  name: string;
  partitions: number;
  recordsEach: number;
  endOffset(): number;
  commit(): Promise<void>;
}>;

function counted(
  topic: Pick<Feed, 'name' | 'partitions' | 'recordsEach'>,
  commits: number,
  commit: Feed['commit'],
): Feed {
  let count = commits;
  return {
    ...topic,
    endOffset: () => count * topic.recordsEach,
    commit() {
      count++;
      return commit();
    },
  };
}

/** Diskless: each commit is one object. It starts with one. */
export async function storeFeed(loader: Loader, partitions: number, objectMib: number): Promise<Feed> {
  const layout = uniform(partitions, objectMib * MIB);
  const { name, endOffsets, append } = await loader.addTopic({ layout, mib: objectMib, age: 'cold' });
  return counted({ name, partitions, recordsEach: endOffsets[0] ?? 0 }, 1, append);
}

/** On the broker: each commit is one produce request, sent straight to it. */
export async function brokerFeed(services: Services, partitions: number, batch: Batch): Promise<Feed> {
  const { name } = await createKafkaTopic(services, partitions);
  const connection = await Connection.open(services.broker());
  return counted({ name, partitions, recordsEach: batch.records }, 0, () =>
    produce(connection, name, partitions, batch),
  );
}
