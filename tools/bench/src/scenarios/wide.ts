import { errorName, Fetch } from '@hedgerow/protocol';
import { decodeFrame, frameOf, type Server, withConnection, withConnections } from '../client/connection.js';
import { Consumer, FETCH_VERSION, fetchRequest, MAX_WAIT_MS } from '../client/consumer.js';
import { commitEvery } from '../client/tail.js';
import { type Contender, CURRENT } from '../contenders.js';
import { createKafkaTopic, endOffsetsOf, type KafkaTopic, produce } from '../data/kafka-topics.js';
import { brokerCpu, type Figure, greatest, latency, perTurn, ratio } from '../figures.js';
import type { Intake, Measurement } from '../measurement.js';
import { PROMISED_MIB } from '../processes.js';
import type { Rig } from '../rig.js';
import { atMost, noted, type Row } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { KIB, sum, times } from '../stats.js';
import { nowMs, sleepUntil } from '../time.js';
import { archiveAll } from './archives.js';
import { javaOf } from './clients.js';
import { tailWhileCommitting } from './fresh.js';

type Turns = readonly Measurement[];

/** Each partition starts with one record, and every batch is one record of 1 KiB. */
function wideTopic(rig: Rig): Promise<KafkaTopic> {
  return rig.services.once('wide topic', async () => {
    rig.progress('creating the wide topic');
    const topic = await createKafkaTopic(rig.services, rig.size(8000, 800));
    await withConnection(rig.broker, (connection) =>
      produce(connection, topic.name, topic.partitions, rig.loader.batch(KIB)),
    );
    return topic;
  });
}

const endOffsetsNow = (rig: Rig, { name, partitions }: KafkaTopic): Promise<number[]> =>
  withConnection(rig.broker, (connection) => endOffsetsOf(connection, name, partitions));

/** The same work straight to the broker, through a reader, and through a reader that has the topic archived. */
async function compareWithKafka(
  rig: Rig,
  topic: KafkaTopic,
  work: (server: Server) => Promise<Intake>,
  rowsOf: (label: string, current: Turns, kafka: Turns) => Row[],
): Promise<void> {
  const course = { rounds: 1, profile: 'standard' } as const;
  const through = async (label: string, reader: Contender): Promise<Turns> =>
    (await rig.race({ current: reader }, { ...course, label }, work)).current;
  // The broker gets cheaper as its code is compiled, so it is warmed up, and the baseline does not go first.
  rig.progress('warming up the broker');
  await work(rig.broker);
  const forwarded = await through('Forwarded', CURRENT);
  const { kafka } = await rig.race({ kafka: rig.broker }, course, work);
  rig.report(...rowsOf('Forwarded', forwarded, kafka));
  const bytes = sum(await endOffsetsNow(rig, topic)) * KIB;
  const { reader } = await archiveAll(rig, { name: topic.name, bytes });
  rig.report(...rowsOf('Archived', await through('Archived', reader), kafka));
}

const brokerCpuRow = (label: string, current: Turns, kafka: Turns): Row =>
  atMost(`${label}: the broker’s CPU over direct`, ratio(brokerCpu(current), brokerCpu(kafka)), 1.5);

export const idle: Scenario = {
  name: 'idle',
  title: '2,000 idle consumers on 8,000 partitions',
  method:
    `Each minimal client makes 14 fetches of two partitions at their end, with a wait of ${MAX_WAIT_MS} ms. Their starts are ` +
    'spread over one wait, and first fetches count. The archiver is not running meanwhile.',
  seconds: 90,
  async run(rig) {
    const topic = await wideTopic(rig);
    const endOffsets = await endOffsetsNow(rig, topic);
    const [consumers, fetches] = rig.size([2000, 14], [200, 4]);
    const wait = (server: Server): Promise<Intake> =>
      withConnections(server, consumers, async (connections) => {
        const startedAt = nowMs();
        const latenciesMs: number[] = [];
        const waits = connections.map(async (connection, place) => {
          const consumer = new Consumer(connection);
          for (const partition of [4 * place, 4 * place + 1])
            consumer.seek(topic.name, partition, endOffsets[partition] ?? 0);
          await sleepUntil(startedAt + (MAX_WAIT_MS * place) / consumers);
          for (let count = 0; count < fetches; count++) {
            const askedAt = nowMs();
            await consumer.poll();
            latenciesMs.push(nowMs() - askedAt);
          }
        });
        await Promise.all(waits);
        return { bytes: 0, latenciesMs };
      });
    await compareWithKafka(rig, topic, wait, (label, current, kafka) => [
      atMost(`${label}: p99 over Kafka’s`, ratio(latency(current, 99), latency(kafka, 99)), 1.2),
      brokerCpuRow(label, current, kafka),
    ]);
  },
};

