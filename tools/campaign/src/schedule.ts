import { CLIENT_FAULTS } from './faults/clients.js';
import { DATA_FAULTS } from './faults/data.js';
import type { Fault } from './faults/fault.js';
import { PROCESS_FAULTS } from './faults/processes.js';
import { STORE_FAULTS } from './faults/store.js';
import { Random } from './random.js';
import type { Rig, Setup } from './rig.js';

/** Faults of one lane follow each other; those of different lanes overlap. */
const LANES = [STORE_FAULTS, PROCESS_FAULTS, DATA_FAULTS, CLIENT_FAULTS];
export const FAULTS: readonly Fault[] = LANES.flat();

/** Later faults are further apart, or clients would get little done in a long run. */
const DENSE_MS = 10_000;
/** The longest pause after a fault, as a multiple of the time that it takes. */
const SPACING = { dense: 0.5, later: 4, soak: 12 };

export type Plan = Readonly<{
  durationMs: number;
  /** Only the faults whose names hold this text. */
  only?: string;
  /** Spares Hedgerow's processes, so that leaks can build up, and goes easy on the machine. */
  soak?: boolean;
}>;

export type Step = {
  readonly fault: Fault;
  readonly plannedMs: number;
  /** These stay unset if earlier faults of its lane used up the time. */
  startedMs?: number;
  endedMs?: number;
  struck?: number;
};

const SETUP_CYCLE = [
  'cluster',
  'dev',
  'archive',
  'disk',
  'dev',
  'archive',
  'dev',
  'cluster',
  'disk',
  'archive',
] as const;

export function setupOf(seed: number): Setup {
  return SETUP_CYCLE[seed % SETUP_CYCLE.length] ?? 'dev';
}

/** One list of steps for each lane. */
export function planFaults(seed: number, rig: Rig, { durationMs, only = '', soak }: Plan): Step[][] {
  return LANES.map((lane, index) => {
    const random = new Random(seed, `lane ${index}`);
    const steps: Step[] = [];
    let deck: Fault[] = [];
    for (let plannedMs = random.between(200, 900); plannedMs < durationMs;) {
      const isPossible = ({ name, needs, hidesLeaks }: Fault): boolean =>
        name.includes(only) && (!needs || rig[needs] !== undefined) && !(hidesLeaks && soak);
      // Every kind comes once before any comes twice.
      deck = (deck.some(isPossible) ? deck : lane).filter(isPossible);
      if (deck.length === 0) break;
      const fault = random.pick(deck);
      deck = deck.filter((other) => other !== fault);
      steps.push({ fault, plannedMs });
      const spacing = SPACING[soak ? 'soak' : plannedMs < DENSE_MS ? 'dense' : 'later'];
      plannedMs += fault.takesMs + random.between(0, fault.takesMs * spacing);
    }
    return steps;
  });
}
