import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findOnPath, installOnce, runTool } from './install.js';

const wrapperFor = (path: string): string => `#!/bin/sh
root=$(dirname "$0")/..
LD_LIBRARY_PATH=$(echo "$root"/usr/lib/*-linux-gnu) exec "$root/${path}" "$@"
`;

/** With package lists of its own, so that it needs no root and changes nothing outside `root`. */
export async function unpackDebian(root: string, packages: readonly string[]): Promise<void> {
  const cwd = join(root, 'apt');
  mkdirSync(join(cwd, 'partial'), { recursive: true });
  const state = ['-qq', '-o', `Dir::State::Lists=${cwd}`, '-o', `Dir::Cache=${cwd}`];
  await runTool('apt-get', [...state, 'update'], { cwd });
  await runTool('apt-get', [...state, 'download', ...packages], { cwd });
  for (const file of readdirSync(cwd).filter((name) => name.endsWith('.deb'))) {
    await runTool('dpkg-deb', ['--extract', file, root], { cwd });
  }
  rmSync(cwd, { recursive: true });
}

async function unpack(root: string, program: string, packages: readonly string[]): Promise<void> {
  await unpackDebian(root, packages);
  mkdirSync(join(root, 'bin'), { recursive: true });
  const path = `usr/${existsSync(join(root, 'usr/sbin', program)) ? 'sbin' : 'bin'}/${program}`;
  writeFileSync(join(root, 'bin', program), wrapperFor(path), { mode: 0o755 });
}

/** The directory that holds a program: the machine's own, or else the one in these Debian packages. */
export async function findOrUnpack(
  program: string,
  packages: readonly string[],
  parent?: string,
): Promise<string> {
  const found = findOnPath(program);
  if (found) return dirname(found);
  if (!findOnPath('apt-get')) throw new Error(`${program} is not on PATH; install it and run again.`);
  return join(
    await installOnce(program, packages.join(), (root) => unpack(root, program, packages), parent),
    'bin',
  );
}
