import type { HostPort } from '@hedgerow/config';
import { type BrokerDialer, KafkaConnection, Metadata, type ResponseOf } from '@hedgerow/protocol';
import type { Clock } from '@hedgerow/runtime';
import { TOPIC_ID_METADATA_VERSION } from './describe-broker.js';

const TIMEOUT_MS = 5000;

/** What the broker tells a client that has not logged in. The topic is never created. */
export async function describeTopic(
  dialer: BrokerDialer,
  addresses: readonly HostPort[],
  name: string,
  clock: Clock,
): Promise<ResponseOf<typeof Metadata>['topics'][number] | undefined> {
  const connection = new KafkaConnection(await dialer.dial(addresses), { clock });
  try {
    const request = { topics: [{ name }], allowAutoTopicCreation: false };
    return (await connection.request(Metadata, TOPIC_ID_METADATA_VERSION, request, TIMEOUT_MS)).body
      .topics[0];
  } finally {
    connection.destroy();
  }
}
