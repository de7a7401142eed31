import { setFlagsFromString } from 'node:v8';

/**
 * On a large machine V8 would let its old generation grow fourfold between collections. An archiver's heap is small,
 * so it can afford fewer collections than a reader with thousands of connections.
 */
const OLD_GROWTH_PERCENT = { archiver: 100, reader: 20 };
/**
 * V8 reads these only as it starts. It would let the young generation grow four times as large, and would collect a
 * small old one after every few MiB of buffers.
 */
const SIZES = ['--min-semi-space-size=16', '--max-semi-space-size=16', '--initial-old-space-size=80'];
/** The archiver takes and frees tens of MiB for each object. Were glibc to hand them back, each page would fault anew. */
const KEEP_FREED_MEMORY = {
  GLIBC_TUNABLES: `glibc.malloc.mmap_threshold=${32 * 2 ** 20}:glibc.malloc.trim_threshold=${128 * 2 ** 20}`,
};
const LONG_RUNNING = ['serve', 'dev', 'archive', 'replay', 'reindex'];

/**
 * Holds V8's heap within the memory promise. Call it once, at launch and never from the library: it may start the
 * process anew under the same id.
 */
export function setHeapFlags(command: string): void {
  if (!LONG_RUNNING.includes(command)) return;
  const { execPath, execArgv, argv, env, execve } = process;
  const isChosen = /max.semi.space.size/.test(`${execArgv} ${env.NODE_OPTIONS}`);
  // A channel to a parent, such as a process manager, would not survive.
  const mayRestart = process.platform !== 'win32' && !process.connected;
  if (!isChosen && mayRestart) {
    execve?.(
      execPath,
      [execPath, ...SIZES, ...execArgv, ...argv.slice(1)],
      command === 'archive' ? { ...KEEP_FREED_MEMORY, ...env } : env,
    );
  }
  setFlagsFromString(
    `--heap-growing-percent=${OLD_GROWTH_PERCENT[command === 'archive' ? 'archiver' : 'reader']}`,
  );
}
