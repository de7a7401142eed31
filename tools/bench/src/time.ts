import { setTimeout as sleep } from 'node:timers/promises';

/** On the machine's monotonic clock, which Java's `System.nanoTime` reads too. */
export function nowMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export async function sleepUntil(atMs: number): Promise<void> {
  const earlyMs = atMs - nowMs();
  if (earlyMs >= 1) await sleep(earlyMs);
}
