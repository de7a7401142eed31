import { type Server, withConnections } from '../client/connection.js';
import { Consumer } from '../client/consumer.js';
import { readWithKafkajs } from '../client/kafkajs.js';
import { type Arrival, commitEvery, deliveryTimes, follow } from '../client/tail.js';
import { bothBuilds } from '../contenders.js';
import { brokerFeed, type Feed, storeFeed } from '../data/feeds.js';
import { excess, getsPerSecond, latency, ratio } from '../figures.js';
import type { Intake, Measurement } from '../measurement.js';
import { atMost, noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { KIB, times } from '../stats.js';
import { clientNamed, javaOf } from './clients.js';

/** `standard` without its spread, so that "one GET" is one number. */
export const STEADY = { firstByte: { medianMs: 27, sigma: 0 }, mibPerSecond: 80 } as const;
const GET_MS = STEADY.firstByte.medianMs + 1000 / STEADY.mibPerSecond;

/** Runs a real client that says when it is in place, and from then on commits. */
export async function tailWhileCommitting<Reading>(
  tail: (onPositioned: () => void) => Promise<Reading>,
  commit: () => Promise<number[]>,
): Promise<readonly [Reading, committedAt: number[]]> {
  const { promise: positioned, resolve: onPositioned } = Promise.withResolvers<void>();
  return Promise.all([tail(onPositioned), positioned.then(commit)]);
}

export const fresh: Scenario = {
  name: 'fresh',
  title: 'Commit to delivery',
  method:
    'A Java consumer and a kafkajs one wait on all 4 partitions of a topic. A 1 MiB object is committed every 127 ms, as ' +
    'two Inkless brokers would, 125 times a round. The time runs from just before a commit until a consumer has all of it.',
  seconds: 70,
  async run(rig) {
    const java = await javaOf(rig);
    await clientNamed(rig, 'kafkajs');
    const count = rig.size(125, 20);
    // Half of each turn's samples are Java's, and half are kafkajs's.
    const { current, release } = await rig.takeTurns(
      bothBuilds(),
      { rounds: 2, profile: 'standard' },
      async (build) => {
        const feed = await storeFeed(rig.loader, 4, 1);
        const { name: topic, partitions, recordsEach } = feed;
        const from = feed.endOffset();
        const perCommit = partitions * recordsEach;
        const endOffsets = times(partitions, () => from + count * recordsEach);
        const tailBoth = (server: Server) => (onPositioned: () => void) => {
          const [javaReady, kafkajsReady] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
          void Promise.all([javaReady.promise, kafkajsReady.promise]).then(onPositioned);
          return Promise.all([
            java.read(server, { topic, partitions, from, records: count * perCommit }, javaReady.resolve),
            readWithKafkajs(server, { topic, endOffsets, from }, kafkajsReady.resolve),
          ]);
        };
        return rig.withServer(build, (server) =>
          rig.measure([server], async () => {
            const [readings, committedAt] = await tailWhileCommitting(tailBoth(server), () =>
              commitEvery({ count, intervalMs: 127, delayMs: 100 }, feed.commit),
            );
            const latenciesMs = readings.flatMap(({ arrivals }) =>
              deliveryTimes(committedAt, arrivals, perCommit),
            );
            return { bytes: 0, latenciesMs, seconds: count * 0.127 };
          }),
        );
      },
    );
    const half = (turns: readonly Measurement[], place: number): Intake[] =>
      turns.map(({ latenciesMs }) => ({
        bytes: 0,
        latenciesMs: latenciesMs.slice(place * count, (place + 1) * count),
      }));
    for (const [place, client] of ['Java', 'kafkajs'].entries()) {
      const over = (percent: number) =>
        ratio(latency(half(current, place), percent), latency(half(release, place), percent));
      rig.report(atMost(`${client}: p99 over the release’s`, over(99), 0.65));
      if (place === 0) rig.report(noted(`${client}: p50 over the release’s`, over(50)));
    }
    rig.report(
      atMost(
        'More GETs a second than the release',
        excess(getsPerSecond(current), getsPerSecond(release)),
        10,
      ),
    );
  },
};

type Crowd = Readonly<{ consumers: number; commits: number; intervalMs: number }>;

/** Minimal clients wait on one partition each. */
function tailInCrowd(server: Server, feed: Feed, { consumers, commits, intervalMs }: Crowd): Promise<Intake> {
  return withConnections(server, consumers, async (connections) => {
    const tails = connections.map((connection, place): Promise<Arrival[]> => {
      const partition = place % feed.partitions;
      const consumer = new Consumer(connection).seek(feed.name, partition, feed.endOffset());
      return follow(consumer, feed.name, partition, commits * feed.recordsEach);
    });
    const schedule = { count: commits, intervalMs, delayMs: 1000 };
    const [committedAt, arrivals] = await Promise.all([
      commitEvery(schedule, feed.commit),
      Promise.all(tails),
    ]);
    return {
      bytes: 0,
      latenciesMs: arrivals.flatMap((each) => deliveryTimes(committedAt, each, feed.recordsEach)),
    };
  });
}

export const woken: Scenario = {
  name: 'woken',
  title: '1,000 consumers woken by one commit',
  method:
    'Each minimal client waits on one of 64 partitions, from a second before the first commit. Four times a second, 25 times ' +
    `a round, a 1 MiB object brings 16 KiB for each. Every GET takes ${GET_MS} ms. Kafka is sent the same in one produce ` +
    'request. The time includes what one client process takes over 1,000 answers.',
  seconds: 26,
  async run(rig) {
    // The interval is no multiple of the reader's poll, so that commits meet it at every phase.
    const crowd = { consumers: 1000, commits: rig.size(25, 5), intervalMs: 253 };
    const { current, release, kafka } = await rig.takeTurns(
      { kafka: rig.broker, ...bothBuilds() },
      { rounds: 1, profile: STEADY },
      async (entrant) => {
        const feed = await (entrant === rig.broker
          ? brokerFeed(rig.services, 64, rig.loader.batch(16 * KIB))
          : storeFeed(rig.loader, 64, 1));
        return rig.withServer(entrant, (server) =>
          rig.measure([server], () => tailInCrowd(server, feed, crowd)),
        );
      },
    );
    rig.report(
      atMost('Commit to delivery, p99', latency(current, 99), GET_MS + 30, 'one GET plus 30 ms'),
      noted('The release', latency(release, 99)),
      noted('Kafka, which needs no GET', latency(kafka, 99)),
    );
  },
};
