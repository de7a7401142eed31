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

export type SaslSettings =
  | Readonly<{ mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'; username: string; password: string }>
  /** Tokens are renewed by others, so read the file at each login. */
  | Readonly<{ mechanism: 'OAUTHBEARER'; tokenFile: string }>;
