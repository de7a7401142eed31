import type { Rig } from './rig.js';

export type Scenario = Readonly<{
  name: string;
  title: string;
  /** Printed with the results: enough for a reader to judge them. */
  method: string;
  /** About how long it takes on two idle cores. It is given up after several times that. */
  seconds: number;
  /** Whether the connections to clients, broker and store use TLS. */
  tls?: boolean;
  /** Reports its rows to the rig as it goes, so that a failure loses only the later ones. */
  run(rig: Rig): Promise<void>;
}>;
