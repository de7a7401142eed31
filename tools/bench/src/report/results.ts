import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { join } from 'node:path';
import type { RunOptions } from '../options.js';
import type { Row } from '../rows.js';
import { GIB } from '../stats.js';
import type { Summary } from './summary.js';

/** Scenarios can be run apart, so each carries its own circumstances. */
export type ScenarioResult = Readonly<{
  name: string;
  title: string;
  method: string;
  options: RunOptions;
  machine: string;
  ranAt: string;
  seconds: number;
  rows: readonly Row[];
  peaksMib: readonly number[];
  summaries: readonly Summary[];
}>;

const SUFFIX = '.result.json';

export function thisMachine(): string {
  const cores = `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}`;
  return `${cores}, ${Math.round(totalmem() / GIB)} GiB, ${type()}, Node ${process.versions.node}`;
}

export function readResults(directory: string): ScenarioResult[] {
  const files = existsSync(directory) ? readdirSync(directory).filter((file) => file.endsWith(SUFFIX)) : [];
  return files.map((file) => JSON.parse(readFileSync(join(directory, file), 'utf8')));
}

/** It replaces an earlier result of the same scenario. */
export function addResult(directory: string, result: ScenarioResult): void {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, result.name + SUFFIX), `${JSON.stringify(result, null, 1)}\n`);
}
