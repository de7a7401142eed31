// Makes a fresh clone runnable: installs dependencies when the lockfile has changed, then builds.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import './offline.cjs';

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command, ...args) => execFileSync(command, args, { stdio: 'inherit' });

if (modifiedAt('node_modules/.package-lock.json') < modifiedAt('package-lock.json')) {
  run('npm', 'ci', '--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier', '--loglevel=error');
}
// npm's scripts find this link first, so they run on the required Node whatever the machine has.
if (process.versions.node.localeCompare('26.10', 'en', { numeric: true }) < 0)
  run('node_modules/.bin/tsx', 'tools/testkit/src/setup/link-node.ts');
run('node_modules/.bin/turbo', 'run', 'build', '--output-logs=errors-only');
