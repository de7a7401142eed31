import { setTimeout as sleep } from 'node:timers/promises';
import { uniform } from '../data/layouts.js';
import type { LoadedTopic, Loader } from '../data/loader.js';
import { type Intake, mergeIntakes } from '../measurement.js';
import { MIB, times } from '../stats.js';
import { Connection } from './connection.js';
import { Consumer } from './consumer.js';

export type Tailing = Readonly<{
  topics: number;
  /** Of each topic. Every object is 1 MiB and holds them all. */
  partitions: number;
  /** For each topic. Each consumer takes one partition, and one of the ports, in turn. */
  consumers: number;
  /** For each topic. */
  commits: number;
  /** Between a topic's commits. The topics are staggered across it. */
  intervalMs: number;
}>;

/** The first fetches authorize each connection, which is no part of a delivery. */
const SETTLE_MS = 600;

/** Consumers that wait at the end of new topics, for commits that this process makes. */
export class Tail {
  private constructor(
    private readonly tailing: Tailing,
    private readonly offsetsPerCommit: number,
    private readonly feeds: readonly Readonly<{ topic: LoadedTopic; connections: readonly Connection[] }>[],
  ) {}

  static async open(loader: Loader, ports: readonly number[], tailing: Tailing): Promise<Tail> {
    const layout = uniform(tailing.partitions, MIB);
    const feeds = [];
    for (let count = 0; count < tailing.topics; count++) {
      const topic = await loader.addTopic({ layout, cycles: 0, age: 'hot' });
      const connections: Connection[] = [];
      for (let index = 0; index < tailing.consumers; index++) {
        connections.push(await Connection.open(ports[index % ports.length] ?? 0));
      }
      feeds.push({ topic, connections });
    }
    const batchesPerCommit = MIB / tailing.partitions / layout.batchBytes;
    return new Tail(tailing, batchesPerCommit * loader.batch(layout.batchBytes).records, feeds);
  }

  /** A latency runs from just before a commit until a consumer has its records. Call it once. */
  async run(): Promise<Intake> {
    const { topics, partitions, commits, intervalMs } = this.tailing;
    const firstCommitAt = performance.now() + SETTLE_MS + this.tailing.consumers;
    const runs = this.feeds.map(async ({ topic, connections }, place) => {
      const committedAt: number[] = [];
      const commit = async (): Promise<void> => {
        for (const count of times(commits, (index) => index + place / topics)) {
          await sleep(Math.max(0, firstCommitAt + count * intervalMs - performance.now()));
          committedAt.push(performance.now());
          await topic.append();
        }
      };
      const consume = async (connection: Connection, index: number): Promise<Intake> => {
        const consumer = new Consumer(connection, topic.name);
        const partition = index % partitions;
        const latenciesMs: number[] = [];
        consumer.positions.set(partition, 0);
        while (latenciesMs.length < commits) {
          await consumer.next();
          const delivered = Math.floor((consumer.positions.get(partition) ?? 0) / this.offsetsPerCommit);
          for (const at of committedAt.slice(latenciesMs.length, delivered)) {
            latenciesMs.push(performance.now() - at);
          }
        }
        return { bytes: consumer.bytes, checkedOffsets: consumer.checkedOffsets, latenciesMs };
      };
      const [intakes] = await Promise.all([Promise.all(connections.map(consume)), commit()]);
      return mergeIntakes(intakes);
    });
    try {
      return mergeIntakes(await Promise.all(runs));
    } finally {
      for (const connection of this.feeds.flatMap((feed) => feed.connections)) connection.close();
    }
  }
}
