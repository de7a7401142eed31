import { range } from './records.js';

/** A request for the first `count` partitions of a topic, each from offset 0. */
export function wideFetch(topic: string, count: number, maxWaitMs: number) {
  const partitions = range(0, count).map((partition) => ({
    partition,
    fetchOffset: 0n,
    partitionMaxBytes: 2 ** 20,
  }));
  return { maxWaitMs, minBytes: 1, topics: [{ topic, partitions }] };
}
