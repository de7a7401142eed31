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

export type Step = {
  readonly fault: Fault;
  readonly plannedMs: number;
  /** These stay unset if earlier faults of its lane used up the time. */
  startedMs?: number;
  endedMs?: number;
  struck?: number;
};

export function setupOf(seed: number): Setup {
  if (seed % 5 === 3) return 'disk';
  return seed % 5 === 2 || seed % 5 === 0 ? 'archive' : 'dev';
}

/** One list of steps for each lane. A longer run spares Hedgerow's processes after its first quarter. */
export function planFaults(seed: number, durationMs: number, rig: Rig): Step[][] {
  const lastKillMs = Math.max(durationMs / 4, 4000);
  return LANES.map((lane, index) => {
    const random = new Random(seed, `lane ${index}`);
    const steps: Step[] = [];
    let deck: Fault[] = [];
    for (let plannedMs = random.between(200, 900); plannedMs < durationMs; ) {
      const isPossible = ({ needs, hidesLeaks }: Fault): boolean =>
        (!needs || rig[needs] !== undefined) && !(hidesLeaks && plannedMs > lastKillMs);
      // Every kind comes once before any comes twice.
      deck = (deck.some(isPossible) ? deck : lane).filter(isPossible);
      if (deck.length === 0) break;
      const fault = random.pick(deck);
      deck = deck.filter((other) => other !== fault);
      steps.push({ fault, plannedMs });
      plannedMs += fault.takesMs + random.between(0, fault.takesMs * (plannedMs < DENSE_MS ? 0.5 : 4));
    }
    return steps;
  });
}
