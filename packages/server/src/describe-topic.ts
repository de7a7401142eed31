import { Metadata, type ResponseOf } from '@hedgerow/protocol';
import type { BrokerAccess } from './broker-access.js';
import { TOPIC_ID_METADATA_VERSION } from './describe-broker.js';

/** What the broker tells the reader, which does not log in for this. The topic is never created. */
export function describeTopic(
  access: BrokerAccess,
  name: string,
): Promise<ResponseOf<typeof Metadata>['topics'][number] | undefined> {
  const request = { topics: [{ name }], allowAutoTopicCreation: false };
  return access.visit(
    access.settings.bootstrapServers,
    async (broker) => (await broker.ask(Metadata, TOPIC_ID_METADATA_VERSION, request)).topics[0],
  );
}
