import { BASELINE, DEFAULTS } from '../contenders.js';
import { type Layout, MIXED, uniform } from '../data/layouts.js';
import { atLeast, type Row, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB } from '../stats.js';
import { loadCold, race, warmUpCold } from './backlogs.js';

const ORDINARY = 'Ordinary backlog';
const TENFOLD = 'Ten times the backlog';

const SHAPES: Readonly<Record<string, readonly [Layout, mib: number]>> = {
  '200-byte batches': [{ ...MIXED, batchBytes: 200 }, 1024],
  '1 MiB batches': [uniform(16, 8 * MIB, { perObject: 8, batchBytes: MIB }), 1024],
  'A topic of 1 partition': [uniform(1, 4 * MIB), 1024],
  'A topic of 5,000 partitions': [uniform(5000, 4 * MIB, { perObject: 64 }), 1024],
  [ORDINARY]: [MIXED, 1024],
  [TENFOLD]: [MIXED, 10_240],
};

export const wide: Scenario = {
  name: 'wide',
  title: 'Catch-up on other shapes of data, `standard`',
  method:
    'One consumer reads all partitions of a cold 1 GiB backlog flat out, to its end or for 2.5 s. Batches are 16 KiB ' +
    'unless stated, and an index row covers a partition’s run of batches in an object.',
  async run(rig) {
    const readers = await rig.startReaders({ baseline: BASELINE, default: DEFAULTS });
    await warmUpCold(rig, readers, 'standard');
    const rows: Row[] = [];
    const speeds = new Map<string, number>();
    for (const [label, [layout, mib]] of Object.entries(SHAPES)) {
      const results = await race(rig, label, readers, {
        profile: 'standard',
        rounds: rig.size(2, 1),
        maxSeconds: rig.size(2.5, 0.5),
        load: () => loadCold(rig, layout, mib / rig.size(1, 10)),
      });
      speeds.set(label, results.default.mibPerSecond);
      const gain = ratio(results.default.mibPerSecond, results.baseline.mibPerSecond, ' MiB/s');
      rows.push(atLeast(`${label}: speed over the baseline’s`, gain, 1));
    }
    const kept = ratio(speeds.get(TENFOLD) ?? 0, speeds.get(ORDINARY) ?? 0, ' MiB/s');
    return [...rows, atLeast(`${TENFOLD}: speed over the ordinary one’s`, kept, 0.9)];
  },
};
