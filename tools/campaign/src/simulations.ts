import { join } from 'node:path';
import { systemClock } from '@hedgerow/runtime';
import { Child, repoRoot } from '@hedgerow/testkit/services';

/** Seeded tests that need no servers. `npm test` runs a few seeds of each. */
export const SIMULATIONS = {
  fetch: {
    args: ['packages/server/src/simulation/simulation.test.ts', '-t', 'gives every'],
    env: (first: number, count: number) => ({ HEDGEROW_FIRST_SEED: `${first}`, HEDGEROW_SEEDS: `${count}` }),
  },
  archive: {
    args: ['packages/writer/src/archive-model.test.ts', '-t', 'loses nothing'],
    env: (first: number, count: number) => ({ HEDGEROW_MODEL_SEEDS: `${first}-${first + count - 1}` }),
  },
};

export type Simulation = keyof typeof SIMULATIONS;

const TIMEOUT_MS = 24 * 3_600_000;

/** Prints the outcome, and gives whether every seed passed. */
export async function runSimulation(name: Simulation, firstSeed: number, count: number): Promise<boolean> {
  const startedAt = systemClock.now();
  const { code, stdout, stderr } = await new Child({
    program: process.execPath,
    args: [join(repoRoot, 'node_modules/jest/bin/jest.js'), '--runInBand', ...SIMULATIONS[name].args],
    cwd: repoRoot,
    env: SIMULATIONS[name].env(firstSeed, count),
  }).wait(TIMEOUT_MS);
  const seconds = ((systemClock.now() - startedAt) / 1000).toFixed(1);
  const title = `Seeds ${firstSeed} to ${firstSeed + count - 1} of the ${name} simulation`;
  console.log(code === 0 ? `${title} passed in ${seconds} s` : `${title} FAILED:\n${stdout}${stderr}`);
  return code === 0;
}
