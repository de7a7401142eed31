import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import '../../scripts/offline.cjs';

/** Installs the servers and clients of the selected test files, so that no test's time limit pays for that. */
export default function installServices({ rootDir, testPathPatterns }) {
  const selection = testPathPatterns.toExecutor({ rootDir });
  const files = ['integration-tests', 'packages', 'tools']
    .flatMap((top) =>
      readdirSync(join(rootDir, top), { recursive: true }).map((name) => join(rootDir, top, name)),
    )
    .filter((file) => file.endsWith('.test.ts') && selection.isMatch(file))
    .filter((file) => readFileSync(file, 'utf8').includes('describeWith'));
  if (files.length === 0) return;
  // Under tsx, because jest does not map the sources' `.js` imports in a global set-up.
  const variables = execFileSync(
    process.execPath,
    ['--import', 'tsx', 'tools/testkit/src/setup/main.ts', ...files],
    {
      cwd: rootDir,
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  );
  Object.assign(process.env, JSON.parse(variables));
}
