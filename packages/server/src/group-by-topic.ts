/** Kafka's messages nest partitions under topics. Keeps the order in which each topic first appears. */
export function groupByTopic<Item, Partition>(
  items: readonly Item[],
  topicOf: (item: Item) => string,
  partitionOf: (item: Item) => Partition,
): [topic: string, partitions: Partition[]][] {
  const topics = new Map<string, Partition[]>();
  for (const item of items) {
    const partitions = topics.get(topicOf(item));
    if (partitions) partitions.push(partitionOf(item));
    else topics.set(topicOf(item), [partitionOf(item)]);
  }
  return [...topics];
}

/** The way back: finds a partition's entry in a response. */
export function indexByTopic<Topic, Partition extends Readonly<{ partitionIndex: number }>>(
  topics: readonly (Topic & Readonly<{ partitions: readonly Partition[] }>)[],
  topicOf: (topic: Topic) => string,
): (topic: string, partition: number) => Partition | undefined {
  const index = new Map<string, Map<number, Partition>>();
  for (const topic of topics) {
    const partitions = index.get(topicOf(topic)) ?? new Map<number, Partition>();
    for (const partition of topic.partitions) partitions.set(partition.partitionIndex, partition);
    index.set(topicOf(topic), partitions);
  }
  return (topic, partition) => index.get(topic)?.get(partition);
}
