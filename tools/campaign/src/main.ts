import { Command, InvalidArgumentError, Option } from 'commander';
import { type Arena, openArena } from './arena.js';
import { describeLevels, describeSeed, reportFailure, tabulateFaults } from './report.js';
import { SETUPS, type Setup, stopRig } from './rig.js';
import { runSeed } from './run-seed.js';
import { type Step, setupOf } from './schedule.js';

type Options = Readonly<{ seed: number; seeds: number; duration: number; setup?: Setup; plant?: boolean }>;

function positive(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('It must be a whole number from 1.');
  return Number(text);
}

async function campaign({
  seed: firstSeed,
  seeds: count,
  duration,
  setup,
  plant = false,
}: Options): Promise<boolean> {
  const seeds = Array.from({ length: count }, (_, index) => firstSeed + index);
  const setupFor = (seed: number): Setup => setup ?? setupOf(seed);
  const needed = [...new Set(seeds.map(setupFor))];
  console.log(`Starting ${needed.join(', ')}`);
  const arenas = new Map<Setup, Arena>(
    await Promise.all(needed.map(async (each) => [each, await openArena(each)] as const)),
  );
  const lastLevels = new Map<Setup, string>();
  const steps: Step[] = [];
  const failed: number[] = [];
  for (const seed of seeds) {
    const arena = arenas.get(setupFor(seed)) ?? (await openArena(setupFor(seed)));
    arenas.set(arena.setup, arena);
    const result = await runSeed(arena, seed, { durationMs: duration * 1000, plant });
    steps.push(...result.steps);
    console.log(describeSeed(arena, result));
    if (result.checker.violations.length === 0) {
      lastLevels.set(arena.setup, `${arena.setup}\n${describeLevels(arena, result)}`);
      continue;
    }
    failed.push(seed);
    const flags = `--seed ${seed} --duration ${duration} --setup ${arena.setup}${plant ? ' --plant' : ''}`;
    console.log(reportFailure(arena, result, `npm run campaign -- ${flags}`));
    arenas.delete(arena.setup);
    await stopRig(arena.rig);
  }
  await Promise.all([...arenas.values()].map(({ rig }) => stopRig(rig)));
  const verdict =
    failed.length === 0 ? `Passed: ${count} of ${count} seeds.` : `Failed seeds: ${failed.join(', ')}.`;
  console.log(['', tabulateFaults(steps), '', ...lastLevels.values(), '', verdict].join('\n'));
  return failed.length === 0;
}

const options = new Command('npm run campaign --')
  .description('Runs Kafka clients against real processes under seeded faults, and checks what they saw.')
  .option('--seed <N>', 'the first seed', positive, 1)
  .option('--seeds <COUNT>', 'how many seeds to run, counting up', positive, 1)
  .option('--duration <S>', 'seconds of faults for each seed', positive, 6)
  .addOption(new Option('--setup <NAME>', 'in place of the one that each seed picks').choices(SETUPS))
  .option('--plant', 'delete acknowledged records behind the checker’s back: the run must fail')
  .parse()
  .opts<Options>();

// An exit runs the clean-up that a signal would skip.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
process.exit((await campaign(options)) ? 0 : 1);
