import { partitionKey } from '@hedgerow/control-plane';
import { DescribeLogDirs } from '@hedgerow/protocol';
import type { BrokerContext } from './context.js';
import { type Route, route } from './routes.js';

/** Topic browsers take their sizes from here. The one "directory" is the object store. */
export function logDirsRoute({ catalog, index }: BrokerContext): Route {
  return route(DescribeLogDirs, async (request) => {
    const sizes = new Map((await index.listLogSizes()).map((log) => [partitionKey(log), log.byteSize]));
    const asked =
      request.topics && new Map(request.topics.map((each) => [each.topic, new Set(each.partitions)]));
    const topics = (await catalog.load()).all
      .filter(({ name }) => asked?.has(name) ?? true)
      .map(({ name, topicId, partitionCount }) => ({
        name,
        partitions: Array.from({ length: partitionCount }, (_, partition) => ({
          partitionIndex: partition,
          partitionSize: BigInt(sizes.get(partitionKey({ topicId, partition })) ?? 0),
          offsetLag: 0n,
          isFutureKey: false,
        })).filter(({ partitionIndex }) => asked?.get(name)?.has(partitionIndex) ?? true),
      }));
    return { results: [{ logDir: '/object-store', topics }] };
  });
}
