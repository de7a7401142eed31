import { sum } from './stats.js';

/** What clients received. */
export type Intake = Readonly<{
  bytes: number;
  latenciesMs: readonly number[];
  /** Given when the client keeps its own clock. */
  seconds?: number;
  /** Of something that the scenario names. */
  count?: number;
}>;

/** One turn of one contender: an intake, with what it cost. The store counts the GETs and their bytes. */
export type Measurement = Intake &
  Readonly<{
    seconds: number;
    gets: number;
    downloadedBytes: number;
    serverCpuSeconds: number;
    brokerCpuSeconds: number;
    storeCpuSeconds: number;
    /** Of the whole machine, on average. */
    idleCores: number;
  }>;

export function mergeIntakes(parts: readonly Intake[]): Intake {
  return {
    bytes: sum(parts.map((part) => part.bytes)),
    latenciesMs: parts.flatMap((part) => part.latenciesMs),
  };
}

export function assertCached(turns: readonly Measurement[]): void {
  if (turns.some(({ downloadedBytes, bytes }) => downloadedBytes > bytes / 100))
    throw new Error('The backlog did not stay in the cache');
}
