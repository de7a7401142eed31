import type { HostPort } from '@hedgerow/config';
import { ApiKey, ApiVersions, KafkaConnection, Metadata } from '@hedgerow/protocol';
import { type Clock, reasonOf } from '@hedgerow/runtime';
import { METADATA_VERSION } from './authorizer.js';
import type { BrokerDialer } from './broker-dialer.js';
import type { BrokerNode } from './broker-directory.js';

const TIMEOUT_MS = 5000;

/**
 * Checks that a broker answers and is new enough, and lists the cluster's brokers. Under SASL the list is empty:
 * the reader has no login of its own.
 */
export async function describeBroker(
  dialer: BrokerDialer,
  addresses: readonly HostPort[],
  usesSasl: boolean,
  clock: Clock,
): Promise<readonly BrokerNode[]> {
  const connection = new KafkaConnection(await dialer.dial(addresses), { clock });
  const wrongProtocol = (error: unknown): never => {
    throw new Error(`${reasonOf(error)}. Does reader.broker.security.protocol match the broker's listener?`);
  };
  try {
    const { body: versions } = await connection.request(ApiVersions, 0, {}, TIMEOUT_MS).catch(wrongProtocol);
    const metadata = versions.apiKeys.find(({ apiKey }) => apiKey === ApiKey.Metadata);
    if (!metadata || metadata.maxVersion < METADATA_VERSION) {
      throw new Error('This is a controller, or a broker older than Kafka 3.1');
    }
    if (usesSasl) return [];
    const { body } = await connection
      .request(Metadata, METADATA_VERSION, { topics: [] }, TIMEOUT_MS)
      .catch(wrongProtocol);
    return body.brokers;
  } finally {
    connection.destroy();
  }
}
