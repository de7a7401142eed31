import { readFileSync, writeFileSync } from 'node:fs';
import { eventually } from '@hedgerow/testkit/services';
import { drawTiming, type LatencyProfile, seededRandom } from '@hedgerow/testkit/slow-store';
import { hedgingAt, type Thresholds } from './contenders.js';
import type { Measurement } from './measurement.js';
import type { Reader, Result, Rig } from './rig.js';
import { noted, type Row } from './rows.js';
import { figure, percentileOfSorted, sortedCopy, times } from './stats.js';

export const MAX_EXTRA_GETS_PERCENT = 5;

export type Workload = Readonly<{ profile: LatencyProfile; readBytes: number; getsPerFetch: number }>;

const DRAWS = 30_000;
const LADDER_BUDGETS_PERCENT = [5, 4.7, 4.4, 4, 3.6, 3.2, 2.6, 2];
/** Real reads take longer than drawn ones, which on a fast store can put every simulated pair over the limit. */
const LADDER_STRETCHES = [1.2, 1.5, 2];
const FIRST_RUNG = 2;
const MAX_TRIALS = 4;
/** Lets a p99.9 that is ten times lower make up for 2% of p99, so that a near tie never keeps a long tail. */
const FAR_TAIL_WEIGHT = 0.01;
const GRID_PERCENTILES = [95, 95.4, 95.8, 96.2, 96.6, 97, 97.5, 98, 98.5];
const GRID_TOTAL_FACTORS = [1, 1.15, 1.3, 1.6, 2, 3];

/**
 * Plays a grid of threshold pairs against draws from the profile, and keeps the best under each
 * budget of extra GETs. The first rung has the lowest p99, and hedges most.
 */
export function thresholdLadder({ profile, readBytes, getsPerFetch }: Workload, seed: number): Thresholds[] {
  const random = seededRandom(seed);
  const draw = (): Thresholds => {
    const { firstByteMs, bytesPerMs, midBodyStall } = drawTiming(profile, random, 0);
    return { firstByteMs, totalMs: firstByteMs + readBytes / bytesPerMs + (midBodyStall?.ms ?? 0) };
  };
  const reads = times(DRAWS, () => ({ primary: draw(), hedge: draw() }));
  const firstBytes = sortedCopy(reads.map(({ primary }) => primary.firstByteMs));
  const transferMs = readBytes / drawTiming(profile, random, 0).bytesPerMs;
  const grid = GRID_PERCENTILES.flatMap((percent) => {
    const firstByteMs = Math.ceil(percentileOfSorted(firstBytes, percent));
    const totalMs = Math.ceil(firstByteMs + transferMs);
    return [
      { firstByteMs, totalMs: 0 },
      { firstByteMs: 0, totalMs },
      ...GRID_TOTAL_FACTORS.map((factor) => ({ firstByteMs, totalMs: Math.ceil(totalMs * factor) })),
    ];
  });
  const played = grid.map((thresholds) => {
    let hedges = 0;
    const latenciesMs = reads.map(({ primary, hedge }) => {
      const isSilent = thresholds.firstByteMs > 0 && primary.firstByteMs > thresholds.firstByteMs;
      const hedgeAtMs = isSilent ? thresholds.firstByteMs : thresholds.totalMs || Infinity;
      if (hedgeAtMs < primary.totalMs) hedges++;
      return Math.min(primary.totalMs, hedgeAtMs + hedge.totalMs);
    });
    const sorted = sortedCopy(latenciesMs);
    // A fetch waits for the slowest of its reads.
    const ofFetches = (share: number): number =>
      percentileOfSorted(sorted, 100 * share ** (1 / getsPerFetch));
    const score = ofFetches(0.99) * ofFetches(0.999) ** FAR_TAIL_WEIGHT;
    return { thresholds, score, extraPercent: (100 * hedges) / DRAWS };
  });
  played.sort((a, b) => a.score - b.score);
  const best = LADDER_BUDGETS_PERCENT.flatMap(
    (budget) => played.find(({ extraPercent }) => extraPercent <= budget)?.thresholds ?? [],
  );
  const stretched = best.slice(-1).flatMap(({ firstByteMs, totalMs }) =>
    LADDER_STRETCHES.map((factor) => ({
      firstByteMs: Math.ceil(firstByteMs * factor),
      totalMs: Math.ceil(totalMs * factor),
    })),
  );
  return [...new Set(best), ...stretched];
}

export function rungOf(ladder: readonly Thresholds[], rung = FIRST_RUNG): Thresholds {
  const thresholds = ladder[Math.min(rung, ladder.length - 1)];
  if (!thresholds) throw new Error('No pair of thresholds keeps within the limit on extra GETs');
  return thresholds;
}

export async function setThresholds(readers: readonly Reader[], thresholds: Thresholds): Promise<void> {
  const lines = Object.entries(hedgingAt(thresholds));
  for (const { process } of readers) {
    const reloads = async (): Promise<number> =>
      (await process.metrics()).sum('hedgerow_config_reloads_total', { outcome: 'applied' });
    const before = await reloads();
    const text = readFileSync(process.file, 'utf8').replace(/^inkless\.fetch\.hedge\..*\n/gm, '');
    writeFileSync(process.file, text + lines.map(([key, value]) => `${key}=${value}\n`).join(''));
    process.signal('SIGHUP');
    await eventually(async () => (await reloads()) > before);
  }
}

export function extraGetsPercent({ gets, samples }: Result, getsPerFetch = 1): number {
  return 100 * (gets / (samples * getsPerFetch) - 1);
}

const describe = ({ firstByteMs, totalMs }: Thresholds): string =>
  `first byte ${firstByteMs ? `${firstByteMs} ms` : 'off'}, total ${totalMs ? `${totalMs} ms` : 'off'}`;

/**
 * Bisects the ladder on the real workload, and leaves the readers on the best rung that kept within the limit on
 * extra GETs. A trial's own p99 is too noisy to choose by: it would often favour a worse rung, and so the product.
 */
export async function tune(
  rig: Rig,
  readers: readonly Reader[],
  workload: Workload,
  ladder: readonly Thresholds[],
  run: () => Promise<Measurement>,
): Promise<Row> {
  let [lowest, chosen] = [0, rig.size(ladder.length, FIRST_RUNG)];
  let basis = rig.size('no pair kept within the limit', 'simulated only');
  for (let trial = 0; trial < rig.size(MAX_TRIALS, 0) && lowest < chosen; trial++) {
    const rung = trial === 0 ? FIRST_RUNG : (lowest + chosen) >> 1;
    const label = `sweep: ${describe(rungOf(ladder, rung))}`;
    rig.progress(label);
    await setThresholds(readers, rungOf(ladder, rung));
    await rig.useProfile(workload.profile, -2 - trial);
    const extra = extraGetsPercent(rig.record(label, await run()), workload.getsPerFetch);
    if (extra > MAX_EXTRA_GETS_PERCENT) lowest = rung + 1;
    else [chosen, basis] = [rung, `${figure(extra)}% extra GETs in the sweep`];
  }
  const thresholds = rungOf(ladder, chosen);
  await setThresholds(readers, thresholds);
  return noted('Tuned thresholds', `${describe(thresholds)} (${basis})`);
}
