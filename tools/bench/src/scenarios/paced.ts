import { setTimeout as sleep } from 'node:timers/promises';
import { PROFILES } from '@hedgerow/testkit/slow-store';
import { catchUp } from '../client/catch-up.js';
import { BASELINE, DEFAULTS } from '../contenders.js';
import { uniform } from '../data/layouts.js';
import type { Backlog } from '../data/loader.js';
import { type Intake, type Measurement, mergeIntakes } from '../measurement.js';
import type { Reader, Rig } from '../rig.js';
import { atLeast, cpuToSpare, noted, ratio } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { MIB, percentile, sum, times } from '../stats.js';
import { rungOf, setThresholds, thresholdLadder, tune } from '../sweep.js';

const WORKLOAD = { profile: PROFILES.stalls, readBytes: MIB / 2, getsPerFetch: 2 };
const CONSUMERS_PER_READER = 4;
const PACE = 0.7;
/** A long catch-up starts once. These many short ones would otherwise fill the tail with their starts. */
const STARTING_FETCHES = 20;

/** A backlog for each of a reader's consumers. Readers share no cache, so all can use the same ones. */
async function loadBacklogs(rig: Rig, fetches: number): Promise<Backlog[]> {
  const cycles = fetches * WORKLOAD.getsPerFetch;
  const spec = { layout: uniform(16, 8 * MIB), cycles, age: 'cold', firstPartitionOnly: true } as const;
  return Promise.all(times(CONSUMERS_PER_READER, () => rig.loader.addTopic(spec)));
}

function consumeAll(
  readers: readonly Reader[],
  backlogs: readonly Backlog[],
  bytesPerSecond: number,
): Promise<Intake[]> {
  const consumers = readers.flatMap(({ port }) => backlogs.map((backlog) => ({ port, backlog })));
  return Promise.all(
    consumers.map(async ({ port, backlog }, place) => {
      // Spread over one interval, so that they do not fetch in step.
      await sleep((1000 * MIB * place) / consumers.length / bytesPerSecond);
      return catchUp(port, backlog, { bytesPerSecond });
    }),
  );
}

export const paced: Scenario = {
  name: 'paced',
  title: 'Catch-up at 70% of tuned’s top speed, `stalls`',
  method:
    'Each consumer reads its own partition out of cold 8 MiB objects of 16 partitions: two GETs a fetch. To gather ' +
    `10,000 fetches within the baseline’s rate limit, each contender is four readers with ${CONSUMERS_PER_READER} consumers each. ` +
    `Latency runs from request to answer. Each consumer’s first ${STARTING_FETCHES} fetches are counted apart. ` +
    'Before each trial of tuned’s sweep, the default readers make as many unmeasured fetches.',
  async run(rig) {
    const [fleetSize, rounds, fetches] = rig.size(
      [4, 2, STARTING_FETCHES + 315],
      [1, 1, STARTING_FETCHES + 5],
    );
    rig.progress('starting readers');
    const [tuned = [], adaptive = []] = await Promise.all(
      Object.entries({ tuned: BASELINE, default: DEFAULTS }).map(([name, settings]) =>
        Promise.all(times(fleetSize, (index) => rig.startReader(`${name} ${index + 1}`, settings))),
      ),
    );
    const run = async (readers: Reader[], count: number, bytesPerSecond: number): Promise<Measurement> => {
      const backlogs = await loadBacklogs(rig, count);
      return rig.measure(readers, async () =>
        mergeIntakes(await consumeAll(readers, backlogs, bytesPerSecond)),
      );
    };
    const topSpeed = async (label: string, count: number): Promise<number> => {
      rig.progress(label);
      await rig.useProfile('stalls', -3);
      // One reader, so that the CPU does not lower it.
      const { bytes, latenciesMs } = await run(tuned.slice(0, 1), count, Infinity);
      // Over the time that consumers spent fetching, so that waiting for the last to finish does not lower it.
      return (1000 * bytes) / sum(latenciesMs);
    };

    const ladder = thresholdLadder(WORKLOAD, rig.seed);
    await setThresholds(tuned, rungOf(ladder));
    const roughSpeed = await topSpeed('rough top speed', rig.size(40, 10));
    for (const readers of [tuned.slice(1), adaptive]) await run(readers, rig.size(30, 10), Infinity);
    const thresholds = await tune(rig, tuned, WORKLOAD, ladder, async () => {
      // Or tuned alone would start with compiled code.
      await run(adaptive, 64, PACE * roughSpeed);
      return run(tuned, 64, PACE * roughSpeed);
    });
    const speed = await rig.size(
      () => topSpeed('top speed', 64),
      async () => roughSpeed,
    )();

    const starts = new Map([tuned, adaptive].map((readers) => [readers, [] as number[]]));
    const results = await rig.interleave(
      'paced',
      { tuned, default: adaptive },
      rounds,
      async (readers, round) => {
        const backlogs = await loadBacklogs(rig, fetches);
        await rig.useProfile('stalls', round);
        return rig.measure(readers, async () => {
          const intakes = await consumeAll(readers, backlogs, PACE * speed);
          starts
            .get(readers)
            ?.push(...intakes.flatMap(({ latenciesMs }) => latenciesMs.slice(0, STARTING_FETCHES)));
          const latenciesMs = intakes.flatMap((intake) => intake.latenciesMs.slice(STARTING_FETCHES));
          return { ...mergeIntakes(intakes), latenciesMs };
        });
      },
    );
    rig.plot(results);
    const startP98 = (readers: Reader[]): number => percentile(starts.get(readers) ?? [], 98);
    return [
      atLeast('p99, tuned over default', ratio(results.tuned.p99, results.default.p99, ' ms'), 5),
      atLeast('p99.9, tuned over default', ratio(results.tuned.p999, results.default.p999, ' ms'), 5),
      noted(
        'p98 of the first fetches, tuned over default',
        ratio(startP98(tuned), startP98(adaptive), ' ms'),
      ),
      noted('Pace of each consumer', { value: (PACE * speed) / MIB, unit: ' MiB/s' }),
      thresholds,
      cpuToSpare(results),
    ];
  },
};
