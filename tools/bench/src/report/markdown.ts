import type { Summary } from '../measurement.js';
import type { Row } from '../rows.js';
import { figure } from '../stats.js';
import type { ScenarioResult } from './results.js';

const COMMON_METHOD = `Written by \`npm run bench\`.

- Reader, store and clients are separate processes on one machine, on loopback. The store is an S3 server in memory that plays a latency profile, and the index is SQLite. The stalls and the brownout are assumptions. Nothing here ran on AWS.
- The **baseline** is Inkless's policy through Hedgerow's settings, and not Inkless itself: no read-ahead, no shared cold reads, no hedges, a wait for every read, 32 hot and 16 cold reads at once, 200 cold GETs a second.
- **Tuned** adds fixed hedge thresholds. A grid of first-byte and total-time pairs is simulated on the profile and ranked by p99, with near ties going to the lower p99.9. Trials on the workload find the best that keeps within 5% extra GETs, which is then measured afresh.
- Unless a client is named, it is a minimal one with the Java consumer's fetch sizes: 1 MiB a partition and 50 MiB in all. It checks every batch's offset and opens no records.
- A percentile needs ten samples beyond it, so p99 takes 1,000 and p99.9 takes 10,000. With fewer it shows as n/a.
- CPU is in cores. A server that is near 1, or a machine that has little idle, means that the CPU was the limit.
`;

function table(header: readonly string[], lines: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|').replaceAll('\n', ' ')).join(' | ')} |\n`;
  return [header, header.map(() => '---'), ...lines].map(line).join('');
}

const ROW_HEADER = ['Figure', 'Target', 'Measured', 'Result'];

function cellsOf({ what, target, measured, verdict }: Row): string[] {
  return [
    what,
    target,
    measured,
    verdict === 'missed' ? '**missed**' : verdict === 'no target' ? '' : verdict,
  ];
}

function circumstances({ machine, seed, quick, nodeArgs, overrides }: ScenarioResult): string {
  const changes = [...nodeArgs, ...Object.entries(overrides).map(([key, value]) => `${key}=${value}`)];
  return (
    `${machine.cores} cores of ${machine.cpu}, ${machine.memoryGib} GiB, ${machine.system}, Node ${machine.node}, seed ${seed}` +
    (quick ? ', quick form (too short to quote)' : '') +
    (changes.length > 0 ? `, with \`${changes.join(' ')}\`` : '')
  );
}

/** Every row of every scenario, under a line on the hardware. */
export function renderTable(results: readonly ScenarioResult[]): string {
  const lines = results.flatMap(({ title, rows }) =>
    rows.map((row, index) => [index === 0 ? title : '', ...cellsOf(row)]),
  );
  const measuredOn = [...new Set(results.map(circumstances))].join('; and on ');
  return `Measured on ${measuredOn}.\n\n${table(['Scenario', ...ROW_HEADER], lines)}`;
}

const RUN_COLUMNS: Readonly<Record<string, Exclude<keyof Summary, 'label'>>> = {
  Seconds: 'seconds',
  Samples: 'samples',
  'p50 ms': 'p50',
  'p90 ms': 'p90',
  'p99 ms': 'p99',
  'p99.9 ms': 'p999',
  'MiB/s': 'mibPerSecond',
  GETs: 'gets',
  'Bytes in per byte out': 'downloadedPerDelivered',
  'Server CPU s/GiB': 'serverCpuSecondsPerGib',
};

function renderRuns(runs: readonly Summary[]): string {
  if (runs.length === 0) return '';
  const columns = Object.entries(RUN_COLUMNS).filter(([, key]) => runs.some((run) => run[key] > 0));
  const lines = runs.map((run) => [
    run.label,
    ...columns.map(([, key]) => figure(run[key])),
    [run.serverCores, run.storeCores, run.clientCores, run.idleCores]
      .map((cores) => cores.toFixed(2))
      .join(', '),
  ]);
  return `\n${table(['Run', ...columns.map(([name]) => name), 'CPU: server, store, client, idle'], lines)}`;
}

export function renderScenario({ name, title, method, rows, runs, seconds, ranAt }: ScenarioResult): string {
  const footer = `\`npm run bench -- ${name}\` took ${Math.round(seconds)} s on ${ranAt.slice(0, 10)}.`;
  return `## ${title}\n\n${method}\n\n${table(ROW_HEADER, rows.map(cellsOf))}${renderRuns(runs)}\n${footer}\n`;
}

export function renderReport(results: readonly ScenarioResult[]): string {
  return ['# Benchmark results\n', COMMON_METHOD, renderTable(results), ...results.map(renderScenario)].join(
    '\n',
  );
}
