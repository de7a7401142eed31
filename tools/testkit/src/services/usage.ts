import { readFileSync } from 'node:fs';

export type Usage = Readonly<{ residentBytes: number; peakResidentBytes: number; cpuSeconds: number }>;

const TICKS_PER_SECOND = 100;

/** What a running process has used, over all its threads. Linux only. */
export function usageOf(pid: number): Usage {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const bytes = (field: string): number =>
    Number(status.match(new RegExp(`${field}:\\s+(\\d+)`))?.[1]) * 1024;
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  // The program's name, in brackets, may hold spaces; utime and stime are the 12th and 13th fields after it.
  const [userTicks, systemTicks] = stat
    .slice(stat.lastIndexOf(') ') + 2)
    .split(' ')
    .slice(11, 13);
  return {
    residentBytes: bytes('VmRSS'),
    peakResidentBytes: bytes('VmHWM'),
    cpuSeconds: (Number(userTicks) + Number(systemTicks)) / TICKS_PER_SECOND,
  };
}
