import { mkdirSync } from 'node:fs';
import { installOnce, runTool } from './install.js';

const PACKAGE = '@platformatic/kafka@1.35.0';

/** Gives a directory in which the client can be imported. As a dev dependency it would make npm warn on Node 20. */
export function installPlatformatic(): Promise<string> {
  return installOnce('platformatic', PACKAGE, (directory) => {
    mkdirSync(directory);
    const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier', '--loglevel=error'];
    return runTool('npm', ['install', '--prefix', directory, ...flags, PACKAGE], { cwd: directory });
  });
}
