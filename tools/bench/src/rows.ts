import type { Summary } from './measurement.js';
import { figure } from './stats.js';

export type Verdict = 'met' | 'missed' | 'too few samples' | 'no target';

export type Row = Readonly<{ what: string; target: string; measured: string; verdict: Verdict }>;

/** A figure to judge. Its unit follows the number directly, so most start with a space. */
export type Figure = Readonly<{ value: number; unit: string; from?: string }>;

export function ratio(numerator: number, denominator: number, unit: string): Figure {
  const from = `${figure(numerator)} against ${figure(denominator)}${unit}`;
  return { value: numerator / denominator, unit: 'x', from };
}

function show({ value, unit, from }: Figure): string {
  if (Number.isNaN(value)) return 'n/a';
  return `${figure(value)}${unit}${from ? ` (${from})` : ''}`;
}

function judged(what: string, measured: Figure, target: string, met: boolean): Row {
  const verdict = Number.isNaN(measured.value) ? 'too few samples' : met ? 'met' : 'missed';
  return { what, target, measured: show(measured), verdict };
}

export function atLeast(what: string, measured: Figure, least: number): Row {
  return judged(what, measured, `≥ ${figure(least)}${measured.unit}`, measured.value >= least);
}

export function atMost(what: string, measured: Figure, most: number): Row {
  return judged(what, measured, `≤ ${figure(most)}${measured.unit}`, measured.value <= most);
}

export function noted(what: string, measured: Figure | string): Row {
  const text = typeof measured === 'string' ? measured : show(measured);
  return { what, target: '', measured: text, verdict: 'no target' };
}

/** A scenario about waiting for the store says little once the CPU is what it waits for. */
export function cpuToSpare(results: Readonly<Record<string, Summary>>): Row {
  const value = Math.min(...Object.values(results).map(({ idleCores }) => idleCores));
  return atLeast('Idle CPU, or the figures above are distorted', { value, unit: ' cores' }, 0.5);
}

/** For a target that either of two figures can meet. */
export function either(first: Row, second: Row): Row {
  return {
    what: `${first.what}, or ${second.what}`,
    target: `${first.target}, or ${second.target}`,
    measured: `${first.measured}; ${second.measured}`,
    verdict: first.verdict === 'met' ? 'met' : second.verdict,
  };
}
