import type { DevSettings, HostPort } from '@hedgerow/config';
import type { OwnIndex } from '@hedgerow/control-plane';
import type { Clock, Logger } from '@hedgerow/runtime';
import type { ProduceWriter } from '@hedgerow/writer';
import type { Catalog } from './catalog.js';
import type { LogChanges } from './log-changes.js';

export const NODE_ID = 0;
/** The only broker leads every partition for good. */
export const LEADER_EPOCH = 0;

/** What the request handlers share. */
export type BrokerContext = Readonly<{
  address: HostPort;
  settings: DevSettings;
  index: OwnIndex;
  writer: Pick<ProduceWriter, 'append'>;
  catalog: Catalog;
  changes: LogChanges;
  clock: Clock;
  logger: Logger;
}>;
