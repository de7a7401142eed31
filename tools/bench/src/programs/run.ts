import { join } from 'node:path';
import { type Command, repoRoot } from '@hedgerow/testkit/services';

export function programPath(file: string): string {
  return join(repoRoot, 'tools/bench/src/programs', file);
}

/** One of the TypeScript programs in this folder, which takes its job as JSON. */
export function programCommand(file: string, job: unknown): Command {
  const args = ['--import', 'tsx', programPath(file), JSON.stringify(job)];
  return { program: process.execPath, args, cwd: repoRoot };
}

/** What a real client reports of its timed passes over a backlog, after one that warms it up. */
export type Passes = Readonly<{ passes: number; seconds: number }>;
