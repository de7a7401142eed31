import type { Readable } from 'node:stream';
import type { SaslMechanism } from '../services/kafka-security.js';
import type { Properties } from '../services/properties.js';

export const DEFAULT_TIMEOUT_MS = 40_000;

export type Connection = Readonly<{
  /** One `host:port`. */
  bootstrap: string;
  /**
   * OAUTHBEARER needs no password: it sends an unsecured token for the user.
   * Kafka 4 refuses SCRAM from a kcat whose librdkafka is older than 2.6.1, as Debian 12's is.
   */
  sasl?: Readonly<{ mechanism: SaslMechanism; username: string; password?: string }>;
  /** PEM files; `certFile` and `keyFile` are the client's own. */
  tls?: Readonly<{ caFile: string; certFile?: string; keyFile?: string }>;
  /** Names that lead to loopback, for kafkajs over TLS, kcat and the Java client. */
  hostNames?: readonly string[];
  /** Further settings in the client's own terms, for the Java client and kcat. */
  config?: Properties;
}>;

export type ConsumeOptions = Connection &
  Readonly<{
    topic: string;
    /** It stops after this many records. */
    count: number;
    /**
     * Starts where the group left off, and commits what it has read. Excludes the next three.
     * kcat, stopped before a partition's end, may commit past records that it never printed.
     */
    group?: string;
    partition?: number;
    /** In each partition. Default: the earliest. */
    fromOffset?: number;
    fromTimestamp?: number;
    /** Default: `read_uncommitted`, for every client. */
    isolation?: 'read_committed' | 'read_uncommitted';
    /** `consumer` is KIP-848, which only the Java client is run with. */
    groupProtocol?: 'classic' | 'consumer';
    timeoutMs?: number;
    /** Called as records arrive, for a test that acts in mid-read. */
    onRecord?: (record: ConsumedRecord) => void;
  }>;

export type Position = Readonly<{ partition: number; offset: number; timestamp: number }>;

export type ConsumedRecord = Position &
  Readonly<{ key: Buffer | null; value: Buffer | null; headers: [name: string, value: Buffer | null][] }>;

/** Options with their defaults filled in. */
export type Consumption = ConsumeOptions &
  Required<Pick<ConsumeOptions, 'isolation' | 'timeoutMs' | 'onRecord'>>;

/** Runs one client to its end, and gives the errors that it reported. */
export type Driver = (options: Consumption) => Promise<string[]>;

/** Each of `lines` is a record's value. */
export type Production = Connection & Readonly<{ topic: string; lines: Readable; timeoutMs: number }>;

export function securityProtocol({ sasl, tls }: Connection): string {
  return `${sasl ? 'SASL_' : ''}${tls ? 'SSL' : 'PLAINTEXT'}`;
}

export function unsecuredToken(subject: string): string {
  const nowSeconds = Math.floor(Date.now() / 1000);
  const encode = (part: object): string => Buffer.from(JSON.stringify(part)).toString('base64url');
  return `${encode({ alg: 'none' })}.${encode({ sub: subject, iat: nowSeconds - 1, exp: nowSeconds + 3600 })}.`;
}

export type Throughput = Readonly<{
  records: number;
  /** Of the records' values. */
  bytes: number;
  /** From the first record to the last. */
  elapsedMs: number;
}>;
