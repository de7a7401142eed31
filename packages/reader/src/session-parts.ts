import type { Consumer } from '@hedgerow/fetch-planner';
import type { TraceSpan } from '@hedgerow/metrics';
import type { MemoryBudget } from '@hedgerow/runtime';
import type { ArchivePolicy, BrokerPort, TopicsBy } from './broker-port.js';
import type { BrokerRanges } from './broker-ranges.js';
import type { ReaderContext } from './context.js';
import type { IndexGateway } from './index-gateway.js';
import type { LogWatcher } from './log-watcher.js';
import type { PartitionStream } from './partition-stream.js';
import type { Streams } from './streams.js';

/** What all sessions share. */
export type SharedParts = Readonly<{
  context: ReaderContext;
  gateway: IndexGateway;
  watcher: LogWatcher<PartitionStream>;
  ranges: BrokerRanges;
}>;

/** What a session needs in order to stand in for a broker. A session of the library has none. */
export type BrokerSide = Readonly<{
  port: BrokerPort;
  /** How the client names topics. */
  by: TopicsBy;
  archives: ArchivePolicy | null;
  /** The broker's replies are reserved here, in turn with reads from the store. */
  memory: MemoryBudget;
}>;

export type AskedBroker = Pick<BrokerSide, 'port' | 'archives'>;

export type SessionParts = SharedParts &
  Readonly<{
    streams: Streams;
    consumer: Consumer;
    broker: BrokerSide | null;
    /** Has a waiting fetch look again. */
    wake: () => void;
    /** Runs work that may outlive a fetch. Its end wakes the session, and its failure fails every later fetch. */
    inBackground: (work: Promise<unknown>) => void;
  }>;

/** The fields of a Fetch request that the broker must see too. */
export type BrokerTerms = Readonly<{
  version: number;
  isolationLevel: number;
  rackId: string;
  /** Whether the client has a session, as it would then have had with the broker. */
  hasSession: boolean;
}>;

/** What one fetch asks for, beyond its positions. Times are on the clock. */
export type FetchTerms = Readonly<{
  minBytes: number;
  maxBytes: number;
  /** The client's own limit. `maxBytes` is less where it has yet to show that it reads quickly. */
  askedBytes: number;
  /** What the client's quota has room for. Nothing is read ahead beyond it. */
  servedMaxBytes: number;
  /** How long to wait for records that do not exist yet. */
  waitUntil: number;
  /** How long to wait for reads and lookups. They go on after it, and serve a later fetch. */
  deadline: number;
  broker?: BrokerTerms;
  trace?: TraceSpan | undefined;
}>;

export type RunningFetch = FetchTerms & Readonly<{ number: number; startedAt: number }>;
