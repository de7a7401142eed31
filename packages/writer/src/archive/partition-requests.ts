import { ListOffsets, Metadata, OffsetTime } from '@hedgerow/protocol';
import type { BrokerSession } from './broker-session.js';
import type { ArchivedPartition, Cursor } from './cursor.js';

/** Keeps the order: a topic appears again rather than letting its later partitions jump the queue. */
export function byTopic<Item extends Readonly<{ id: ArchivedPartition }>, Entry>(
  items: readonly Item[],
  entryOf: (item: Item) => Entry,
): { name: string; topicId: string; partitions: Entry[] }[] {
  const topics: { name: string; topicId: string; partitions: Entry[] }[] = [];
  for (const item of items) {
    const { topicId, topicName: name } = item.id;
    if (topics.at(-1)?.topicId !== topicId) topics.push({ name, topicId, partitions: [] });
    topics.at(-1)?.partitions.push(entryOf(item));
  }
  return topics;
}

type ListedOffset = Readonly<{ errorCode: number; offset: bigint }>;

export async function listOffsets(
  session: BrokerSession,
  cursors: readonly Cursor[],
  which: 'earliest' | 'latest',
): Promise<(cursor: Cursor) => ListedOffset> {
  const sorted = cursors.toSorted((a, b) => a.id.topicId.localeCompare(b.id.topicId));
  const topics = byTopic(sorted, ({ id, leaderEpoch }) => ({
    partitionIndex: id.partition,
    currentLeaderEpoch: leaderEpoch,
    timestamp: OffsetTime[which],
  }));
  const found = new Map<string, ListedOffset>();
  for (const { name, partitions } of (await session.ask(ListOffsets, { topics })).topics) {
    for (const answer of partitions) found.set(`${name}/${answer.partitionIndex}`, answer);
  }
  return ({ id }) => found.get(`${id.topicName}/${id.partition}`) ?? { errorCode: -1, offset: -1n };
}

export async function existingTopics(
  session: BrokerSession,
  cursors: readonly Cursor[],
): Promise<Set<string>> {
  const topics = [...new Set(cursors.map(({ id }) => id.topicId))].map((topicId) => ({
    topicId,
    name: null,
  }));
  const view = await session.ask(Metadata, { topics, allowAutoTopicCreation: false });
  return new Set(view.topics.filter(({ errorCode }) => errorCode === 0).map(({ topicId }) => topicId));
}
