import type { LimitSettings } from '@hedgerow/config';
import type { PartitionId } from '@hedgerow/control-plane';
import type { Instruments, serverInstruments, Telemetry } from '@hedgerow/metrics';
import type { ArchivePolicy, Reader } from '@hedgerow/reader';
import type { Clock, Logger, MemoryBudget } from '@hedgerow/runtime';
import type { BrokerDirectory } from './broker-directory.js';
import { ByteRoom } from './byte-room.js';
import { PartitionRoom } from './partition-room.js';
import { TopicCatalog } from './topic-catalog.js';

/** What the server needs of an archive, beyond reading it. */
export type ArchivePort = ArchivePolicy &
  Readonly<{
    /** Gives the archive's new start, or `null` if the partition has no archive. */
    trim: (partition: PartitionId, offset: bigint) => Promise<bigint | null>;
  }>;

type Given = {
  readonly reader: Reader;
  readonly archive: ArchivePort | null;
  readonly directory: BrokerDirectory;
  limits: LimitSettings;
  readonly memory: MemoryBudget;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly telemetry: Telemetry;
  readonly instruments: Instruments<typeof serverInstruments>;
};

/** What all connections share. */
export type SharedContext = Given & {
  readonly catalog: TopicCatalog;
  /** For large requests. */
  readonly frameRoom: ByteRoom;
  /** For the broker's large replies that hold no records. */
  readonly replyRoom: ByteRoom;
  readonly partitionRoom: PartitionRoom;
  /** What the broker said about topics before this moment no longer counts. */
  grantsRevokedAt: number;
  connectionsMade: number;
};

const MEMORY_SHARE = { frames: 1 / 4, replies: 1 / 8 };

export function createContext(given: Given): SharedContext {
  const { memory, limits, clock } = given;
  return {
    ...given,
    catalog: new TopicCatalog(clock),
    frameRoom: new ByteRoom(memory, MEMORY_SHARE.frames),
    replyRoom: new ByteRoom(memory, MEMORY_SHARE.replies),
    partitionRoom: new PartitionRoom(memory, limits),
    grantsRevokedAt: Number.NEGATIVE_INFINITY,
    connectionsMade: 0,
  };
}

export function resizeContext(context: SharedContext, limits: LimitSettings): void {
  context.limits = limits;
  context.frameRoom.resize();
  context.replyRoom.resize();
  context.partitionRoom.resize(limits);
}
