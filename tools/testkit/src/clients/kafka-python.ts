import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { installOnce, runTool } from '../services/install.js';
import { programsDir } from '../services/paths.js';
import type { Consumption } from './options.js';
import { consumeWithProgram } from './program.js';

const requirements = join(programsDir, 'kafka-python/requirements.txt');

export function installKafkaPython(): Promise<string> {
  return installOnce('kafka-python', readFileSync(requirements, 'utf8'), (directory) =>
    runTool('python3', [
      '-m',
      'pip',
      'install',
      '--disable-pip-version-check',
      '--target',
      directory,
      '-r',
      requirements,
    ]),
  );
}

export async function consumeWithKafkaPython(options: Consumption): Promise<string[]> {
  const args = [join(programsDir, 'kafka-python/consume.py')];
  return consumeWithProgram(
    { program: 'python3', args, env: { PYTHONPATH: await installKafkaPython() } },
    options,
  );
}
