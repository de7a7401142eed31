import type { LimitSettings } from '@hedgerow/config';
import type { PartitionId } from '@hedgerow/control-plane';
import type { Instruments, serverInstruments, Telemetry } from '@hedgerow/metrics';
import type { Reader, Session } from '@hedgerow/reader';
import type { Clock, Logger, MemoryBudget } from '@hedgerow/runtime';
import type { Authorizer } from './authorizer.js';
import type { BrokerDirectory } from './broker-directory.js';
import type { BrokerWatermarks } from './broker-watermarks.js';
import type { SaslRelay } from './sasl-relay.js';
import type { Upstream } from './upstream.js';

/** What the server needs of an archive, beyond reading it. */
export type ArchivePort = Readonly<{
  /** Gives the archive's new start, or `null` if the partition has no archive. */
  trim: (partition: PartitionId, offset: bigint) => Promise<bigint | null>;
  /** The end of the offsets, past the archive's own end, that will never be archived. `null` if unknown, or it has passed `offset`. */
  lostUntil: (partition: PartitionId, offset: bigint) => Promise<bigint | null>;
  /** Whether a topic could have an archive. Asked only when the index is down and never said. */
  mayHold: (topicName: string) => boolean;
}>;

/** What all connections share. */
export type ServerContext = {
  readonly reader: Reader;
  readonly archive: ArchivePort | null;
  readonly directory: BrokerDirectory;
  readonly watermarks: BrokerWatermarks;
  limits: LimitSettings;
  readonly memory: MemoryBudget;
  /** The part of `memory` that large request frames may take. */
  readonly frameRoom: MemoryBudget;
  readonly partitionRoom: MemoryBudget;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly telemetry: Telemetry;
  readonly instruments: Instruments<typeof serverInstruments>;
  /** What the broker said about topics before this moment no longer counts. */
  grantsRevokedAt: number;
};

/** What a handler has to work with, for one client connection. */
export type Client = Readonly<{
  server: ServerContext;
  upstream: Upstream;
  authorizer: Authorizer;
  sasl: SaslRelay;
  session: Session;
  /** Aborts when long polls should end: the client has gone, or the server is draining. */
  stop: AbortSignal;
}>;

/** Slices for one write, length prefix included. `release` frees their memory once they are written. */
export type Response = Readonly<{ slices: readonly Buffer[]; release?: () => void }>;
