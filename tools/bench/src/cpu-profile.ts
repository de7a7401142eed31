import { readdirSync, readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { basename, join } from 'node:path';
import { sum } from './stats.js';

const SHOWN_FUNCTIONS = 25;

/** The functions with the most time of their own, over all the profiles in a directory. */
export function busiestFunctions(directory: string): string {
  const samples = new Map<string, number>();
  for (const file of readdirSync(directory)) {
    const { nodes }: Profiler.Profile = JSON.parse(readFileSync(join(directory, file), 'utf8'));
    for (const { callFrame, hitCount = 0 } of nodes) {
      const { functionName, url, lineNumber } = callFrame;
      const name = `${functionName || '(anonymous)'}${url && `  ${basename(url)}:${lineNumber + 1}`}`;
      if (functionName !== '(idle)') samples.set(name, (samples.get(name) ?? 0) + hitCount);
    }
  }
  const total = sum([...samples.values()]);
  return [...samples]
    .sort((a, b) => b[1] - a[1])
    .slice(0, SHOWN_FUNCTIONS)
    .map(([name, count]) => `${((100 * count) / total).toFixed(1).padStart(6)}%  ${name}\n`)
    .join('');
}
