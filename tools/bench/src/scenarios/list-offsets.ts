import { ListOffsets } from '@hedgerow/protocol';
import { seededRandom } from '@hedgerow/testkit/slow-store';
import { timeRequests } from '../client/requests.js';
import { DEFAULTS } from '../contenders.js';
import { uniform } from '../data/layouts.js';
import type { LoadedTopic } from '../data/loader.js';
import type { Intake } from '../measurement.js';
import { atMost, type Row, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB } from '../stats.js';

type Lookup = (topic: LoadedTopic, objects: number) => readonly [timestamp: number, offset: number];

export const listOffsets: Scenario = {
  name: 'list-offsets',
  title: 'ListOffsets',
  method:
    'One request after another, for one cold partition of 5,000 or 50,000 index rows. Times are drawn at random. The ' +
    'store has no delay, so a lookup by time, which opens a batch, takes one GET longer than shown.',
  async run(rig) {
    const reader = await rig.startReader('default', DEFAULTS);
    const load = async (cycles: number): Promise<readonly [LoadedTopic, number]> => [
      await rig.loader.addTopic({ layout: uniform(16, MIB), cycles, age: 'cold', firstPartitionOnly: true }),
      cycles,
    ];
    const topics = { short: await load(rig.size(5000, 500)), long: await load(rig.size(50_000, 5000)) };
    const random = seededRandom(rig.seed);
    const lookups: Record<string, Lookup> = {
      Earliest: () => [-2, 0],
      Latest: ({ endOffsets: [end = 0] }) => [-1, end],
      'By time': ({ firstCommitMs, endOffsets: [end = 0] }, objects) => {
        const object = Math.floor(random() * objects);
        return [firstCommitMs + object, (object * end) / objects];
      },
    };
    const rows: Row[] = [];
    for (const [label, lookup] of Object.entries(lookups)) {
      const ask = async ([topic, objects]: readonly [LoadedTopic, number]): Promise<Intake> => {
        const intake = await timeRequests(reader.port, rig.size(250, 25), async (connection) => {
          const [timestamp, offset] = lookup(topic, objects);
          const { topics: answers } = await connection.request(ListOffsets, 7, {
            topics: [{ name: topic.name, partitions: [{ partitionIndex: 0, timestamp: BigInt(timestamp) }] }],
          });
          const found = answers[0]?.partitions[0]?.offset;
          if (found !== BigInt(offset))
            throw new Error(`${label} gave offset ${found} where ${offset} was due`);
        });
        return { ...intake, checkedOffsets: intake.latenciesMs.length };
      };
      await ask(topics.short);
      const { short, long } = await rig.interleave(label, topics, rig.size(4, 1), (topic) =>
        rig.measure([reader], () => ask(topic)),
      );
      rows.push(
        atMost(`${label}: p50, ten times the rows over the fewer`, ratio(long.p50, short.p50, ' ms'), 2),
      );
    }
    return rows;
  },
};
