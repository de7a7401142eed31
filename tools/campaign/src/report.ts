import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Arena } from './arena.js';
import type { Levels } from './baseline.js';
import type { HeapTrend } from './heap-watch.js';
import { processesOf } from './rig.js';
import type { SeedResult } from './run-seed.js';
import { FAULTS, type Step } from './schedule.js';

const SHOWN_VIOLATIONS = 10;
const SHOWN_STEPS = 40;

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;
const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(0)} MiB`;
const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

export function describeSeed(
  { setup, rig }: Arena,
  { seed, checker, steps, work, heaps, elapsedMs }: SeedResult,
): string {
  const { acknowledged, delivered, commits, transactions } = checker.counts;
  const verdict = checker.violations.length === 0 ? 'passed' : 'FAILED';
  return (
    `Seed ${seed} (${setup}) ${verdict} in ${seconds(elapsedMs)}: ${steps.filter(({ struck }) => struck).length} faults hit, ` +
    `${acknowledged} records acknowledged, ${delivered} deliveries and ${commits} commits checked, ` +
    `${work.hot} hot and ${work.cold} cold reads` +
    (rig.archive ? `, ${transactions} transactions, ${Math.round(work.mergedBytes / 1024)} KiB merged` : '') +
    Object.entries(heaps)
      .map(([name, trend]) => `\n  ${describeHeap(name, trend)}`)
      .join('')
  );
}

function describeHeap(name: string, { quarters, isFlat }: HeapTrend): string {
  const sizes = quarters.map((bytes) => (bytes / 2 ** 20).toFixed(1)).join(', ');
  return `The ${name}'s heap is ${isFlat ? 'flat' : 'NOT flat'}: ${sizes} MiB in the four quarters of the run`;
}

export function describeLevels({ baseline }: Arena, { levels }: SeedResult): string {
  const describe = (of: Levels | undefined): string =>
    of
      ? `${of.descriptors} descriptors, ${of.pooledSockets} pooled sockets, ${of.timers} timers, ` +
        `heap ${mebibytes(of.heapBytes)}, resident ${mebibytes(of.residentBytes)}`
      : 'not measured';
  return Object.keys(baseline)
    .map(
      (name) =>
        `  ${name} at first: ${describe(baseline[name])}\n  ${name} at last:  ${describe(levels[name])}`,
    )
    .join('\n');
}

function describeStep({ fault, plannedMs, startedMs, endedMs = 0, struck = 0 }: Step): string {
  const outcome =
    startedMs === undefined
      ? 'not reached'
      : `${seconds(startedMs)} to ${seconds(endedMs)}, ${fault.strikes}: ${struck}`;
  return `  ${seconds(plannedMs).padStart(8)}  ${fault.name.padEnd(30)} ${outcome}`;
}

/** Also saves the logs. */
export function reportFailure(
  { rig }: Arena,
  { seed, checker, steps, clientLog }: SeedResult,
  rerun: string,
): string {
  const directory = mkdtempSync(join(tmpdir(), `hedgerow-campaign-${seed}-`));
  const violations = checker.violations.map(({ rule, detail }) => `  ${rule}: ${detail}`);
  const schedule = steps.map(describeStep);
  const logs = { violations, schedule, clients: clientLog };
  for (const [name, lines] of Object.entries(logs))
    writeFileSync(join(directory, `${name}.log`), lines.join('\n'));
  for (const [name, service] of processesOf(rig))
    writeFileSync(join(directory, `${name}.log`), service.output());
  const shown = violations.slice(0, SHOWN_VIOLATIONS);
  const begun = steps.filter(({ startedMs }) => startedMs !== undefined);
  const latest =
    steps.length > SHOWN_STEPS ? ['  ...', ...begun.slice(-SHOWN_STEPS).map(describeStep)] : schedule;
  return [...shown, 'Schedule:', ...latest, `Logs: ${directory}`, `Again: ${rerun}`].join('\n');
}

export function tabulateFaults(steps: readonly Step[]): string {
  const row = (name: string, ...cells: (string | number)[]): string =>
    name.padEnd(30) + cells.map((cell) => String(cell).padStart(10)).join('');
  const rows = FAULTS.map((fault) => {
    const struck = steps.flatMap((step) => (step.fault === fault ? (step.struck ?? []) : []));
    return `${row(fault.name, struck.length, struck.filter(Boolean).length, sum(struck))} ${fault.strikes}`;
  });
  return [row('Fault', 'Injected', 'Hit', 'Struck'), ...rows].join('\n');
}
