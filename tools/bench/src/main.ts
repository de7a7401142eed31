import '../../../scripts/offline.cjs';
import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, loadavg } from 'node:os';
import { join, relative } from 'node:path';
import { reasonOf } from '@hedgerow/runtime';
import { installRelease, repoRoot } from '@hedgerow/testkit/services';
import { Command, InvalidArgumentError } from 'commander';
import { CONTENDER_NAMES, type ContenderName } from './contenders.js';
import type { RunOptions } from './options.js';
import { betweenMarkers, renderScenario, renderTables, renderTally } from './report/markdown.js';
import { addResult, readResults, type ScenarioResult } from './report/results.js';
import { Runner } from './runner.js';
import type { Scenario } from './scenario.js';
import { SECTIONS } from './scenarios/index.js';
import { sum } from './stats.js';

type Flags = Readonly<{
  list?: boolean;
  quick?: boolean;
  missing?: boolean;
  publish?: boolean;
  profile?: boolean;
  seed: number;
  rounds?: number;
  contenders?: ContenderName[];
  nodeArg?: string[];
  override?: string[];
}>;

const RESULTS_DIR = join(repoRoot, 'bench-results');
const SCENARIOS = Object.values(SECTIONS).flat();

const hasFailed = ({ rows }: ScenarioResult): boolean => rows.some(({ verdict }) => verdict === 'failed');

function list(): void {
  for (const { name, seconds, title } of SCENARIOS)
    console.log(`${name.padEnd(24)}${String(seconds).padStart(3)} s  ${title}`);
  console.log(
    `In all, about ${Math.round(sum(SCENARIOS.map(({ seconds }) => seconds)) / 60)} minutes on two idle cores.`,
  );
}

/** A scenario's whole name, or else the start that several names share. */
function scenariosNamed(name: string): Scenario[] {
  const exact = SCENARIOS.filter((scenario) => scenario.name === name);
  const found =
    exact.length > 0 ? exact : SCENARIOS.filter((scenario) => scenario.name.startsWith(`${name}-`));
  if (found.length === 0) throw new Error(`No scenario is named ${name}. --list shows them`);
  return found;
}

function publish(): void {
  const results = readResults(RESULTS_DIR);
  if (results.length === 0)
    throw new Error('There are no full results to publish. Run `npm run bench` first');
  const page = join(repoRoot, 'docs/performance.md');
  writeFileSync(page, betweenMarkers(readFileSync(page, 'utf8'), renderTables(SECTIONS, results)));
  console.log('Wrote the tables into docs/performance.md.');
}

async function runAll(scenarios: readonly Scenario[], options: RunOptions, directory: string): Promise<void> {
  const [load = 0] = loadavg();
  if (load > availableParallelism() / 2)
    console.error(`The load is ${load.toFixed(1)}: times will mean little.`);
  await installRelease();
  const runner = new Runner(options, directory);
  const results: ScenarioResult[] = [];
  for (const [index, scenario] of scenarios.entries()) {
    const result = await runner.run(scenario, `${index + 1}/${scenarios.length}`);
    console.log(renderScenario(result));
    addResult(directory, result);
    results.push(result);
  }
  console.log(`${renderTally(results)}Results are in ${relative('', directory)}/.`);
  if (results.some(hasFailed)) process.exitCode = 1;
}

async function main(names: string[], flags: Flags): Promise<void> {
  if (flags.list) return list();
  const {
    quick = false,
    profile = false,
    seed,
    rounds,
    contenders,
    nodeArg: nodeArgs = [],
    override = [],
  } = flags;
  const overrides = Object.fromEntries(override.map((setting) => setting.split(/=(.*)/s, 2)));
  // Trials are kept apart, so that they never replace a figure that may be published.
  const isTrial =
    quick ||
    profile ||
    rounds !== undefined ||
    contenders !== undefined ||
    nodeArgs.length + override.length > 0;
  if (flags.publish && isTrial) throw new Error('--publish takes only the full form, with default settings');
  const directory = isTrial ? join(RESULTS_DIR, 'trials') : RESULTS_DIR;

  const runsAll = names.length === 0 && (flags.missing || !flags.publish);
  const named = runsAll ? SCENARIOS : names.flatMap(scenariosNamed);
  const done = flags.missing ? readResults(directory).filter((result) => !hasFailed(result)) : [];
  const chosen = SCENARIOS.filter(
    (each) => named.includes(each) && !done.some(({ name }) => name === each.name),
  );
  if (chosen.length > 0)
    await runAll(chosen, { quick, seed, rounds, contenders, profile, nodeArgs, overrides }, directory);
  if (flags.publish) publish();
}

function count(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text))
    throw new InvalidArgumentError('It must be a whole number from 1 to 999999.');
  return Number(text);
}

function contenderNames(text: string): ContenderName[] {
  return text.split(',').map((given) => {
    const name = CONTENDER_NAMES.find((known) => known === given.trim());
    if (!name) throw new InvalidArgumentError(`Each must be one of ${CONTENDER_NAMES.join(', ')}.`);
    return name;
  });
}

const collect = (item: string, items: string[] = []): string[] => [...items, item];

function collectSetting(item: string, items?: string[]): string[] {
  if (!item.includes('=')) throw new InvalidArgumentError('It must be key=value.');
  return collect(item, items);
}

new Command('npm run bench --')
  .description('Runs the benchmark, on Linux, and adds its results to those in bench-results/')
  .argument('[scenario...]', 'names from --list, or the start of several, such as "group"; all by default')
  .option('--list', 'show the scenarios and how long they take')
  .option('--missing', 'run only those that have no result yet, or that failed')
  .option('--publish', 'write the results so far into docs/performance.md, after running any that are named')
  .option('--seed <n>', 'for the data and the store’s delays', count, 1)
  .optionsGroup('Trials, whose results go to bench-results/trials/ and are never published:')
  .option('--quick', 'one round at a small size, to see that a scenario runs')
  .option('--rounds <n>', 'this many rounds at the full size', count)
  .option('--contenders <names>', `only these of ${CONTENDER_NAMES.join(',')}`, contenderNames)
  .option('--profile', 'take CPU profiles of this checkout’s processes, and print their busiest functions')
  .option('--override <key=value>', 'a setting for this checkout’s processes; repeatable', collectSetting)
  .option('--node-arg <flag>', 'a Node flag for them, such as --node-arg=--trace-gc; repeatable', collect)
  .action(main)
  .parseAsync()
  .then(
    () => process.exit(),
    (error: unknown) => {
      console.error(`bench: ${reasonOf(error)}`);
      process.exit(1);
    },
  );
