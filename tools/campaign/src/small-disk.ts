import { spawnSync } from 'node:child_process';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run, tempDir } from '@hedgerow/testkit/services';

const SIZE_BYTES = 128 * 2 ** 20;

export type SmallDisk = Readonly<{
  path: string;
  /** Makes that process's writes fail. */
  fill(pid: number): Promise<unknown>;
  free(pid: number): Promise<unknown>;
}>;

/** A small tmpfs. Where mounting is not allowed, a limit of 0 on the size of files stands in for a full one. */
export function createSmallDisk(): SmallDisk {
  const path = tempDir('disk');
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${SIZE_BYTES}`, 'tmpfs', path]).status !== 0) {
    const limit = (pid: number, bytes: string): Promise<string> =>
      run({ program: 'prlimit', args: [`--pid=${pid}`, `--fsize=${bytes}:`] });
    return { path, fill: (pid) => limit(pid, '0'), free: (pid) => limit(pid, 'unlimited') };
  }
  process.once('exit', () => spawnSync('umount', ['--lazy', path]));
  const ballast = join(path, 'ballast');
  return {
    path,
    fill: () =>
      writeFile(ballast, Buffer.alloc(SIZE_BYTES)).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== 'ENOSPC') throw error;
      }),
    free: () => rm(ballast),
  };
}
