import { setTimeout as sleep } from 'node:timers/promises';
import { probe } from './baseline.js';
import { hedgerowsOf, type Rig } from './rig.js';

const SAMPLES = 120;
const LEAST_INTERVAL_MS = 1000;
/** Between the second quarter of a soak and the last. Caches fill and code is compiled in the first. */
const FLAT_WITHIN_BYTES = 2 * 2 ** 20;

export type HeapTrend = Readonly<{
  /** The median of each quarter's samples, in bytes. */
  quarters: readonly number[];
  growthBytes: number;
  isFlat: boolean;
}>;

/** Medians, because what clients have in flight makes single samples jump. Too few samples are never flat. */
export function trendOf(samples: readonly number[]): HeapTrend {
  const quarters = [0, 1, 2, 3].map((quarter) => {
    const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
    return part.sort((a, b) => a - b)[part.length >> 1] ?? Number.NaN;
  });
  const growthBytes = Number(quarters[3]) - Number(quarters[1]);
  return { quarters, growthBytes, isFlat: growthBytes <= FLAT_WITHIN_BYTES };
}

/** Measures each process's heap after a collection, again and again until `run` ends. By the name of the process. */
export async function watchHeaps(
  rig: Rig,
  durationMs: number,
  run: Promise<void>,
): Promise<Record<string, HeapTrend>> {
  const ended = new AbortController();
  const intervalMs = Math.max(durationMs / SAMPLES, LEAST_INTERVAL_MS);
  const watches = hedgerowsOf(rig).map(async ([name, hedgerow]) => {
    const samples: number[] = [];
    while (await sleep(intervalMs, true, { signal: ended.signal }).catch(() => false)) {
      // A frozen process gives none.
      const sample = await probe(hedgerow).catch(() => null);
      if (sample) samples.push(sample.heapBytes);
    }
    return [name, trendOf(samples)];
  });
  await run.finally(() => ended.abort());
  return Object.fromEntries(await Promise.all(watches));
}
