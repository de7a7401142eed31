/** Kafka's messages nest partitions under topics. Keeps the order in which each topic first appears. */
export function groupByTopic<Item, Partition>(
  items: readonly Item[],
  topicOf: (item: Item) => string,
  partitionOf: (item: Item) => Partition,
): [topic: string, partitions: Partition[]][] {
  return Array.from(Map.groupBy(items, topicOf), ([topic, own]) => [topic, own.map(partitionOf)]);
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
