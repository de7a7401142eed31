import { Command, InvalidArgumentError, Option } from 'commander';
import { type Arena, openArena } from './arena.js';
import { describeLevels, describeSeed, reportFailure, tabulateFaults } from './report.js';
import { SETUPS, type Setup, stopRig } from './rig.js';
import { runSeed } from './run-seed.js';
import { FAULTS, type Step, setupOf } from './schedule.js';
import { runSimulation, SIMULATIONS, type Simulation } from './simulations.js';

type Options = Readonly<{
  seed: number;
  seeds: number;
  duration: number;
  jobs: number;
  soak?: number;
  simulate?: number;
  setup?: Setup;
  only?: string;
  plant?: boolean;
}>;

type Tally = Readonly<{ steps: Step[]; failed: string[]; levels: string[] }>;

function positive(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('It must be a whole number from 1.');
  return Number(text);
}

function faultName(text: string): string {
  if (FAULTS.some(({ name }) => name.includes(text))) return text;
  throw new InvalidArgumentError(`The faults are: ${FAULTS.map(({ name }) => name).join(', ')}.`);
}

/** One after another, on the same processes until a seed fails. */
async function runSeeds(
  setup: Setup,
  seeds: readonly number[],
  options: Options,
  tally: Tally,
): Promise<void> {
  const { duration, soak, only, plant = false } = options;
  const durationMs = soak ? soak * 60_000 : duration * 1000;
  const length = soak ? `--soak ${soak}` : `--duration ${duration}`;
  console.log(`Starting ${setup}`);
  let arena: Arena | undefined;
  let levels: string | undefined;
  for (const seed of seeds) {
    arena ??= await openArena(setup);
    const result = await runSeed(arena, seed, { durationMs, soak: soak !== undefined, plant, only });
    tally.steps.push(...result.steps);
    console.log(describeSeed(arena, result));
    if (result.checker.violations.length === 0) {
      levels = `${setup}\n${describeLevels(arena, result)}`;
      continue;
    }
    tally.failed.push(`seed ${seed}`);
    const flags = `--seed ${seed} ${length} --setup ${setup}${only ? ` --only '${only}'` : ''}`;
    console.log(reportFailure(arena, result, `npm run campaign -- ${flags}${plant ? ' --plant' : ''}`));
    await stopRig(arena.rig);
    arena = undefined;
  }
  if (arena) await stopRig(arena.rig);
  if (levels) tally.levels.push(levels);
}

async function campaign(options: Options): Promise<boolean> {
  const { seed: firstSeed, seeds: count, jobs, soak, simulate } = options;
  const setup = options.setup ?? (soak ? 'archive' : undefined);
  const seeds = Array.from({ length: count }, (_, index) => firstSeed + index);
  const tally: Tally = { steps: [], failed: [], levels: [] };
  const waiting = SETUPS.flatMap((each) => {
    const own = seeds.filter((seed) => (setup ?? setupOf(seed)) === each);
    return own.length > 0 ? [() => runSeeds(each, own, options, tally)] : [];
  });
  for (const name of Object.keys(SIMULATIONS) as Simulation[]) {
    if (!simulate) break;
    waiting.push(async () => {
      if (!(await runSimulation(name, firstSeed, simulate))) tally.failed.push(`the ${name} simulation`);
    });
  }
  const takeJobs = async (): Promise<void> => {
    for (let job = waiting.shift(); job; job = waiting.shift()) await job();
  };
  await Promise.all(Array.from({ length: Math.min(jobs, waiting.length) }, takeJobs));
  const { steps, failed, levels } = tally;
  const verdict =
    failed.length === 0 ? `Passed: ${count} of ${count} seeds.` : `Failed: ${failed.join(', ')}.`;
  console.log(['', tabulateFaults(steps), '', ...levels, '', verdict].join('\n'));
  return failed.length === 0;
}

const options = new Command('npm run campaign --')
  .description('Runs Kafka clients against real processes under seeded faults, and checks what they saw.')
  .option('--seed <N>', 'the first seed', positive, 1)
  .option('--seeds <COUNT>', 'how many seeds to run, counting up', positive, 1)
  .option('--duration <S>', 'seconds of faults for each seed', positive, 6)
  .addOption(
    new Option('--soak <MINUTES>', 'one long, light run that reports whether the heap is flat')
      .argParser(positive)
      .conflicts(['duration', 'seeds']),
  )
  .addOption(new Option('--setup <NAME>', 'in place of the one that each seed picks').choices(SETUPS))
  .option('--simulate <COUNT>', 'also run this many seeds of the fetch and archive simulations', positive)
  .option('--jobs <COUNT>', 'how many set-ups and simulations run side by side', positive, 2)
  .option('--only <TEXT>', 'only the faults whose names hold this text', faultName)
  .option('--plant', 'delete acknowledged records behind the checker’s back: the run must fail')
  .parse()
  .opts<Options>();

// An exit runs the clean-up that a signal would skip.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
process.exit((await campaign(options)) ? 0 : 1);
