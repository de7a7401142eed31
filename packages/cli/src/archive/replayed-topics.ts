import type { Archive } from '@hedgerow/control-plane';
import { MAX_TOPIC_NAME_LENGTH } from '@hedgerow/protocol';
import { openGapsOf } from '@hedgerow/writer';
import { formatTable, plural } from '../check/format.js';
import { formatBytes } from '../format-bytes.js';

export type ReplayedTopic = Readonly<{
  topicId: string;
  name: string;
  partitionCount: number;
  byteSize: number;
  openGapCount: number;
}>;

const LISTED_TOPICS = 50;

/** The topics that hold records, by name. Of those that had one name, the newest keeps it and the others add their id. */
export function replayedTopics(archives: readonly Archive[]): ReplayedTopic[] {
  const newestFirst = archives.toSorted((a, b) => b.openedAtMs - a.openedAtMs);
  const topics = new Map<string, ReplayedTopic>();
  for (const [topicId, partitions] of Map.groupBy(newestFirst, (archive) => archive.topicId)) {
    const sum = (of: (archive: Archive) => number): number =>
      partitions.reduce((total, each) => total + of(each), 0);
    const byteSize = sum((each) => each.byteSize);
    if (byteSize === 0) continue;
    const given = partitions[0]?.topicName ?? '';
    const suffix = topics.has(given) ? `.${topicId}` : '';
    const name = given.slice(0, MAX_TOPIC_NAME_LENGTH - suffix.length) + suffix;
    const partitionCount = partitions.reduce((count, each) => Math.max(count, each.partition + 1), 0);
    const openGapCount = sum((each) => openGapsOf(each).length);
    topics.set(name, { topicId, name, partitionCount, byteSize, openGapCount });
  }
  return [...topics.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function describeReplayed(topics: readonly ReplayedTopic[], gaps: 'wait' | 'skip'): string {
  const rows = topics
    .slice(0, LISTED_TOPICS)
    .map(({ name, partitionCount, byteSize }) => [
      name,
      plural(partitionCount, 'partition'),
      formatBytes(byteSize),
    ]);
  const lines = [topics.length > 0 ? formatTable(rows) : 'The archive holds no records.'];
  if (topics.length > LISTED_TOPICS) lines.push(`  and ${topics.length - LISTED_TOPICS} more`);
  const gappy = topics.filter(({ openGapCount }) => openGapCount > 0).map(({ name }) => name);
  if (gappy.length > 0) {
    const outcome =
      gaps === 'skip'
        ? 'Consumers pass over them.'
        : 'Consumers wait there. To pass over them, add --override reader.archive.gaps=skip';
    lines.push(`These topics have gaps that nobody has accepted: ${gappy.join(', ')}. ${outcome}`);
  }
  return lines.join('\n');
}
