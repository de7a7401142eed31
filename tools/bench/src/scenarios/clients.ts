import type { Endpoint } from '../client/connection.js';
import { JavaClient, type JavaJob } from '../client/java.js';
import { readWithKafkajs } from '../client/kafkajs.js';
import type { Backlog } from '../data/backlog.js';
import { fillKafkaTopic, type KafkaTopic } from '../data/kafka-topics.js';
import { BUSY_TOPIC } from '../data/layouts.js';
import type { Intake } from '../measurement.js';
import type { Rig } from '../rig.js';
import { MIB, sum } from '../stats.js';

export type ClientName = 'java' | 'kafkajs';

export const CLIENT_TITLES: Readonly<Record<ClientName, string>> = {
  java: 'Java',
  kafkajs: 'kafkajs',
};

/** kafkajs waits for an offset commit after each partition's records, so it takes as long over less. */
export const WHOLE_TOPIC_MIB: Readonly<Record<ClientName, number>> = { java: 1024, kafkajs: 256 };

/** Only the Java client takes settings. */
export type Reading = Pick<JavaJob, 'members' | 'settings'>;

/** New consumers read a backlog from its start to its end. */
export type Client = (endpoint: Endpoint, backlog: Backlog, reading?: Reading) => Promise<Intake>;

/** On the broker, with the partitions and batches of `BUSY_TOPIC`. Nothing may be added to it. */
export function brokerBacklog(rig: Rig): Promise<Backlog & KafkaTopic> {
  return rig.services.once('backlog', () => {
    rig.progress('filling a topic on the broker');
    const { partitions, batchBytes } = BUSY_TOPIC;
    const bytes = rig.size(1024, 128) * MIB;
    return fillKafkaTopic(rig.services, { partitions, batch: rig.loader.batch(batchBytes), bytes });
  });
}

function clientOf(java: JavaClient): Client {
  return async (endpoint, { name, endOffsets, bytes }, reading) => {
    const job = { topic: name, partitions: endOffsets.length, records: sum(endOffsets), ...reading };
    return { bytes, latenciesMs: [], seconds: (await java.read(endpoint, job)).seconds };
  };
}

const kafkajsClient: Client = async (endpoint, { name, endOffsets, bytes }, { members } = {}) => {
  const { seconds } = await readWithKafkajs(endpoint, { topic: name, endOffsets, members });
  return { bytes, latenciesMs: [], seconds };
};

/** Against the broker, never a reader. Otherwise whoever went first would pay for compiling the client's code. */
async function warmUp(rig: Rig, name: ClientName, client: Client): Promise<Client> {
  const backlog = await brokerBacklog(rig);
  await rig.services.once(`${name} is warm on port ${rig.broker.port}`, () => {
    rig.progress(`warming up the ${name} client`);
    const share = WHOLE_TOPIC_MIB[name] / WHOLE_TOPIC_MIB.java;
    return client(rig.broker, { ...backlog, endOffsets: backlog.endOffsets.map((end) => end * share) });
  });
  return client;
}

export async function javaOf(rig: Rig): Promise<JavaClient> {
  const java = await rig.services.once('java', () => JavaClient.start());
  rig.onClose(() => java.cancel());
  await warmUp(rig, 'java', clientOf(java));
  return java;
}

export async function clientNamed(rig: Rig, name: ClientName): Promise<Client> {
  return name === 'java' ? clientOf(await javaOf(rig)) : warmUp(rig, name, kafkajsClient);
}
