import { PROFILES } from '@hedgerow/testkit/slow-store';
import { catchUp, reread } from '../client/catch-up.js';
import { BASELINE, COLD_SLOTS, DEFAULTS, SLOTS_ONLY, STAY_HOT } from '../contenders.js';
import { bytesOf, MIXED } from '../data/layouts.js';
import { mergeIntakes } from '../measurement.js';
import { atLeast, atMost, either, noted, type Row, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure, MIB, times } from '../stats.js';
import { loadCold, race, warmUpCold } from './backlogs.js';

const MIXED_OBJECTS = 'Objects are cold, 1 to 8 MiB, and mix 16 to 64 of the topic’s 64 partitions.';

/** MiB/s with every slot always busy, one GET an object, no spare byte and no stall. */
function slotCeiling(onePartition: boolean): number {
  const { firstByte, mibPerSecond } = PROFILES.standard;
  const reads = onePartition
    ? MIXED.cycle
        .flat()
        .filter(({ partition }) => partition === 0)
        .map((run) => [run])
    : MIXED.cycle;
  const mibPerRead = bytesOf(reads) / reads.length / MIB;
  const meanFirstByteSeconds = (firstByte.medianMs * Math.exp(firstByte.sigma ** 2 / 2)) / 1000;
  return (COLD_SLOTS * mibPerRead) / (meanFirstByteSeconds + mibPerRead / mibPerSecond);
}

export function flatOut(profile: 'standard' | 'stalls'): Scenario {
  return {
    name: `catch-up-${profile}`,
    title: `Catch-up flat out, \`${profile}\``,
    method:
      `${MIXED_OBJECTS} One consumer reads a new backlog to its end, or for 2.5 s, start included. What ${COLD_SLOTS} slots allow ` +
      'is worked out from the profile’s mean first byte and transfer rate, with one GET an object and no stalls. What ' +
      'the CPU allows is the same reader’s speed on a store with no delay.',
    async run(rig) {
      const { cached, instant, ...readers } = await rig.startReaders({
        baseline: BASELINE,
        default: DEFAULTS,
        'baseline, 16 slots': { ...BASELINE, ...SLOTS_ONLY },
        'default, 16 slots': SLOTS_ONLY,
        // Readers of their own, so that the contenders learn nothing from an instant store.
        cached: STAY_HOT,
        instant: SLOTS_ONLY,
      });
      await warmUpCold(rig, readers, profile);
      await warmUpCold(rig, { instant }, 'instant');
      const hot = await rig.loader.addTopic({ layout: MIXED, cycles: rig.size(8, 2), age: 'hot' });
      await catchUp(cached.port, hot);
      await reread(cached.port, hot, rig.size(1, 0));

      const rows: Row[] = [];
      for (const onePartition of [true, false]) {
        const shape = onePartition ? 'One partition' : 'All partitions';
        const mib = (onePartition ? 256 : 1024) / rig.size(1, 8);
        const course = {
          rounds: rig.size(2, 1),
          maxSeconds: rig.size(2.5, 0.5),
          load: () => loadCold(rig, MIXED, mib, onePartition),
        };
        const results = await race(rig, shape, readers, { ...course, profile });
        const { cpu } = await race(
          rig,
          `${shape}, 16 slots and an instant store`,
          { cpu: instant },
          { ...course, rounds: 1, profile: 'instant' },
        );
        const { cache } = await rig.compare(
          shape,
          { cache: cached },
          { rounds: 1, profile: 'instant' },
          (port) => reread(port, hot, rig.size(1.5, 0.1), onePartition ? { partitions: [0] } : {}),
        );
        const speed = results.default.mibPerSecond;
        const slotted = results['default, 16 slots'].mibPerSecond;
        const slots = slotCeiling(onePartition);
        const ceiling = {
          value: slotted / Math.min(slots, cpu.mibPerSecond),
          unit: 'x',
          from: `${figure(slotted)} MiB/s; slots allow ${figure(slots)}, the CPU ${figure(cpu.mibPerSecond)}`,
        };
        rows.push(
          either(
            atLeast(
              `${shape}: speed over the baseline’s`,
              ratio(speed, results.baseline.mibPerSecond, ' MiB/s'),
              5,
            ),
            atLeast('over the cache’s', ratio(speed, cache.mibPerSecond, ' MiB/s'), 0.9),
          ),
          atMost(
            `${shape}: GETs per GiB over the baseline’s`,
            ratio(results.default.getsPerGib, results.baseline.getsPerGib, ''),
            1,
          ),
          atLeast(`${shape}, 16 slots: speed over what is allowed`, ceiling, 0.85),
          noted(
            `${shape}, 16 slots: speed over the baseline’s`,
            ratio(slotted, results['baseline, 16 slots'].mibPerSecond, ' MiB/s'),
          ),
        );
      }
      return rows;
    },
  };
}

const MEMBERS = 8;

export const group: Scenario = {
  name: 'group',
  title: 'A group of 8 catching up on 64 partitions, `standard`',
  method:
    `${MIXED_OBJECTS} The members start together and read to the end. Their partitions are assigned in ranges, as the ` +
    'Java consumer does by default, or in turn, as kafkajs does.',
  async run(rig) {
    const readers = await rig.startReaders({ baseline: BASELINE, default: DEFAULTS });
    await warmUpCold(rig, readers, 'standard');
    const each = MIXED.partitions / MEMBERS;
    const assignors = {
      'In ranges': (member: number) => times(each, (place) => member * each + place),
      'In turn': (member: number) => times(each, (place) => member + place * MEMBERS),
    };
    const rows: Row[] = [];
    for (const [label, assign] of Object.entries(assignors)) {
      const backlog = await loadCold(rig, MIXED, rig.size(1024, 64));
      const results = await rig.compare(label, readers, { rounds: 1, profile: 'standard' }, async (port) =>
        mergeIntakes(
          await Promise.all(
            times(MEMBERS, (member) => catchUp(port, backlog, { partitions: assign(member) })),
          ),
        ),
      );
      const { baseline, default: shared } = results;
      rows.push(
        atLeast(
          `${label}: GETs per GiB, baseline over default`,
          ratio(baseline.getsPerGib, shared.getsPerGib, ''),
          4,
        ),
        atMost(
          `${label}: bytes downloaded per byte delivered`,
          { value: shared.downloadedPerDelivered, unit: '' },
          1.2,
        ),
        noted(
          `${label}: speed over the baseline’s`,
          ratio(shared.mibPerSecond, baseline.mibPerSecond, ' MiB/s'),
        ),
      );
    }
    return rows;
  },
};
