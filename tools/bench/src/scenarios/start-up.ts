import { once } from 'node:events';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { Child, freePort, freePortBlock, repoRoot, run, tempDir } from '@hedgerow/testkit/services';
import { LOOPBACK } from '../client/connection.js';
import { noted } from '../rows.js';
import type { Scenario } from '../scenario.js';
import { figure, sortedCopy } from '../stats.js';

const PROGRAM = join(repoRoot, 'dist/hedgerow.js');

async function timeToEnd(...args: string[]): Promise<number> {
  const startedAt = performance.now();
  await run({ program: process.execPath, args });
  return performance.now() - startedAt;
}

async function timeToBanner(): Promise<number> {
  const settings = [
    `reader.listeners=PLAINTEXT://${LOOPBACK}:${await freePortBlock()}`,
    `reader.http.listener=${LOOPBACK}:${await freePort()}`,
  ];
  const args = [PROGRAM, 'dev', ...settings.flatMap((setting) => ['--override', setting])];
  const cwd = tempDir('start-up');
  const startedAt = performance.now();
  const child = new Child({ program: process.execPath, args, cwd });
  const [text] = await Promise.race([
    once(child.process.stdout as Readable, 'data'),
    once(child.process, 'exit'),
  ]);
  const ms = performance.now() - startedAt;
  const { stderr } = await child.wait(0);
  if (!String(text).includes('ready')) throw new Error(`dev did not start: ${stderr}`);
  return ms;
}

const STARTS: Readonly<Record<string, () => Promise<number>>> = {
  'Node alone': () => timeToEnd('-e', ''),
  '`--help`': () => timeToEnd(PROGRAM, '--help'),
  '`dev`': timeToBanner,
};

export const startUp: Scenario = {
  name: 'start-up',
  title: 'Start-up time',
  method: 'From starting the process to its end, or for `dev` to its banner, on a new data directory.',
  async run(rig) {
    const runs = rig.size(9, 1);
    const samples = Object.entries(STARTS).map(([label, start]) => ({ label, start, ms: [] as number[] }));
    for (let round = 0; round < runs; round++) {
      rig.progress(`round ${round + 1} of ${runs}`);
      for (const { start, ms } of samples) ms.push(await start());
    }
    return samples.map(({ label, ms }) =>
      noted(label, `${figure(sortedCopy(ms)[runs >> 1] ?? 0)} ms (the median of ${runs})`),
    );
  },
};