const BUSY_PARTITIONS = 10;

export const wideTail: Scenario = {
  name: 'wide-tail',
  title: 'A Java consumer on 5,000 partitions, ten busy',
  method:
    'Ten partitions each get 1 KiB every 50 ms for 6 s. Bytes are all that the consumer receives after its first records. ' +
    'The broker’s CPU includes the consumer’s start and the producer. The archiver is not running meanwhile.',
  seconds: 34,
  async run(rig) {
    const java = await javaOf(rig);
    const topic = await wideTopic(rig);
    const [partitions, count] = rig.size([5000, 120], [500, 30]);
    const job = { topic: topic.name, partitions, from: 'end', records: count * BUSY_PARTITIONS } as const;
    const tail = (server: Server): Promise<Intake> =>
      withConnection(rig.broker, async (producer) => {
        const send = (): Promise<void> =>
          produce(producer, topic.name, BUSY_PARTITIONS, rig.loader.batch(KIB));
        const [{ laterBytes }] = await tailWhileCommitting(
          (onPositioned) => java.read(server, job, onPositioned),
          () => commitEvery({ count, intervalMs: 50, delayMs: 500 }, send),
        );
        return { bytes: laterBytes, latenciesMs: [] };
      });
    const received = (turns: Turns): Figure => perTurn(turns, ' KiB', ({ bytes }) => bytes / KIB);
    await compareWithKafka(rig, topic, tail, (label, current, kafka) => [
      atMost(`${label}: bytes to the client over direct`, ratio(received(current), received(kafka)), 1.5),
      brokerCpuRow(label, current, kafka),
    ]);
  },
};

export const connections: Scenario = {
  name: 'connections',
  title: '1,500 connections on 2,000 partitions each',
  method:
    'All fetch an empty, served topic at the same moment, once, and stay connected. Every second one asks for a fetch ' +
    'session (KIP-227).',
  seconds: 35,
  async run(rig) {
    const [count, partitions] = rig.size([1500, 2000], [300, 400]);
    const topic = await createKafkaTopic(rig.services, partitions);
    await rig.services.inkless.createTopic(topic);
    const fetchAll = (server: Server): Promise<Intake> =>
      withConnections(server, count, async (all) => {
        const starts = new Map(times(partitions, (partition) => [partition, 0] as const));
        const request = fetchRequest(new Map([[topic.name, starts]]));
        const [plain, opening] = [-1, 0].map((sessionEpoch) =>
          frameOf(Fetch, FETCH_VERSION, { ...request, sessionEpoch }),
        ) as [Buffer, Buffer];
        const startedAt = nowMs();
        const fetches = all.map(async (connection, place) => {
          const frame = await connection.exchange(place % 2 === 0 ? plain : opening);
          const { errorCode, responses } = decodeFrame(Fetch, FETCH_VERSION, frame);
          const answers = responses[0]?.partitions ?? [];
          const error = errorCode || answers.find((answer) => answer.errorCode)?.errorCode;
          if (error) throw new Error(`A fetch failed with ${errorName(error)}`);
          if (answers.length !== partitions) throw new Error(`An answer had ${answers.length} partitions`);
          return nowMs() - startedAt;
        });
        return { bytes: 0, latenciesMs: await Promise.all(fetches) };
      });
    const { current } = await rig.race({ current: CURRENT }, { rounds: 1, profile: 'standard' }, fetchAll);
    rig.report(
      atMost('The reader’s memory at its peak', greatest(rig.processes.peaksMib, ' MiB'), PROMISED_MIB),
    );
    rig.report(noted('The slowest answer', latency(current, 100)));
  },
};
