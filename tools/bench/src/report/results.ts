import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, machine, release, totalmem, type } from 'node:os';
import { join } from 'node:path';
import type { Summary } from '../measurement.js';
import type { Row } from '../rows.js';
import type { RunOptions } from '../scenario.js';
import { type CurvePoint, GIB } from '../stats.js';
import { renderReport } from './markdown.js';
import { renderPlot } from './plot.js';

export type Machine = Readonly<{
  cpu: string;
  cores: number;
  memoryGib: number;
  system: string;
  node: string;
}>;

/** Scenarios can be run apart, so each carries its own circumstances. */
export type ScenarioResult = Omit<RunOptions, 'directory'> &
  Readonly<{
    name: string;
    title: string;
    method: string;
    ranAt: string;
    seconds: number;
    machine: Machine;
    rows: readonly Row[];
    runs: readonly Summary[];
    curves: Readonly<Record<string, readonly CurvePoint[]>>;
  }>;

const START_MARKER = '<!-- bench:start -->';
const END_MARKER = '<!-- bench:end -->';

export function thisMachine(): Machine {
  return {
    cpu: cpus()[0]?.model.trim() ?? 'unknown',
    cores: availableParallelism(),
    memoryGib: Math.round(totalmem() / GIB),
    system: `${type()} ${release()} ${machine()}`,
    node: process.version,
  };
}

export function readResults(directory: string): ScenarioResult[] {
  const file = join(directory, 'benchmark.json');
  if (!existsSync(file)) return [];
  return JSON.parse(readFileSync(file, 'utf8'), (_, value) => value ?? Number.NaN).scenarios;
}

/** Later results replace earlier ones of the same name. Names that are not in `order` are dropped. */
export function mergeResults(results: readonly ScenarioResult[], order: readonly string[]): ScenarioResult[] {
  return order.flatMap((name) => results.findLast((result) => result.name === name) ?? []);
}

/** Writes benchmark.md, benchmark.json and latency.svg. */
export function writeResults(directory: string, scenarios: readonly ScenarioResult[]): void {
  mkdirSync(directory, { recursive: true });
  const shorten = (_: string, value: unknown): unknown =>
    typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value;
  writeFileSync(join(directory, 'benchmark.json'), `${JSON.stringify({ scenarios }, shorten, 1)}\n`);
  writeFileSync(join(directory, 'benchmark.md'), renderReport(scenarios));
  const plot = renderPlot(scenarios);
  if (plot) writeFileSync(join(directory, 'latency.svg'), plot);
}

/** `null` when the page lacks the markers. */
export function betweenMarkers(page: string, content: string): string | null {
  const start = page.indexOf(START_MARKER);
  const end = page.indexOf(END_MARKER, start);
  if (start < 0 || end < 0) return null;
  return `${page.slice(0, start)}${START_MARKER}\n\n${content}\n${page.slice(end)}`;
}
