import { setFlagsFromString } from 'node:v8';

/** How far the old generation grows between collections. On a large machine V8 would choose 300%, whatever our limit. */
const OLD_GROWTH_PERCENT = { least: 20, most: 160, step: 20 };
/**
 * V8 reads these only as it starts. It would let the young generation grow four times as large, and would collect a
 * small old one after every few MiB of buffers.
 */
const SIZES = ['--min-semi-space-size=16', '--max-semi-space-size=16', '--initial-old-space-size=80'];
/** V8 14 would collect the whole heap for every 32 MiB of new buffers: three times as a consumer starts to catch up. */
const BUFFERS_IN_LIMIT = process.versions.v8.startsWith('14.')
  ? ['--external-memory-accounted-in-global-limit', '--external-memory-max-growing-factor=1.15']
  : [];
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
  const flags = `${execArgv} ${env.NODE_OPTIONS}`;
  const isChosen = /max.semi.space.size/.test(flags);
  // A channel to a parent, such as a process manager, would not survive. A profiler's signal could end the new process.
  const mayRestart = process.platform !== 'win32' && !process.connected && !/--(cpu.)?prof\b/.test(flags);
  if (!isChosen && mayRestart) {
    execve?.(
      execPath,
      [execPath, ...SIZES, ...BUFFERS_IN_LIMIT, ...execArgv, ...argv.slice(1)],
      command === 'archive' ? { ...KEEP_FREED_MEMORY, ...env } : env,
    );
  }
  setHeapGrowth(0);
  // The first time that a buffer is freed, V8 throws away all compiled code that touches one. Now there is none.
  new ArrayBuffer(1).transfer(0);
}

let growthPercent = 0;

/** `share` is of the heap's present size. */
export function setHeapGrowth(share: number): void {
  const { least, most, step } = OLD_GROWTH_PERCENT;
  const percent = Math.max(least, Math.min(most, Math.floor((100 * share) / step) * step));
  if (percent !== growthPercent) setFlagsFromString(`--heap-growing-percent=${percent}`);
  growthPercent = percent;
}
