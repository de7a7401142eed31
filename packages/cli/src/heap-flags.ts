import { setFlagsFromString } from 'node:v8';

/**
 * On a large machine V8 would let its old generation grow fourfold between collections. An archiver's heap is small,
 * so it can afford fewer collections than a reader with thousands of connections.
 */
const OLD_GROWTH_PERCENT = { archiver: 100, reader: 20 };
/** What Node 20 and 22 allow by themselves. V8 reads it only as it starts. */
const YOUNG_SIZE = '--max-semi-space-size=16';
const FIRST_NODE_WITH_LARGE_YOUNG = 24;
const LONG_RUNNING = ['serve', 'dev', 'archive', 'replay'];

type Execve = (file: string, args: readonly string[], env: NodeJS.ProcessEnv) => never;

/**
 * Holds V8's heap within the memory promise. Call it once, at launch and never from the library: it may start the
 * process anew under the same id.
 */
export function setHeapFlags(command: string): void {
  if (!LONG_RUNNING.includes(command)) return;
  const { execPath, execArgv, argv, env, execve } = process as typeof process & { execve?: Execve };
  const isChosen = /max.semi.space.size/.test(`${execArgv} ${env.NODE_OPTIONS}`);
  const growsLarge = Number.parseInt(process.versions.node, 10) >= FIRST_NODE_WITH_LARGE_YOUNG;
  // A channel to a parent, such as a process manager, would not survive.
  const mayRestart = process.platform !== 'win32' && !process.connected;
  if (growsLarge && !isChosen && mayRestart) {
    execve?.(execPath, [execPath, YOUNG_SIZE, ...execArgv, ...argv.slice(1)], env);
  }
  setFlagsFromString(
    `--heap-growing-percent=${OLD_GROWTH_PERCENT[command === 'archive' ? 'archiver' : 'reader']}`,
  );
}
