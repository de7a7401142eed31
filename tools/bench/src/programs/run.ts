import { join } from 'node:path';
import { Child, type Command, eventually, repoRoot } from '@hedgerow/testkit/services';

export function programPath(file: string): string {
  return join(repoRoot, 'tools/bench/src/programs', file);
}

/** One of the TypeScript programs in this folder, which takes its job as JSON. */
export function programCommand(file: string, job: unknown): Command {
  const args = ['--import', 'tsx', programPath(file), JSON.stringify(job)];
  return { program: process.execPath, args, cwd: repoRoot };
}

/** Lends a program from when it prints "ready". It must still be running when `use` ends. */
export async function withProgram<T>(
  file: string,
  job: unknown,
  use: (pid: number) => Promise<T>,
): Promise<T> {
  const child = new Child(programCommand(file, job));
  try {
    await eventually(() => !child.running || child.stdout.includes('ready'));
    const result = await use(child.pid);
    if (!child.running) throw new Error(`${file} ended early: ${child.stderr}`);
    return result;
  } finally {
    await child.wait(0);
  }
}
