import type { Archive } from '@hedgerow/control-plane';
import type { archiveInstruments, Instruments } from '@hedgerow/metrics';
import type { Cursor } from './cursor.js';

type PartitionState = 'following' | 'retrying' | 'stopped' | 'refused';

export type TopicProgress = Readonly<{
  topic: string;
  partitions: Readonly<Record<PartitionState, number>>;
  /** Offsets below the broker's last stable offset that are not archived yet. `null` until all partitions have answered. */
  lag: number | null;
  /** What the archive held at the last refresh. */
  sizeBytes: number;
  /** Why partitions are not being followed, each reason once. */
  problems: readonly string[];
}>;

export type RefusedTopic = Readonly<{ reason: string; partitionCount: number }>;

export function progressOf(
  cursors: Iterable<Cursor>,
  refused: ReadonlyMap<string, RefusedTopic>,
  archives: readonly Archive[],
): TopicProgress[] {
  const sizes = new Map<string, number>();
  for (const { topicName, byteSize } of archives)
    sizes.set(topicName, (sizes.get(topicName) ?? 0) + byteSize);
  const blank = (topic: string) => ({
    topic,
    partitions: { following: 0, retrying: 0, stopped: 0, refused: 0 },
    lag: 0 as number | null,
    sizeBytes: sizes.get(topic) ?? 0,
    problems: new Set<string>(),
  });
  const topics = new Map<string, ReturnType<typeof blank>>();
  for (const [name, { reason, partitionCount }] of refused) {
    const topic = { ...blank(name), lag: null, problems: new Set([reason]) };
    topic.partitions.refused = partitionCount;
    topics.set(name, topic);
  }
  for (const { id, stoppedReason, problem, lag } of cursors) {
    const topic = topics.get(id.topicName) ?? blank(id.topicName);
    topics.set(id.topicName, topic);
    const reason = stoppedReason ?? problem;
    if (reason !== null) topic.problems.add(reason);
    if (stoppedReason !== null) topic.partitions.stopped++;
    else {
      topic.partitions[problem === null ? 'following' : 'retrying']++;
      topic.lag = topic.lag === null || lag === null ? null : topic.lag + lag;
    }
  }
  return [...topics.values()]
    .map((topic) => ({ ...topic, problems: [...topic.problems] }))
    .sort((a, b) => a.topic.localeCompare(b.topic));
}

export function observeProgress(
  instruments: Instruments<typeof archiveInstruments>,
  progress: () => TopicProgress[],
): void {
  instruments.lag.addCallback((result) => {
    for (const { topic, lag } of progress()) if (lag !== null) result.observe(lag, { topic });
  });
  instruments.size.addCallback((result) => {
    for (const { topic, sizeBytes } of progress()) result.observe(sizeBytes, { topic });
  });
  instruments.partitions.addCallback((result) => {
    for (const { topic, partitions } of progress()) {
      for (const [state, count] of Object.entries(partitions)) result.observe(count, { topic, state });
    }
  });
}
