import type { KeyObject } from 'node:crypto';

export type HostPort = Readonly<{ host: string; port: number }>;

export type SecurityProtocol = 'PLAINTEXT' | 'SSL' | 'SASL_PLAINTEXT' | 'SASL_SSL';

/** Key material, already read from its files, in the shape that `node:tls` takes. */
export type TlsMaterial = Readonly<{
  key?: string;
  cert?: string;
  passphrase?: string;
  ca?: string[];
  minVersion?: 'TLSv1.2' | 'TLSv1.3';
  maxVersion?: 'TLSv1.2' | 'TLSv1.3';
}>;

export type ListenerSettings = Readonly<{
  bind: HostPort;
  advertised: HostPort;
  /** Ports to bind for node ids that should not get the default one. */
  brokerPorts: ReadonlyMap<number, number>;
  /** A host name with `{id}` in it. When set, every broker shares the bootstrap port. */
  brokerHost: string | null;
  /** How long to serve on after turning unready. */
  shutdownDelayMs: number;
  tls: Readonly<{ material: TlsMaterial; clientAuth: 'none' | 'requested' | 'required' }> | null;
}>;

export type ClientTls = Readonly<{ material: TlsMaterial; verifyHostname: boolean }>;

export type BrokerSettings = Readonly<{
  bootstrapServers: readonly HostPort[];
  protocol: SecurityProtocol;
  tls: ClientTls | null;
  /** Absent unless clients' certificates are their identities at the broker. */
  identity?: IdentitySettings;
  /** Absent for a broker that has no quotas, such as the one in `dev`. */
  quota?: QuotaSettings;
}>;

/** A certificate's subject, in the order in which Kafka prints it. Each part has one attribute or several. */
export type Subject = readonly (readonly SubjectAttribute[])[];

export type SubjectAttribute = Readonly<{ type: string; value: string }>;

export type IdentitySettings = Readonly<{
  /** The authority's certificate and any above it, as PEM. */
  chain: readonly string[];
  key: KeyObject;
  allows: (subject: Subject) => boolean;
}>;

export type QuotaSettings = Readonly<{
  enabled: boolean;
  /** For each user and client id, while the broker's quotas have never been read. `Infinity` is no limit. */
  fallbackByteRate: number;
  /** The reader's own login. No client's request is ever sent under it. */
  sasl: SaslSettings | null;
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

export type SaslSettings =
  | Readonly<{ mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'; username: string; password: string }>
  /** Tokens are renewed by others, so read the file at each login. */
  | Readonly<{ mechanism: 'OAUTHBEARER'; tokenFile: string }>;
