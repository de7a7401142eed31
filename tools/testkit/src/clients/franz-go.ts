import { join } from 'node:path';
import { installOnce, QUICK_GO_BUILD, runTool } from '../services/install.js';
import { programsDir, sourcesIn } from '../services/paths.js';
import type { Consumption } from './options.js';
import { consumeWithProgram } from './program.js';

const cwd = join(programsDir, 'franz-go');

export function installFranzGo(): Promise<string> {
  return installOnce('franz-go', sourcesIn(cwd), (directory) =>
    runTool('go', ['build', ...QUICK_GO_BUILD.flags, '-buildvcs=false', '-o', join(directory, 'consume')], {
      cwd,
      env: QUICK_GO_BUILD.env,
    }),
  );
}

export async function consumeWithFranzGo(options: Consumption): Promise<string[]> {
  return consumeWithProgram({ program: join(await installFranzGo(), 'consume') }, options);
}
