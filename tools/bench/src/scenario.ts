import type { Properties } from '@hedgerow/testkit/services';
import type { Rig } from './rig.js';
import type { Row } from './rows.js';

export type Scenario = Readonly<{
  name: string;
  title: string;
  /** Printed with the results: enough for a reader to judge them. */
  method: string;
  run(rig: Rig): Promise<Row[]>;
}>;

export type RunOptions = Readonly<{
  quick: boolean;
  seed: number;
  nodeArgs: readonly string[];
  /** For every reader. A contender's own settings win, so that the baseline stays the baseline. */
  overrides: Properties;
  /** Holds the results, and each reader's working directory when it has `nodeArgs`. */
  directory: string;
}>;
