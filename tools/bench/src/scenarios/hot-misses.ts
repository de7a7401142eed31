import { PROFILES } from '@hedgerow/testkit/slow-store';
import { Misses } from '../client/misses.js';
import { BASELINE, STAY_HOT } from '../contenders.js';
import { bytesOf, ONE_BUSY } from '../data/layouts.js';
import { atLeast, atMost, cpuToSpare, noted, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { extraGetsPercent, MAX_EXTRA_GETS_PERCENT, thresholdLadder, tune } from '../sweep.js';

export function hotMisses(profile: 'stalls' | 'standard' | 'express'): Scenario {
  // Enough to gather samples quickly, and too few to make the CPU the limit.
  const consumers = profile === 'express' ? 2 : 8;
  return {
    name: `hot-${profile}`,
    title: `Hot cache misses, \`${profile}\``,
    method:
      `${consumers} consumers fetch back to back. Each fetch seeks to a 1.2 MiB hot object of 16 partitions that its ` +
      'reader has never read, and takes the 1 MiB of one partition from it. Unhedged is the baseline. ' +
      'Before each trial of tuned’s sweep, the others make as many unmeasured fetches.',
    async run(rig) {
      const [rounds, fetches] = rig.size([4, profile === 'stalls' ? 750 : 500], [1, 100]);
      const misses = await Misses.load(rig.loader, rig.size(9000, 200));
      const readers = await rig.startReaders({
        unhedged: { ...BASELINE, ...STAY_HOT },
        tuned: { ...BASELINE, ...STAY_HOT },
        default: STAY_HOT,
      });
      await rig.warmUp(readers, profile, (port) =>
        misses.sample(port, { consumers, fetches: rig.size(300, 12) }),
      );
      const workload = { profile: PROFILES[profile], readBytes: bytesOf(ONE_BUSY.cycle), getsPerFetch: 1 };
      const ladder = thresholdLadder(workload, rig.seed);
      const trial = { consumers, fetches: 1000 };
      const thresholds = await tune(rig, [readers.tuned], workload, ladder, async () => {
        // Or tuned alone would start with a full cache and compiled code.
        for (const { port } of [readers.unhedged, readers.default]) await misses.sample(port, trial);
        return rig.measure([readers.tuned], () => misses.sample(readers.tuned.port, trial));
      });
      const results = await rig.compare('misses', readers, { rounds, profile }, (port) =>
        misses.sample(port, { consumers, fetches }),
      );
      rig.plot(results);
      const gain = ratio(results.unhedged.p99, results.default.p99, ' ms');
      return [
        profile === 'stalls'
          ? atLeast('p99, unhedged over default', gain, 4)
          : noted('p99, unhedged over default', gain),
        atMost('p99, default over tuned', ratio(results.default.p99, results.tuned.p99, ' ms'), 1.15),
        atMost(
          'Extra GETs, default',
          { value: extraGetsPercent(results.default), unit: '%' },
          MAX_EXTRA_GETS_PERCENT,
        ),
        noted('Extra GETs, tuned', { value: extraGetsPercent(results.tuned), unit: '%' }),
        thresholds,
        cpuToSpare(results),
      ];
    },
  };
}
