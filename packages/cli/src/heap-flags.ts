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
const SIZES = ['--min-semi-space-size=16', '--max-semi-space-size=16', '--initial-old-space-size=96'];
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
    execve?.(execPath, [execPath, ...SIZES, ...execArgv, ...argv.slice(1)], env);
  }
  setFlagsFromString(
    `--heap-growing-percent=${OLD_GROWTH_PERCENT[command === 'archive' ? 'archiver' : 'reader']}`,
  );
}
