/** Kafka's messages nest partitions under topics. Keeps the order in which each topic first appears. */
export function groupByTopic<Item, Partition>(
  items: readonly Item[],
  topicOf: (item: Item) => string,
  partitionOf: (item: Item) => Partition,
): [topic: string, partitions: Partition[]][] {
  // Every fetch comes here, and for a few items `Map.groupBy` costs several times as much.
  const topics = new Map<string, Partition[]>();
  for (const item of items) {
    const topic = topicOf(item);
    if (!topics.get(topic)?.push(partitionOf(item))) topics.set(topic, [partitionOf(item)]);
  }
  return [...topics];
}

/** The way back: finds a partition's entry in a response. */
export function indexByTopic<Partition extends Readonly<{ partitionIndex: number }>>(
  topics: readonly Readonly<{ name: string; partitions: readonly Partition[] }>[],
): (topic: string, partition: number) => Partition | undefined {
  const index = new Map<string, Map<number, Partition>>();
  for (const topic of topics) {
    const partitions = index.getOrInsert(topic.name, new Map());
    for (const partition of topic.partitions) partitions.set(partition.partitionIndex, partition);
  }
  return (topic, partition) => index.get(topic)?.get(partition);
}
