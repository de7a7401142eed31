import { readFileSync, writeFileSync } from 'node:fs';
import { eventually } from '@hedgerow/testkit/services';
import { drawTiming, type LatencyProfile, seededRandom } from '@hedgerow/testkit/slow-store';
import { hedgingAt, type Thresholds } from './contenders.js';
import type { Measurement } from './measurement.js';
import type { Reader, Result, Rig } from './rig.js';
import { noted, type Row } from './rows.js';
import { figure, percentile, percentileOfSorted, sortedCopy, times } from './stats.js';

export const MAX_EXTRA_GETS_PERCENT = 5;

export type Workload = Readonly<{ profile: LatencyProfile; readBytes: number; getsPerFetch: number }>;

const DRAWS = 30_000;
/** Real reads take a little longer than drawn ones and so hedge more: hence the budgets well under the limit. */
const SHORTLIST_BUDGETS_PERCENT = [2, 3, 3.7, 4.4, 5];
const GRID_PERCENTILES = [94, 95, 95.5, 96, 96.5, 97, 97.5, 98, 98.5, 98.8, 99.5];
const GRID_TOTAL_FACTORS = [1, 1.15, 1.3, 1.6, 2, 3];

/** Plays a grid of threshold pairs against draws from the profile, and keeps the best under each budget. */
export function shortlist({ profile, readBytes, getsPerFetch }: Workload, seed: number): Thresholds[] {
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
    // A fetch waits for the slowest of its reads.
    const p99 = percentile(latenciesMs, 100 * 0.99 ** (1 / getsPerFetch));
    return { thresholds, p99, extraPercent: (100 * hedges) / DRAWS };
  });
  played.sort((a, b) => a.p99 - b.p99 || a.thresholds.totalMs - b.thresholds.totalMs);
  const best = SHORTLIST_BUDGETS_PERCENT.flatMap(
    (budget) => played.find(({ extraPercent }) => extraPercent <= budget)?.thresholds ?? [],
  );
  return [...new Set(best)];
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
 * Runs the shortlist for real, and leaves the readers on the pair with the lowest p99 within the limit on extra
 * GETs. The quick form takes the middle of the shortlist unmeasured.
 */
export async function tune(
  rig: Rig,
  readers: readonly Reader[],
  workload: Workload,
  run: () => Promise<Measurement>,
): Promise<Row> {
  const candidates = shortlist(workload, rig.seed);
  const trials = [];
  for (const thresholds of rig.size(candidates, [])) {
    rig.progress(`sweep: ${describe(thresholds)}`);
    await setThresholds(readers, thresholds);
    await rig.useProfile(workload.profile, -2);
    const result = rig.record(`sweep: ${describe(thresholds)}`, await run());
    trials.push({ thresholds, p99: result.p99, extra: extraGetsPercent(result, workload.getsPerFetch) });
  }
  // If none keeps within the limit, the nearest to it stands.
  const excess = ({ extra }: { extra: number }): number => Math.max(0, extra - MAX_EXTRA_GETS_PERCENT);
  const [best] = trials.sort((a, b) => excess(a) - excess(b) || a.p99 - b.p99);
  const thresholds = best?.thresholds ?? candidates[candidates.length >> 1];
  if (!thresholds) throw new Error('No pair of thresholds keeps within the limit on extra GETs');
  await setThresholds(readers, thresholds);
  const basis = best ? `${figure(best.extra)}% extra GETs in the sweep` : 'simulated only';
  return noted('Tuned thresholds', `${describe(thresholds)} (${basis})`);
}
