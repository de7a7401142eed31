import type { Properties } from '@hedgerow/testkit/services';
import type { ContenderName } from './contenders.js';

export type RunOptions = Readonly<{
  quick: boolean;
  seed: number;
  /** Replaces each scenario's own number of rounds. */
  rounds?: number;
  /** Default: all that a scenario has. */
  contenders?: readonly ContenderName[];
  /** Takes a CPU profile of each process of this checkout. */
  profile: boolean;
  /** These two are for this checkout's processes only, so that the release stays a fixed point. */
  nodeArgs: readonly string[];
  overrides: Properties;
}>;
