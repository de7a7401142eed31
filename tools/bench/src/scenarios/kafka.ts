import { errorName, Produce } from '@hedgerow/protocol';
import { type KafkaBroker, type KafkaCluster, startKafka } from '@hedgerow/testkit/services';
import { type Connection, withConnection } from '../client/connection.js';
import type { Batch } from '../data/batches.js';
import type { Backlog } from '../data/loader.js';
import type { Rig } from '../rig.js';
import { times } from '../stats.js';

/** As Kafka's start script sets them. */
const JVM_FLAGS = ['-Xms1G', '-Xmx1G', '-XX:+UseG1GC', '-XX:MaxGCPauseMillis=20', '-XX:MaxInlineLevel=15'];

let cluster: Promise<KafkaCluster> | undefined;

/** Started by the first scenario that needs it, and left running, so those scenarios come last. */
export async function sharedBroker(rig: Rig): Promise<KafkaBroker> {
  rig.progress('starting Kafka');
  cluster ??= startKafka({ jmx: true, jvmFlags: JVM_FLAGS });
  return (await cluster).broker();
}

/** One batch for each partition. */
export async function produce(
  connection: Connection,
  name: string,
  partitions: number,
  batch: Batch,
): Promise<void> {
  const partitionData = times(partitions, (index) => ({ index, records: [batch.bytes] }));
  const { responses } = await connection.request(Produce, 9, {
    acks: 1,
    timeoutMs: 30_000,
    topicData: [{ name, partitionData }],
  });
  const refused = responses[0]?.partitionResponses.find(({ errorCode }) => errorCode !== 0);
  if (refused) throw new Error(`Kafka refused a batch with ${errorName(refused.errorCode)}`);
}

export async function fillKafkaTopic(
  rig: Rig,
  name: string,
  { partitions, batch, bytes }: Readonly<{ partitions: number; batch: Batch; bytes: number }>,
): Promise<Backlog> {
  const { port } = await sharedBroker(rig);
  rig.progress(`filling ${name}`);
  await (await cluster)?.createTopic(name, { partitions });
  const batchesEach = bytes / partitions / batch.bytes.length;
  await withConnection(port, async (connection) => {
    for (let count = 0; count < batchesEach; count++) await produce(connection, name, partitions, batch);
  });
  return { name, bytes, endOffsets: times(partitions, () => batchesEach * batch.records) };
}
