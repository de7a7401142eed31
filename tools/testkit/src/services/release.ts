import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { installOnce, runTool } from './install.js';
import { repoRoot } from './paths.js';

/** The latest release, which upgrades are tested from and speed is compared with. */
export const RELEASE = { version: '0.1.0', commit: '6aae5c6e43d7e18eb7face666dccce853d823739' } as const;

const NPM_FLAGS = ['--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier', '--loglevel=error'];
const NEEDED_TO_RUN = ['dist', 'node_modules', 'package.json'];

async function checkOut(directory: string): Promise<void> {
  const tarball = join(directory, 'source.tar');
  await runTool('git', ['archive', `--output=${tarball}`, RELEASE.commit], { cwd: repoRoot }).catch(
    (cause) => {
      const remedy = 'If this clone is shallow, run `git fetch --unshallow`.';
      throw new Error(`Could not take commit ${RELEASE.commit} from git history. ${remedy}`, { cause });
    },
  );
  await runTool('tar', ['-xf', tarball], { cwd: directory });
}

async function build(directory: string): Promise<void> {
  mkdirSync(directory);
  await checkOut(directory);
  await runTool('npm', ['ci', '--prefer-offline', ...NPM_FLAGS], { cwd: directory });
  await runTool('node', ['scripts/build.mjs'], { cwd: directory });
  // Its sources would be found by tools that search the repository.
  for (const name of readdirSync(directory)) {
    if (!NEEDED_TO_RUN.includes(name)) rmSync(join(directory, name), { recursive: true });
  }
}

/** Builds the release from git history, with its own lockfile, and gives the path of its program. */
export async function installRelease(): Promise<string> {
  return join(await installOnce('release', RELEASE.commit, build), 'dist/hedgerow.js');
}
