import type { DevSettings, HostPort } from '@hedgerow/config';
import type { OwnIndex, PartitionId, PartitionLog } from '@hedgerow/control-plane';
import type { Clock, Logger } from '@hedgerow/runtime';
import type { ProduceWriter } from '@hedgerow/writer';
import type { Catalog } from './catalog.js';
import type { LogChanges } from './log-changes.js';

export const NODE_ID = 0;

export type LogBounds = Pick<PartitionLog, 'logStartOffset' | 'highWatermark'>;

/** What a broker needs of its index in order to serve consumers. */
export type ConsumerIndex = Pick<
  OwnIndex,
  | 'id'
  | 'listTopics'
  | 'listLogSizes'
  | 'commitGroupOffsets'
  | 'readGroupOffsets'
  | 'listGroups'
  | 'deleteGroup'
> & { confirmLogs(partitions: readonly PartitionId[]): Promise<(LogBounds | null)[]> };

/** What the request handlers share. */
export type BrokerContext = Readonly<{
  address: HostPort;
  settings: DevSettings;
  /** It never changes: the only broker leads every partition for good. -1 tells clients that there is none. */
  leaderEpoch: number;
  index: ConsumerIndex;
  catalog: Catalog;
  changes: LogChanges;
  clock: Clock;
  logger: Logger;
}>;

/** For the handlers that change topics or their records. */
export type WritingContext = BrokerContext &
  Readonly<{ index: OwnIndex; writer: Pick<ProduceWriter, 'append'> }>;
