import { setTimeout as sleep } from 'node:timers/promises';
import { type Connection, type Server, withConnections } from '../client/connection.js';
import { Consumer } from '../client/consumer.js';
import { CURRENT } from '../contenders.js';
import type { Backlog } from '../data/backlog.js';
import { createKafkaTopic, fillKafkaTopic, produce } from '../data/kafka-topics.js';
import { excess, latency, mean } from '../figures.js';
import type { Intake, Measurement } from '../measurement.js';
import type { Entrant, Rig } from '../rig.js';
import { atMost } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { KIB, MIB, sum } from '../stats.js';
import { nowMs, sleepUntil } from '../time.js';
import { archiveAll } from './archives.js';

const SLOW_CONSUMERS = 30;
const SLOW_BYTES_PER_SECOND = 2e6;
const INTERVAL_MS = 25;

/** Produces a batch and fetches it, over and over. A turn that starts late is timed from when it was due. */
async function standBy(rig: Rig, server: Server, topic: string, seconds: number): Promise<number[]> {
  const batch = rig.loader.batch(100 * KIB);
  return withConnections(server, 2, async (connections) => {
    const [producing, fetching] = connections as [Connection, Connection];
    const consumer = new Consumer(fetching).seek(topic, 0, 0);
    const latenciesMs: number[] = [];
    const startedAt = nowMs();
    for (let dueAt = startedAt; dueAt < startedAt + 1000 * seconds; dueAt += INTERVAL_MS) {
      await sleepUntil(dueAt);
      await produce(producing, topic, 1, batch);
      await consumer.next();
      latenciesMs.push(nowMs() - dueAt);
    }
    return latenciesMs;
  });
}

/** Its count is of the slow consumers that were dropped, or got nothing in the second half of the work. */
function besideSlowConsumers(
  server: Server,
  backlog: Backlog,
  seconds: number,
  work: () => Promise<number[]>,
): Promise<Intake> {
  const crowd = async (connections: readonly Connection[]): Promise<Intake> => {
    const dropped = new Set<Connection>();
    const consume = async (connection: Connection): Promise<never> => {
      const consumer = new Consumer(connection);
      for (const partition of backlog.endOffsets.keys()) consumer.seek(backlog.name, partition, 0);
      for (;;) await consumer.next();
    };
    for (const connection of connections) consume(connection).catch(() => dropped.add(connection));
    const received = (): number[] => connections.map(({ receivedBytes }) => receivedBytes);
    const [latenciesMs, halfway] = await Promise.all([work(), sleep(500 * seconds).then(received)]);
    const failed = connections.filter(
      (each, place) => dropped.has(each) || each.receivedBytes === halfway[place],
    );
    return { bytes: sum(received()), latenciesMs, count: failed.length };
  };
  return withConnections(server, SLOW_CONSUMERS, crowd, SLOW_BYTES_PER_SECOND);
}

export const bystander: Scenario = {
  name: 'bystander',
  title: 'A bystander beside 30 slow consumers',
  method:
    'Each slow consumer takes a backlog of 50 partitions off its socket at 2 MB/s, in fetches of up to 50 MiB. For 15 s, ' +
    `a bystander produces 100 KiB every ${INTERVAL_MS} ms and fetches it back; the time is that of both together.`,
  seconds: 52,
  async run(rig) {
    const seconds = rig.size(15, 4);
    const filling = { partitions: 50, batch: rig.loader.batch(16 * KIB), bytes: 200 * MIB };
    const backlog = await fillKafkaTopic(rig.services, filling);
    const turn = async (entrant: Entrant): Promise<Measurement> => {
      const { name } = await createKafkaTopic(rig.services, 1);
      return rig.withServer(entrant, (server) =>
        rig.measure([server], () =>
          besideSlowConsumers(server, backlog, seconds, () => standBy(rig, server, name, seconds)),
        ),
      );
    };
    const course = { rounds: 1, profile: 'standard' } as const;
    const { kafka } = await rig.takeTurns({ kafka: rig.broker }, course, turn);
    for (const label of ['Forwarded', 'Archived']) {
      const reader = label === 'Archived' ? (await archiveAll(rig, backlog)).reader : CURRENT;
      const { current } = await rig.takeTurns({ current: reader }, { ...course, label }, turn);
      rig.report(
        atMost(`${label}: p99 beyond Kafka’s`, excess(latency(current, 99), latency(kafka, 99)), 50),
        atMost(
          `${label}: consumers dropped or starved`,
          mean(
            current.map(({ count = 0 }) => count),
            '',
          ),
          0,
        ),
      );
    }
  },
};
