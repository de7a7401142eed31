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

export type ClientTls = Readonly<{ material: TlsMaterial; verifyHostname: boolean }>;

export type BrokerSettings = Readonly<{
  bootstrapServers: readonly HostPort[];
  protocol: SecurityProtocol;
  tls: ClientTls | null;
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

export type S3Credentials =
  | Readonly<{ kind: 'default' }>
  | Readonly<{ kind: 'static'; accessKeyId: string; secretAccessKey: string; sessionToken?: string }>
  /** A properties file that changes while we run: read it with `parseProperties`. */
  | Readonly<{ kind: 'file'; path: string }>;

export type S3Settings = Readonly<{
  kind: 's3';
  bucket: string;
  region: string;
  endpoint?: string;
  pathStyle: boolean;
  maxConnections?: number;
  verifyCertificate: boolean;
  verifyChecksums: boolean;
  credentials: S3Credentials;
}>;

export type GcsCredentials =
  | Readonly<{ kind: 'default' }>
  | Readonly<{ kind: 'anonymous' }>
  /** `json` is known to parse. */
  | Readonly<{ kind: 'json'; json: string }>
  | Readonly<{ kind: 'file'; path: string }>;

export type GcsSettings = Readonly<{
  kind: 'gcs';
  bucket: string;
  endpoint?: string;
  credentials: GcsCredentials;
}>;

/** `endpoint` is the account's URL: as given, or else made from the account name. */
export type AzureCredentials =
  | Readonly<{ kind: 'connection-string'; connectionString: string }>
  | Readonly<{ kind: 'key'; endpoint: string; accountName: string; accountKey: string }>
  /** The token has no leading `?`. */
  | Readonly<{ kind: 'sas'; endpoint: string; sasToken: string }>
  | Readonly<{ kind: 'default'; endpoint: string }>;

export type AzureSettings = Readonly<{ kind: 'azure'; container: string; credentials: AzureCredentials }>;

export type DirectorySettings = Readonly<{ kind: 'directory'; path: string }>;

export type StorageSettings = DirectorySettings | S3Settings | GcsSettings | AzureSettings;

export type PostgresSettings = Readonly<{
  /** Starts with `jdbc:postgresql:`, and may hold a password. */
  jdbcUrl: string;
  username: string;
  password?: string;
  maxConnections: number;
  poolTimeoutMs: number;
  socketTimeoutMs: number;
  connectTimeoutMs: number;
}>;

export type IndexSettings =
  | Readonly<{ kind: 'sqlite'; path: string }>
  | Readonly<{
      kind: 'postgres';
      /** Inkless's tables are never written to. */
      owner: 'inkless' | 'hedgerow';
      primary: PostgresSettings;
      replica: PostgresSettings | null;
    }>;

export type RedisSettings = Readonly<{
  /** `redis://` or `rediss://`, and may hold a password. In a cluster, any one node. */
  url: string;
  cluster: boolean;
  /** Set exactly when the URL is `rediss://`. */
  tls: ClientTls | null;
  keyPrefix: string;
  ttlMs: number;
  timeoutMs: number;
  maxBytesInFlight: number;
}>;

export type ProduceSettings = Readonly<{
  commitIntervalMs: number;
  bufferMaxBytes: number;
  maxUploadAttempts: number;
  uploadBackoffMs: number;
  uploadConcurrency: number;
}>;

export type JanitorSettings = Readonly<{
  intervalMs: number;
  /** How long an object outlives its last row. */
  graceMs: number;
  /** `Infinity` when there is no cap. */
  maxFilesPerCycle: number;
  /** How old an object that was never committed must be before it is removed. */
  orphanAgeMs: number;
  retentionIntervalMs: number;
}>;

export type SaslSettings =
  | Readonly<{ mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'; username: string; password: string }>
  /** Tokens are renewed by others, so read the file at each login. */
  | Readonly<{ mechanism: 'OAUTHBEARER'; tokenFile: string }>;

export type ArchiveSettings = Readonly<{
  /** The names and patterns as written. Empty when nothing is archived. */
  topics: readonly string[];
  includesTopic: (name: string) => boolean;
  flushMs: number;
  flushBytes: number;
  /** `Infinity` keeps everything. */
  retentionMs: number;
  /** Per partition. `Infinity` keeps everything. */
  retentionBytes: number;
  /** How often to look for new topics, partitions and leaders. */
  refreshIntervalMs: number;
  /** How long a topic must stay unknown to the broker before its archive is removed. */
  deletedTopicGraceMs: number;
  /**
   * The archiver's own way to the broker. Always present for `archive`, and for `check` when the
   * file is complete enough to archive; absent otherwise, so that a reader never holds the archiver's identity.
   */
  broker?: BrokerSettings & Readonly<{ sasl: SaslSettings | null }>;
  http: HostPort;
}>;

export type DevSettings = Readonly<{
  /** Of topics that are created without a count. */
  partitions: number;
  autoCreateTopics: boolean;
  timestampType: 'CreateTime' | 'LogAppendTime';
  maxBatchBytes: number;
}>;

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export type Config = Readonly<{
  listener: ListenerSettings;
  /**
   * Always present for `serve`. Absent for `dev`, `archive` and `trim`, and for `check` and `explain` when the
   * file names no broker.
   */
  broker?: BrokerSettings;
  limits: LimitSettings;
  http: HostPort;
  memoryMaxBytes: number;
  planner: PlannerSettings;
  reader: ReaderSettings;
  storage: StorageSettings;
  index: IndexSettings;
  redis: RedisSettings | null;
  archive: ArchiveSettings;
  produce: ProduceSettings;
  janitor: JanitorSettings;
  dev: DevSettings;
  /** For new objects only, with no `/` at either end. Keys in the index are already whole. */
  objectKeyPrefix: string;
  maskObjectKeyPrefix: boolean;
  logLevel: LogLevel;
  shutdownGraceMs: number;
}>;
