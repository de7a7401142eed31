import { spawn } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { dirname, join } from 'node:path';

// By the working directory, as neither import.meta nor __dirname exists under both jest and tsx.
function findRoot(directory: string): string {
  if (existsSync(join(directory, 'tools/testkit/package.json'))) return directory;
  if (dirname(directory) === directory) throw new Error('Run this from inside the Hedgerow repository.');
  return findRoot(dirname(directory));
}

export const repoRoot: string = findRoot(process.cwd());
export const servicesDir: string = join(repoRoot, '.services');
export const programsDir: string = join(repoRoot, 'tools/testkit/programs');

/** The text of all files in a directory, to tell when a program must be built again. */
export function sourcesIn(directory: string): string {
  return readdirSync(directory)
    .map((name) => readFileSync(join(directory, name), 'utf8'))
    .join('');
}

let scratchRoot: string | undefined;

/** A new directory that is removed when this process ends, however it ends. */
export function tempDir(name: string): string {
  if (!scratchRoot) {
    // Not TMPDIR: PostgreSQL may run as another user, who must be able to reach its data.
    scratchRoot = mkdtempSync('/tmp/hedgerow-test-');
    chmodSync(scratchRoot, 0o711);
    const janitor = spawn('sh', ['-c', 'read _; sleep 1; rm -rf "$0"', scratchRoot], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    janitor.unref();
    (janitor.stdin as Socket).unref();
  }
  return mkdtempSync(join(scratchRoot, `${name}-`));
}
