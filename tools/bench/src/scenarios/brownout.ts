import { PROFILES } from '@hedgerow/testkit/slow-store';
import { Misses } from '../client/misses.js';
import { BASELINE, STAY_HOT } from '../contenders.js';
import type { Measurement } from '../measurement.js';
import type { Reader } from '../rig.js';
import { atMost, cpuToSpare, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure } from '../stats.js';

const LOAD = { consumers: 24, intervalMs: 300 };
const RECOVERY_SECONDS = 30;
const NORMAL_WITHIN = 1.25;

export const brownout: Scenario = {
  name: 'brownout',
  title: 'Hot cache misses in a `brownout`',
  method:
    `Both readers run at once, through the same episode, each with ${LOAD.consumers} consumers that fetch at most every ` +
    `${LOAD.intervalMs} ms. GETs, as each reader counts them, and latency are those of the episode alone. The hedge ` +
    `threshold is normal again once it is within ${NORMAL_WITHIN}x of what it was before.`,
  async run(rig) {
    const episode = { ...PROFILES.brownout.episode, ...rig.size({}, { startMs: 1000, durationMs: 1500 }) };
    const misses = await Misses.load(rig.loader, 8000);
    const readers = await rig.startReaders({ unhedged: { ...BASELINE, ...STAY_HOT }, default: STAY_HOT });
    const thresholdMs = async (): Promise<number> =>
      1000 * (await readers.default.process.metrics()).sum('hedgerow_hedge_threshold_seconds');
    const load = async (reader: Reader, seconds: number): Promise<Measurement> => {
      const gets = async (): Promise<number> =>
        (await reader.process.metrics()).sum('hedgerow_store_requests_total');
      const before = await gets();
      const measurement = await rig.measure([reader], () => misses.sample(reader.port, { ...LOAD, seconds }));
      return { ...measurement, gets: (await gets()) - before, downloadedBytes: Number.NaN };
    };
    const loadBoth = (ms: number): Promise<[Measurement, Measurement]> =>
      Promise.all([load(readers.unhedged, ms / 1000), load(readers.default, ms / 1000)]);

    rig.progress('before the episode');
    await rig.useProfile('standard');
    await loadBoth(episode.startMs);
    const normalMs = await thresholdMs();

    rig.progress('in the episode');
    await rig.useProfile({ ...PROFILES.brownout, episode: { ...episode, startMs: 0 } }, 1);
    const endsAt = performance.now() + episode.durationMs;
    const during = await loadBoth(episode.durationMs);
    const unhedged = rig.record('episode: unhedged', during[0]);
    const adaptive = rig.record('episode: default', during[1]);
    const raisedMs = await thresholdMs();

    rig.progress('after the episode');
    const secondsSince = (): number => (performance.now() - endsAt) / 1000;
    const isNormal = async (): Promise<boolean> => (await thresholdMs()) <= normalMs * NORMAL_WITHIN;
    while (!(await isNormal()) && secondsSince() <= rig.size(RECOVERY_SECONDS, 0)) {
      await load(readers.default, 1);
    }
    const recovery = {
      value: rig.size(secondsSince(), Number.NaN),
      unit: ' s',
      from: `${figure(normalMs)} ms before, ${figure(raisedMs)} at its end, ${figure(await thresholdMs())} then`,
    };
    return [
      atMost(
        'GETs per fetch, default over unhedged',
        ratio(adaptive.gets / adaptive.samples, unhedged.gets / unhedged.samples, ''),
        1.15,
      ),
      atMost('p99, default over unhedged', ratio(adaptive.p99, unhedged.p99, ' ms'), 1),
      atMost('Time until the threshold is normal', recovery, RECOVERY_SECONDS),
      cpuToSpare({ unhedged, adaptive }),
    ];
  },
};
