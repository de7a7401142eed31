export type HostPort = Readonly<{ host: string; port: number }>;

export type SecurityProtocol = 'PLAINTEXT' | 'SSL' | 'SASL_PLAINTEXT' | 'SASL_SSL';

/** Key material, already read from its files, in the shape that `node:tls` takes. */
export type TlsMaterial = Readonly<{
  key?: string;
  cert?: string;
  pfx?: Buffer;
  passphrase?: string;
  ca?: string[];
  minVersion?: 'TLSv1.2' | 'TLSv1.3';
  maxVersion?: 'TLSv1.2' | 'TLSv1.3';
}>;

export type ListenerSettings = Readonly<{
  bind: HostPort;
  advertised: HostPort;
  /** Ports for node ids that should not get the default one. */
  brokerPorts: ReadonlyMap<number, number>;
  tls: Readonly<{ material: TlsMaterial; clientAuth: 'none' | 'requested' | 'required' }> | null;
}>;

export type BrokerSettings = Readonly<{
  bootstrapServers: readonly HostPort[];
  protocol: SecurityProtocol;
  tls: Readonly<{ material: TlsMaterial; verifyHostname: boolean }> | null;
}>;

export type LimitSettings = Readonly<{
  maxRequestBytes: number;
  /** The largest request from a client that the broker has not yet accepted. */
  maxUnauthenticatedBytes: number;
  maxPartitionsPerRequest: number;
  maxConnections: number;
  maxIdleMs: number;
  /** How long a frame may take to come in, or a socket to take more of a response. */
  socketStallMs: number;
  maxDecompressedBytes: number;
}>;

export type HedgeSettings = Readonly<{
  /** `null` adapts. Otherwise Inkless's two triggers, where 0 is off. */
  fixed: Readonly<{ firstByteMs: number; totalMs: number }> | null;
  budgetPercent: number;
}>;

export type PlannerSettings = Readonly<{
  hedge: HedgeSettings;
  retryBudgetPercent: number;
  /** Deadline of a read through its last byte, hedge and retries included. */
  readTimeoutMs: number;
  /** Deadline of each request within a read. */
  attemptTimeoutMs: number;
  hot: Readonly<{
    concurrency: number;
    blockBytes: number;
    /** `Infinity` leaves the bound to the memory budget. */
    cacheMaxBytes: number;
    cacheMaxCount: number;
    lifespanMs: number;
    maxIdleMs: number;
  }>;
  cold: Readonly<{
    /** 0 sends everything down the hot path. */
    concurrency: number;
    thresholdMs: number;
    /** 0 is unlimited. */
    requestsPerSecond: number;
    shared: boolean;
  }>;
}>;

export type ReaderSettings = Readonly<{
  /** Per consumer connection. 0 turns read-ahead off. */
  readAheadMaxBytes: number;
  /** How long a fetch that has something to send waits for its other reads. `Infinity` waits for all. */
  stragglerWaitMs: number;
  /** `Infinity` when there is no cap. */
  maxRowsPerPartition: number;
  /** How many lookups may be at the index at once. */
  indexConcurrency: number;
  /** How long coordinates are kept for a consumer's next fetch. 0 keeps none. */
  coordinateTtlMs: number;
  pollIntervalMs: number;
  maxDecompressedBytes: number;
}>;
