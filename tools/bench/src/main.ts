import '../../../scripts/offline.cjs';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { reasonOf } from '@hedgerow/runtime';
import { repoRoot } from '@hedgerow/testkit/services';
import { Command, InvalidArgumentError } from 'commander';
import { renderScenario, renderTable } from './report/markdown.js';
import {
  betweenMarkers,
  mergeResults,
  readResults,
  type ScenarioResult,
  thisMachine,
  writeResults,
} from './report/results.js';
import { Rig } from './rig.js';
import type { Row } from './rows.js';
import type { RunOptions, Scenario } from './scenario.js';
import { SCENARIOS } from './scenarios/index.js';

type Flags = Readonly<{
  quick?: boolean;
  list?: boolean;
  publish?: boolean;
  seed: number;
  nodeArg?: string[];
  override?: string[];
}>;

const RESULTS_DIR = join(repoRoot, 'bench-results');
const NAMES = SCENARIOS.map(({ name }) => name);
const FAILED = 'The scenario runs, and every offset is right';

async function runScenario(scenario: Scenario, options: RunOptions, place: string): Promise<ScenarioResult> {
  const { name, title, method } = scenario;
  const { directory: _, ...circumstances } = options;
  const startedAt = performance.now();
  const seconds = (): number => (performance.now() - startedAt) / 1000;
  const show = (line: string): void =>
    void process.stderr.write(process.stderr.isTTY ? `\r\x1b[K${line}` : line && `${line}\n`);
  const rig = await Rig.open(name, options, (step) =>
    show(`[${place}] ${name}, ${Math.round(seconds())} s: ${step}`),
  );
  let rows: Row[];
  try {
    rows = [...(await scenario.run(rig)), ...(await rig.finish())];
  } catch (error) {
    console.error(error, `\n${rig.logTails()}`);
    rows = [{ what: FAILED, target: 'yes', measured: reasonOf(error).slice(0, 200), verdict: 'missed' }];
    process.exitCode = 1;
  } finally {
    await rig.close();
    show('');
  }
  const ran = { ranAt: new Date().toISOString(), seconds: seconds(), machine: thisMachine() };
  return { name, title, method, ...circumstances, ...ran, rows, runs: rig.summaries, curves: rig.curves };
}

function publish(): void {
  const results = mergeResults(readResults(RESULTS_DIR), NAMES);
  if (results.length === 0)
    throw new Error('There are no full results to publish. Run `npm run bench` first');
  const docs = join(repoRoot, 'docs');
  writeResults(docs, results);
  rmSync(join(docs, 'benchmark.md')); // Its table goes into the page, and a figure should stand once.
  const page = join(docs, 'performance.md');
  const updated = existsSync(page) && betweenMarkers(readFileSync(page, 'utf8'), renderTable(results));
  if (updated) writeFileSync(page, updated);
  const absent = NAMES.filter((name) => !results.some((result) => result.name === name));
  console.log(`Published to docs/${updated ? ', with the table in performance.md' : ''}.`);
  if (absent.length > 0) console.log(`Not yet run: ${absent.join(', ')}.`);
}

async function main(names: string[], flags: Flags): Promise<void> {
  if (flags.list) {
    for (const { name, title } of SCENARIOS) console.log(`${name.padEnd(20)}${title}`);
    return;
  }
  const unknown = names.filter((name) => name !== 'all' && !NAMES.includes(name));
  if (unknown.length > 0) throw new Error(`No scenario is named ${unknown.join(', ')}. --list shows them`);
  const { quick = false, seed, nodeArg: nodeArgs = [], override = [] } = flags;
  // Trial runs are kept apart, so that they never replace a figure that may be published.
  const trial = nodeArgs.length + override.length > 0 ? 'custom' : quick ? 'quick' : '';
  if (flags.publish && trial) throw new Error('--publish takes only the full form, with default settings');
  const overrides = Object.fromEntries(override.map((setting) => setting.split(/=(.*)/s, 2)));
  const options = { quick, seed, nodeArgs, overrides, directory: join(RESULTS_DIR, trial) };

  const all = names.includes('all') || (names.length === 0 && !flags.publish);
  const chosen = SCENARIOS.filter(({ name }) => all || names.includes(name));
  for (const [index, scenario] of chosen.entries()) {
    const result = await runScenario(scenario, options, `${index + 1}/${chosen.length}`);
    console.log(renderScenario(result));
    writeResults(options.directory, mergeResults([...readResults(options.directory), result], NAMES));
  }
  if (chosen.length > 0) console.log(`Results are in ${relative(process.cwd(), options.directory)}/.`);
  if (flags.publish) publish();
}

function wholeNumber(text: string): number {
  if (!/^\d{1,6}$/.test(text)) throw new InvalidArgumentError('It must be a whole number below a million.');
  return Number(text);
}

const collect = (item: string, items: string[] = []): string[] => [...items, item];

function collectSetting(item: string, items?: string[]): string[] {
  if (!item.includes('=')) throw new InvalidArgumentError('It must be key=value.');
  return collect(item, items);
}

new Command('npm run bench --')
  .description('Runs the benchmarks, on Linux, and merges their results into those in bench-results/')
  .argument('[scenario...]', 'names from --list, or "all", which is the default')
  .option('--list', 'show the scenarios')
  .option('--quick', 'a short form, too short to quote; results go to bench-results/quick/')
  .option('--seed <n>', 'for the data and the store’s delays', wholeNumber, 1)
  .option('--publish', 'copy the results into docs/, after running any scenarios that are named')
  .option(
    '--node-arg <flag>',
    'a Node flag for the readers, such as --node-arg=--cpu-prof; repeatable. Results and profiles go to bench-results/custom/',
    collect,
  )
  .option(
    '--override <key=value>',
    'a setting for the readers, unless a contender sets that key; repeatable. Results go to bench-results/custom/',
    collectSetting,
  )
  .action(main)
  .parseAsync()
  .then(
    () => process.exit(),
    (error: unknown) => {
      console.error(`bench: ${reasonOf(error)}`);
      process.exit(1);
    },
  );
