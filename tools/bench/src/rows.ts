import { type Figure, ratio } from './figures.js';
import { rounded } from './stats.js';

export type Verdict = 'met' | 'missed' | 'failed' | 'no target';

export type Row = Readonly<{
  what: string;
  measured: string;
  spread: string;
  target: string;
  verdict: Verdict;
}>;

export function noted(what: string, { value, rounds, unit, from }: Figure): Row {
  return {
    what,
    measured: `${rounded(value)}${Number.isNaN(value) ? '' : unit}${from ? ` (${from})` : ''}`,
    spread: rounds.length > 1 ? `${rounded(Math.min(...rounds))} to ${rounded(Math.max(...rounds))}` : '',
    target: '',
    verdict: 'no target',
  };
}

function judged(what: string, figure: Figure, target: string, met: boolean): Row {
  if (figure.rounds.length === 0) return noted(what, figure);
  return { ...noted(what, figure), target, verdict: met ? 'met' : 'missed' };
}

const bound = (sign: string, limit: number, { unit }: Figure, reason?: string): string =>
  `${sign} ${rounded(limit)}${unit}${reason ? ` (${reason})` : ''}`;

export function atLeast(what: string, figure: Figure, least: number, reason?: string): Row {
  return judged(what, figure, bound('≥', least, figure, reason), figure.value >= least);
}

export function atMost(what: string, figure: Figure, most: number, reason?: string): Row {
  return judged(what, figure, bound('≤', most, figure, reason), figure.value <= most);
}

export function between(what: string, figure: Figure, least: number, most: number): Row {
  return judged(
    what,
    figure,
    `${least} to ${most}${figure.unit}`,
    figure.value >= least && figure.value <= most,
  );
}

const SPREAD = 'the release’s spread';

const relativeSpread = ({ value, rounds }: Figure): number =>
  (Math.max(...rounds) - Math.min(...rounds)) / value;

/** For a cost: it may exceed the release's by no more than the release's own rounds differ. */
export function noHigher(what: string, current: Figure, release: Figure): Row {
  return atMost(what, ratio(current, release), 1 + relativeSpread(release), SPREAD);
}

/** The same for a speed. */
export function noLower(what: string, current: Figure, release: Figure): Row {
  return atLeast(what, ratio(current, release), 1 - relativeSpread(release), SPREAD);
}

export function failed(reason: string): Row {
  return {
    what: 'The scenario runs to its end',
    measured: reason,
    spread: '',
    target: '',
    verdict: 'failed',
  };
}
