import { type Broker, type BrokerOptions, startBroker } from './broker.js';
import { alterConfigsRoutes } from './configs.js';
import type { WritingContext } from './context.js';
import { metadataRoutes } from './metadata.js';
import { produceRoutes } from './produce.js';
import { topicAdminRoutes } from './topic-admin.js';

export type DevBrokerOptions = BrokerOptions & Pick<WritingContext, 'index' | 'writer'>;

/** A broker that keeps its records in the object store and all else in the index. */
export function startDevBroker(options: DevBrokerOptions): Promise<Broker> {
  const { index, writer, settings } = options;
  const logAppendTime = settings.timestampType === 'LogAppendTime';
  const autoCreate = (name: string): Promise<unknown> =>
    index.createTopic({ name, partitionCount: settings.partitions, logAppendTime });
  return startBroker({ ...options, leaderEpoch: 0 }, (context) => {
    const writing = { ...context, index, writer };
    return [
      ...metadataRoutes(context, settings.autoCreateTopics ? autoCreate : null),
      ...produceRoutes(writing),
      ...topicAdminRoutes(writing),
      ...alterConfigsRoutes(writing),
    ];
  });
}
