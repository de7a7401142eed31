import { RELEASE } from '@hedgerow/testkit/services';
import { greatest } from '../figures.js';
import { PROMISED_MIB } from '../processes.js';
import { atMost, type Row, type Verdict } from '../rows.js';
import { rounded } from '../stats.js';
import type { ScenarioResult } from './results.js';
import type { Summary } from './summary.js';

type Sections = Readonly<Record<string, readonly Readonly<{ name: string; title: string }>[]>>;

const START_MARKER = '<!-- bench:start -->';
const END_MARKER = '<!-- bench:end -->';
const ROW_HEADER = ['Figure', 'Measured', 'Spread', 'Target'];
const VERDICTS: Record<Verdict, string> = {
  met: '',
  missed: '**missed**',
  failed: '**failed**',
  'no target': '',
};

function table(header: readonly string[], lines: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|').replaceAll('\n', ' ')).join(' | ')} |\n`;
  return [header, header.map(() => '---'), ...lines].map(line).join('');
}

function cellsOf({ what, measured, spread, target, verdict }: Row): string[] {
  return [what, measured, spread.replace(' to ', '–'), [target, VERDICTS[verdict]].filter(Boolean).join(' ')];
}

function memoryRows({ peaksMib }: ScenarioResult): Row[] {
  return peaksMib.length > 0
    ? [atMost('Peak resident memory', greatest(peaksMib, ' MiB'), PROMISED_MIB)]
    : [];
}

const allRows = (result: ScenarioResult): Row[] => [...result.rows, ...memoryRows(result)];

function renderSummaries(summaries: readonly Summary[]): string {
  const names = [...new Set(summaries.flatMap(({ columns }) => Object.keys(columns)))];
  const lines = summaries.map(({ label, columns }) => [
    label,
    ...names.map((name) => rounded(columns[name] ?? 0)),
  ]);
  return names.length > 0 ? `\n${table(['Contender', ...names], lines)}` : '';
}

export function renderScenario(result: ScenarioResult): string {
  const { name, title, method, summaries, seconds } = result;
  const rows = table(ROW_HEADER, allRows(result).map(cellsOf));
  return `## ${name}: ${title} (${seconds} s)\n\n${method}\n\n${rows}${renderSummaries(summaries)}`;
}

/** What a run has left to do. */
export function renderTally(results: readonly ScenarioResult[]): string {
  const rows = results.flatMap((result) => allRows(result).map((row) => ({ name: result.name, row })));
  const met = rows.filter(({ row }) => row.verdict === 'met');
  const open = rows.filter(({ row }) => row.verdict === 'missed' || row.verdict === 'failed');
  const lines = open.map(({ name, row }) => [name, ...cellsOf(row)]);
  const rest = open.length > 0 ? `${table(['Scenario', ...ROW_HEADER], lines)}\n` : '';
  return `## ${met.length} of ${met.length + open.length} targets met\n\n${rest}`;
}

function renderMemory(results: readonly ScenarioResult[]): string {
  const peaks = results.flatMap(({ name, peaksMib }) => peaksMib.map((mib) => ({ name, mib })));
  const [highest] = peaks.sort((a, b) => b.mib - a.mib);
  if (!highest) return '';
  const over = peaks.filter(({ mib }) => mib > PROMISED_MIB).length;
  return (
    `The highest resident memory of ${peaks.length} processes was ${rounded(highest.mib)} MiB, in \`${highest.name}\`. ` +
    `The promise is ${PROMISED_MIB} MiB: ${over === 0 ? 'met' : `**missed** by ${over} of them`}.\n`
  );
}

/** For the manual. A scenario without a result is shown as not run. */
export function renderTables(sections: Sections, stored: readonly ScenarioResult[]): string {
  const resultOf = (name: string): ScenarioResult | undefined =>
    stored.find((result) => result.name === name);
  const results = Object.values(sections)
    .flat()
    .flatMap(({ name }) => resultOf(name) ?? []);
  const circumstances = results.map(
    ({ machine, ranAt, options }) => `${ranAt.slice(0, 10)} on ${machine}, with seed ${options.seed}`,
  );
  const tables = Object.entries(sections).map(([heading, scenarios]) => {
    const lines = scenarios.flatMap(({ name, title }) => {
      const rows = resultOf(name)?.rows.map(cellsOf) ?? [['Not run', '', '', '']];
      return rows.map((cells, index) => [index === 0 ? `${title} (\`${name}\`)` : '', ...cells]);
    });
    return `### ${heading}\n\n${table(['Scenario', ...ROW_HEADER], lines)}`;
  });
  const preface = `Measured on ${[...new Set(circumstances)].join('; and on ')}. The release is ${RELEASE.version}. A target is met unless it is marked.\n`;
  return [preface, ...tables, renderMemory(results)].join('\n');
}

export function betweenMarkers(page: string, content: string): string {
  const start = page.indexOf(START_MARKER);
  const end = page.indexOf(END_MARKER, start);
  if (start < 0 || end < 0) throw new Error(`The page lacks ${START_MARKER} or ${END_MARKER}`);
  return `${page.slice(0, start)}${START_MARKER}\n\n${content}\n${page.slice(end)}`;
}
