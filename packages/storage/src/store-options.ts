import type { Clock, Logger } from '@hedgerow/runtime';

export type StoreOptions = Readonly<{
  clock: Clock;
  logger: Logger;
  /** How many requests the caller can have in flight, hedges included. */
  maxConnections: number;
  /** Opening a directory then neither creates nor tidies it. */
  readOnly?: boolean;
}>;
