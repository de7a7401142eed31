import type { Stage } from '../clients/actor.js';
import type { Log } from '../log.js';
import type { Random } from '../random.js';
import type { Rig } from '../rig.js';
import type { Workload } from '../workload.js';

export type Scene = Readonly<{ stage: Stage; rig: Rig; workload: Workload; backlog: Log; random: Random }>;

/** Causes the fault and mends it. It gives the number of things that the fault was seen to strike. */
export type Inject = (scene: Scene) => Promise<number>;

export type Fault = Readonly<{
  name: string;
  /** What `inject` counts. */
  strikes: string;
  /** The part of a set-up that it needs. */
  needs?: keyof Rig;
  /** About how long it takes, for the schedule. */
  takesMs: number;
  /** Whether it replaces a Hedgerow process, and with it any leak. */
  hidesLeaks?: boolean;
  inject: Inject;
}>;
