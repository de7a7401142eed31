import type { Clock } from '@hedgerow/runtime';

const INTERVAL_MS = 1000;

/** Prints at most one line a second, on standard error, so that a quick run prints none. */
export function progressLine(clock: Clock): (line: string) => void {
  let dueAt = clock.now() + INTERVAL_MS;
  return (line) => {
    if (clock.now() < dueAt) return;
    dueAt = clock.now() + INTERVAL_MS;
    process.stderr.write(`${line}\n`);
  };
}
