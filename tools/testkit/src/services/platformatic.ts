import { mkdirSync } from 'node:fs';
import { installOnce, runTool } from './install.js';

const PACKAGE = '@platformatic/kafka@2.20.0';

/** Gives a directory in which the client can be imported. One test needs it, so it is no dev dependency. */
export function installPlatformatic(): Promise<string> {
  return installOnce('platformatic', PACKAGE, (directory) => {
    mkdirSync(directory);
    const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier', '--loglevel=error'];
    return runTool('npm', ['install', '--prefix', directory, ...flags, PACKAGE], { cwd: directory });
  });
}
