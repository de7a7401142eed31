import type { Intake, Measurement } from './measurement.js';
import { GIB, MIB, percentile, rounded, sum } from './stats.js';

export type Figure = Readonly<{
  /** Over all rounds together, so that a bad one is never dropped. */
  value: number;
  /** The same figure in each round alone. It is empty if a contender was left out. */
  rounds: readonly number[];
  /** It follows the number directly, so most start with a space. */
  unit: string;
  /** What a ratio or a difference was made from. */
  from?: string;
}>;

export function pooled<Turn>(
  turns: readonly Turn[],
  unit: string,
  of: (some: readonly Turn[]) => number,
): Figure {
  return { value: of(turns), rounds: turns.map((turn) => of([turn])), unit };
}

/** One total over another. */
export function rate<Turn>(
  turns: readonly Turn[],
  unit: string,
  amount: (turn: Turn) => number,
  per: (turn: Turn) => number,
): Figure {
  return pooled(turns, unit, (some) => sum(some.map(amount)) / sum(some.map(per)));
}

export function perTurn<Turn>(turns: readonly Turn[], unit: string, amount: (turn: Turn) => number): Figure {
  return rate(turns, unit, amount, () => 1);
}

export function mean(values: readonly number[], unit: string): Figure {
  return perTurn(values, unit, Number);
}

export function greatest(values: readonly number[], unit: string): Figure {
  return pooled(values, unit, (some) => Math.max(...some));
}

export function latency(turns: readonly Pick<Intake, 'latenciesMs'>[], percent: number): Figure {
  return pooled(turns, ' ms', (some) =>
    percentile(
      some.flatMap((turn) => turn.latenciesMs),
      percent,
    ),
  );
}

type Turns = readonly Measurement[];

const seconds = (turn: Measurement): number => turn.seconds;
const gib = (turn: Measurement): number => turn.bytes / GIB;

export const speed = (turns: Turns): Figure => rate(turns, ' MiB/s', (turn) => turn.bytes / MIB, seconds);
export const cpuPerGib = (turns: Turns): Figure =>
  rate(turns, ' s/GiB', (turn) => turn.serverCpuSeconds, gib);
export const brokerCpu = (turns: Turns): Figure => perTurn(turns, ' s', (turn) => turn.brokerCpuSeconds);
export const getsPerGib = (turns: Turns): Figure => rate(turns, '', (turn) => turn.gets, gib);
export const getsPerSecond = (turns: Turns): Figure => rate(turns, '', (turn) => turn.gets, seconds);
export const downloadedPerDelivered = (turns: Turns): Figure =>
  rate(turns, '', (turn) => turn.downloadedBytes / GIB, gib);

function combined(ours: Figure, theirs: Figure, unit: string, of: (a: number, b: number) => number): Figure {
  return {
    value: of(ours.value, theirs.value),
    rounds:
      theirs.rounds.length > 0
        ? ours.rounds.map((value, round) => of(value, theirs.rounds[round] ?? theirs.value))
        : [],
    unit,
    from: `${rounded(ours.value)} against ${rounded(theirs.value)}${ours.unit}`,
  };
}

export const ratio = (ours: Figure, theirs: Figure): Figure => combined(ours, theirs, 'x', (a, b) => a / b);
export const excess = (ours: Figure, theirs: Figure): Figure =>
  combined(ours, theirs, ours.unit, (a, b) => a - b);
