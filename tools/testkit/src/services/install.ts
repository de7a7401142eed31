import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Command, run } from './child.js';
import { eventually } from './eventually.js';
import { servicesDir } from './paths.js';

const INSTALL_TIMEOUT_MS = 600_000;

/** Compiling Go is most of a first run's set-up, and optimized code is not worth the wait. */
export const QUICK_GO_BUILD = {
  flags: ['-gcflags=all=-N -l -dwarf=false', '-ldflags=-s -w'],
  env: { CGO_ENABLED: '0', GOGC: '400' },
} as const;

export function findOnPath(program: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((directory) => join(directory, program))
    .find((path) => existsSync(path));
}

/** Runs one step of an installation, with a tool that the machine must already have. */
export async function runTool(program: string, args: string[], options?: Partial<Command>): Promise<string> {
  if (!findOnPath(program)) throw new Error(`${program} is not on PATH; install it and run again.`);
  return run({ program, args, ...options }, INSTALL_TIMEOUT_MS);
}

function tryLock(lock: string): boolean {
  try {
    symlinkSync(String(process.pid), lock);
    return true;
  } catch {
    try {
      process.kill(Number(readlinkSync(lock)), 0);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ESRCH') rmSync(lock, { force: true });
    }
    return false;
  }
}

/**
 * Gives a directory that `fill` has filled, once for all processes and again whenever `version` changes.
 * Conda prefixes cannot be moved, so completion is marked by a file instead of by a rename.
 */
export async function installOnce(
  name: string,
  version: string,
  fill: (directory: string) => Promise<unknown>,
  parent: string = servicesDir,
): Promise<string> {
  const directory = join(parent, `${name}-${createHash('sha256').update(version).digest('hex').slice(0, 8)}`);
  const marker = join(directory, '.installed');
  if (existsSync(marker)) return directory;
  mkdirSync(parent, { recursive: true });
  const lock = `${directory}.lock`;
  await eventually(() => tryLock(lock), INSTALL_TIMEOUT_MS);
  try {
    if (!existsSync(marker)) {
      rmSync(directory, { recursive: true, force: true });
      await fill(directory);
      writeFileSync(marker, '');
    }
    return directory;
  } finally {
    rmSync(lock, { force: true });
  }
}

let condaQueue: Promise<unknown> = Promise.resolve();

/** Installs a conda-forge package and gives its `bin` directory. */
export async function installConda(name: string, version: string, parent?: string): Promise<string> {
  const create = (prefix: string): Promise<unknown> => {
    const args = ['create', '-qy', '-p', prefix, '--override-channels', '-c', 'conda-forge', name + version];
    // One at a time: they share a package cache, whose lock is slow to change hands.
    const created = condaQueue.then(() => runTool('micromamba', args));
    condaQueue = created.catch(() => {});
    return created;
  };
  return join(await installOnce(name, version, create, parent), 'bin');
}
