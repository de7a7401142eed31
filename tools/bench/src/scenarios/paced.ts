import { setTimeout as sleep } from 'node:timers/promises';
import { catchUp } from '../client/catch-up.js';
import { bothBuilds } from '../contenders.js';
import { uniform } from '../data/layouts.js';
import { latency, rate, ratio } from '../figures.js';
import { mergeIntakes } from '../measurement.js';
import { atMost, noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB, sum, times } from '../stats.js';

const CONSUMERS = 8;
const MIB_PER_SECOND = 13;
/** Longer than an answer from memory takes, and shorter than all but the quickest GETs. */
const WAITED_MS = 10;

export function paced(profile: 'stalls' | 'standard'): Scenario {
  const rounds = profile === 'stalls' ? 2 : 1;
  return {
    name: `paced-${profile}`,
    title: `Paced catch-up, ${profile === 'stalls' ? 'with assumed stalls' : 'no stalls'}`,
    method:
      `${CONSUMERS} minimal clients each read 104 MiB of a partition of their own at ${MIB_PER_SECOND} MiB/s, out of cold ` +
      `objects that hold 512 KiB of it. A fetch that takes over ${WAITED_MS} ms counts as having waited for a GET.`,
    seconds: 18 * rounds,
    async run(rig) {
      const spec = {
        layout: uniform(16, 8 * MIB),
        mib: rig.size(104, 26),
        age: 'cold',
        firstPartitionOnly: true,
      } as const;
      const backlogs = await Promise.all(times(CONSUMERS, () => rig.loader.addTopic(spec)));
      const { current, release } = await rig.race(bothBuilds(), { rounds, profile }, async (server) => {
        const intakes = await Promise.all(
          backlogs.map(async (backlog, place) => {
            // Spread over one interval, so that they do not fetch in step.
            await sleep((1000 * place) / CONSUMERS / MIB_PER_SECOND);
            return catchUp(server, backlog, { bytesPerSecond: MIB_PER_SECOND * MIB });
          }),
        );
        const later = intakes.flatMap(({ latenciesMs }) => latenciesMs.slice(1));
        return { ...mergeIntakes(intakes), count: sum(later.map((ms) => Number(ms > WAITED_MS))) };
      });
      const waited = rate(
        current,
        '%',
        ({ count = 0 }) => 100 * count,
        ({ latenciesMs }) => latenciesMs.length - CONSUMERS,
      );
      const what = 'Fetches after a consumer’s first that wait for a GET';
      rig.report(
        profile === 'stalls' ? atMost(what, waited, 0.3) : noted(what, waited),
        noted('p99 of all fetches over the release’s', ratio(latency(current, 99), latency(release, 99))),
      );
    },
  };
}
