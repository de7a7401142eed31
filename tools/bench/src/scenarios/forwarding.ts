import { Metadata } from '@hedgerow/protocol';
import { type Connection, type Server, withConnection } from '../client/connection.js';
import { Consumer } from '../client/consumer.js';
import { type Ask, timeRequests } from '../client/requests.js';
import { commitEvery, deliveryTimes, follow } from '../client/tail.js';
import { bothBuilds, CURRENT } from '../contenders.js';
import { brokerFeed, type Feed, storeFeed } from '../data/feeds.js';
import { fillKafkaTopic, produce } from '../data/kafka-topics.js';
import { excess, latency, rate } from '../figures.js';
import type { Intake, Measurement } from '../measurement.js';
import { atMost } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { KIB } from '../stats.js';
import { javaOf } from './clients.js';
import { STEADY } from './fresh.js';

function consumerAtEnd(connection: Connection, feeds: readonly Feed[]): Consumer {
  const consumer = new Consumer(connection);
  for (const feed of feeds) consumer.seek(feed.name, 0, feed.endOffset());
  return consumer;
}

/** One consumer waits on all the feeds, while the first gets commits. */
function timeDeliveries(server: Server, feeds: readonly [Feed, ...Feed[]], count: number): Promise<Intake> {
  const [busy] = feeds;
  return withConnection(server, async (connection) => {
    const [arrivals, committedAt] = await Promise.all([
      follow(consumerAtEnd(connection, feeds), busy.name, 0, count * busy.recordsEach),
      commitEvery({ count, intervalMs: 173, delayMs: 300 }, busy.commit),
    ]);
    return { bytes: 0, latenciesMs: deliveryTimes(committedAt, arrivals, busy.recordsEach) };
  });
}

export const mixed: Scenario = {
  name: 'mixed',
  title: 'One served and one forwarded partition',
  method:
    'The minimal client waits on both for ten waits of 500 ms, while Kafka counts its requests. Then each side gets 12 ' +
    'commits, fetched alone and together with the other. Every GET takes the same time.',
  seconds: 20,
  async run(rig) {
    const java = await javaOf(rig);
    const served = await storeFeed(rig.loader, 1, 1);
    const forwarded = await brokerFeed(rig.services, 1, rig.loader.batch(KIB));
    const time = async (label: string, work: (server: Server) => Promise<Intake>): Promise<Measurement[]> =>
      (await rig.race({ current: CURRENT }, { label, rounds: 1, profile: STEADY }, work)).current;

    const waits = rig.size(10, 4);
    const idle = await time('idle', (server) =>
      withConnection(server, async (connection) => {
        const consumer = consumerAtEnd(connection, [served, forwarded]);
        const before = await java.brokerRequests(rig.services.jmxPort);
        for (let wait = 0; wait < waits; wait++) await consumer.poll();
        return {
          bytes: 0,
          latenciesMs: [],
          count: (await java.brokerRequests(rig.services.jmxPort)) - before,
        };
      }),
    );
    rig.report(
      atMost(
        'Broker requests per idle wait',
        rate(
          idle,
          '',
          ({ count = 0 }) => count,
          () => waits,
        ),
        3,
      ),
    );

    const commits = rig.size(12, 4);
    for (const [side, busy, other] of [
      ['served', served, forwarded],
      ['forwarded', forwarded, served],
    ] as const) {
      const alone = await time(`${side} alone`, (server) => timeDeliveries(server, [busy], commits));
      const together = await time(`${side} with the other`, (server) =>
        timeDeliveries(server, [busy, other], commits),
      );
      const later = excess(latency(together, 100), latency(alone, 100));
      rig.report(atMost(`The slowest ${side} record, beyond its time alone`, later, 50));
    }
  },
};

export const forwarding: Scenario = {
  name: 'forwarding',
  title: 'Forwarded requests',
  method: 'The minimal client makes 2,000 requests of each kind, one after another. Batches are 1 KiB.',
  seconds: 14,
  async run(rig) {
    const batch = rig.loader.batch(KIB);
    const read = await fillKafkaTopic(rig.services, { partitions: 1, batch, bytes: KIB });
    const written = await fillKafkaTopic(rig.services, { partitions: 1, batch, bytes: 0 });
    const requests: Record<string, Ask> = {
      Produce: (connection) => produce(connection, written.name, 1, batch),
      Metadata: (connection) => connection.request(Metadata, 12, { topics: [{ name: read.name }] }),
      Fetch: (connection) => new Consumer(connection).seek(read.name, 0, 0).next(),
    };
    for (const [label, ask] of Object.entries(requests)) {
      const work = (server: Server): Promise<Intake> => timeRequests(server, rig.size(2000, 200), ask);
      // Otherwise the broker would compile its code in the baseline's turn.
      for (let pass = 0; pass < 3; pass++) await work(rig.broker);
      const { current, kafka } = await rig.race(
        { kafka: rig.broker, ...bothBuilds() },
        { label, rounds: 1, profile: 'instant' },
        work,
      );
      rig.report(
        atMost(`${label}: added at the median`, excess(latency(current, 50), latency(kafka, 50)), 0.3),
      );
    }
  },
};
