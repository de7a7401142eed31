import { readdirSync, writeFileSync } from 'node:fs';
import type { LookupFunction } from 'node:net';
import { join } from 'node:path';
import { unpackDebian } from '../services/debian.js';
import { installOnce } from '../services/install.js';
import { tempDir } from '../services/paths.js';
import { LOOPBACK } from '../services/ports.js';
import type { Connection } from './options.js';

// Each client learns `Connection.hostNames` in a way of its own, so that the machine's resolver is left alone.

type Names = Pick<Connection, 'hostNames'>;

function hostsFile(names: readonly string[]): string {
  const file = join(tempDir('hosts'), 'hosts');
  writeFileSync(file, [...names, 'localhost'].map((name) => `${LOOPBACK} ${name}\n`).join(''));
  return file;
}

export function jvmHostFlags({ hostNames }: Names): string[] {
  return hostNames ? [`-Djdk.net.hosts.file=${hostsFile(hostNames)}`] : [];
}

export function nodeHostOptions({ hostNames }: Names): { lookup?: LookupFunction } {
  if (!hostNames) return {};
  return {
    lookup: (name, { all }, done) =>
      hostNames.includes(name)
        ? done(null, all ? [{ address: LOOPBACK, family: 4 }] : LOOPBACK, 4)
        : done(new Error(`${name} is not among the test's host names`), ''),
  };
}

export async function installNssWrapper(): Promise<string> {
  const packages = ['libnss-wrapper'];
  const root = await installOnce('nss-wrapper', packages.join(), (into) => unpackDebian(into, packages));
  const files = readdirSync(root, { recursive: true, encoding: 'utf8' });
  return join(root, String(files.find((file) => file.endsWith('/libnss_wrapper.so'))));
}

/** For programs that resolve names through the C library. */
export async function hostEnvironment({ hostNames }: Names): Promise<NodeJS.ProcessEnv> {
  if (!hostNames) return {};
  return { LD_PRELOAD: await installNssWrapper(), NSS_WRAPPER_HOSTS: hostsFile(hostNames) };
}
