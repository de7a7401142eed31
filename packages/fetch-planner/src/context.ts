import type { PlannerSettings } from '@hedgerow/config';
import type { Instruments, plannerInstruments } from '@hedgerow/metrics';
import type { Clock, MemoryBudget } from '@hedgerow/runtime';

/** What the planner's parts share. They read `settings` at each use, so a reload takes effect at once. */
export type PlannerContext = {
  settings: PlannerSettings;
  readonly clock: Clock;
  readonly random: () => number;
  readonly memory: MemoryBudget;
  readonly instruments: Instruments<typeof plannerInstruments>;
};
