import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from '@hedgerow/testkit/slow-store';
import { seekAndFetch } from '../client/seeks.js';
import { bothBuilds, type Contender, STAY_HOT } from '../contenders.js';
import { BUSY_TOPIC, ONE_BUSY } from '../data/layouts.js';
import type { LoadedTopic } from '../data/loader.js';
import { downloadedPerDelivered, latency, rate, ratio } from '../figures.js';
import { type Intake, type Measurement, mergeIntakes } from '../measurement.js';
import { atLeast, atMost, noHigher, noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB, shuffled, times } from '../stats.js';
import { javaOf } from './clients.js';

/** Long enough for the reads that a fetch has set off to be counted. */
const SETTLING_MS = 400;

/** The first offset of each object of partition 0, in order. */
function objectOffsets({ objects, endOffsets: [end = 0] }: LoadedTopic): number[] {
  return times(objects, (object) => (object * end) / objects);
}

export const waste: Scenario = {
  name: 'waste',
  title: 'Consumers that don’t read on',
  method:
    'A cold partition of 4 GiB in rows of 256 KiB. Four minimal clients seek at random before each of 200 fetches. ' +
    'Then 10 Java consumers, one after another, each seek, poll once and close.',
  seconds: 17,
  async run(rig) {
    const java = await javaOf(rig);
    const topic = await rig.loader.addTopic({
      layout: BUSY_TOPIC,
      mib: 4096,
      age: 'cold',
      firstPartitionOnly: true,
    });
    const offsets = shuffled(objectOffsets(topic), seededRandom(rig.seed));
    const settled = (intake: Intake): Promise<Intake> => sleep(SETTLING_MS, intake);

    const seeking = { topic: topic.name, offsets: offsets.slice(0, rig.size(200, 40)), consumers: 4 };
    const seeks = await rig.race(bothBuilds(), { label: 'seeks', rounds: 1, profile: 'standard' }, (server) =>
      seekAndFetch(server, seeking).then(settled),
    );
    const visits = offsets.slice(0, rig.size(10, 4));
    const leaves = await rig.race(
      bothBuilds(),
      { label: 'leaves', rounds: 1, profile: 'standard' },
      async (server) => {
        for (const from of visits)
          await java.read(server, { topic: topic.name, partitions: 1, from, records: 1 });
        return settled(mergeIntakes([]));
      },
    );
    const perVisit = (turns: readonly Measurement[]) =>
      rate(
        turns,
        ' MiB',
        (turn) => turn.downloadedBytes / MIB,
        () => visits.length,
      );
    rig.report(
      noted(
        'Random seeks: bytes downloaded per byte delivered, over the release’s',
        ratio(downloadedPerDelivered(seeks.current), downloadedPerDelivered(seeks.release)),
      ),
      noted(
        'One poll, then gone: downloaded, over the release’s',
        ratio(perVisit(leaves.current), perVisit(leaves.release)),
      ),
    );
  },
};

const UNHEDGED: Contender = { build: 'current', settings: { ...STAY_HOT, 'reader.hedge.budget.percent': 0 } };

export function hotMisses(profile: 'stalls' | 'standard'): Scenario {
  const hasStalls = profile === 'stalls';
  const fetches = hasStalls ? 1000 : 500;
  return {
    name: `hot-${profile}`,
    title: `Hot cache misses, ${hasStalls ? 'with assumed stalls' : 'no stalls'}`,
    method:
      `16 minimal clients make ${fetches} fetches a round. Each seeks back to a hot object that the reader has never ` +
      'read, and takes 1 MiB from it with one GET. Unhedged is this build with no budget for hedges.',
    seconds: hasStalls ? 36 : 16,
    async run(rig) {
      const spec = {
        layout: ONE_BUSY,
        mib: rig.size(fetches, 200),
        age: 'hot',
        firstPartitionOnly: true,
      } as const;
      const topic = await rig.loader.addTopic(spec);
      const seeking = { topic: topic.name, offsets: objectOffsets(topic).reverse(), consumers: 16 };
      const { current, release, unhedged } = await rig.race(
        { ...bothBuilds(STAY_HOT), unhedged: UNHEDGED },
        { rounds: 2, profile },
        (server) => seekAndFetch(server, seeking),
      );
      const gain = ratio(latency(unhedged, 99), latency(current, 99));
      const extraGets = rate(
        current,
        '%',
        ({ gets }) => 100 * (gets - topic.objects),
        () => topic.objects,
      );
      rig.report(
        hasStalls ? atLeast('p99 unhedged over hedged', gain, 4) : noted('p99 unhedged over hedged', gain),
        noHigher('p99 over the release’s', latency(current, 99), latency(release, 99)),
        atMost('Extra GETs', extraGets, 5),
      );
    },
  };
}
