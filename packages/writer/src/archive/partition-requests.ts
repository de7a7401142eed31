import type { ArchivedPartition } from '@hedgerow/control-plane';
import {
  ErrorCode,
  errorName,
  Fetch,
  ListOffsets,
  Metadata,
  OffsetForLeaderEpoch,
  OffsetTime,
  wholeBatchSize,
} from '@hedgerow/protocol';
import type { Requester } from './broker-session.js';
import type { BrokerLog } from './divergence.js';

/** A partition, with the epoch of the leader that is asked about it. */
export type LedPartition = Readonly<{ id: ArchivedPartition; leaderEpoch: number }>;

async function listOffsets(
  session: Requester,
  partitions: readonly LedPartition[],
  which: 'earliest' | 'latest',
): Promise<(partition: LedPartition) => Readonly<{ errorCode: number; offset: bigint }>> {
  const topics = [...Map.groupBy(partitions, ({ id }) => id.topicName)].map(([name, own]) => ({
    name,
    partitions: own.map(({ id, leaderEpoch }) => ({
      partitionIndex: id.partition,
      currentLeaderEpoch: leaderEpoch,
      timestamp: OffsetTime[which],
    })),
  }));
  const found = new Map<string, { errorCode: number; offset: bigint }>();
  for (const { name, partitions } of (await session.ask(ListOffsets, { topics })).topics) {
    for (const answer of partitions) found.set(`${name}/${answer.partitionIndex}`, answer);
  }
  return ({ id }) => found.get(`${id.topicName}/${id.partition}`) ?? { errorCode: -1, offset: -1n };
}

/** `endOffset` is the high watermark. */
export type BrokerRange = Readonly<{ errorCode: number; startOffset: bigint; endOffset: bigint }>;

export async function listRanges(
  session: Requester,
  partitions: readonly LedPartition[],
): Promise<(partition: LedPartition) => BrokerRange> {
  const earliest = await listOffsets(session, partitions, 'earliest');
  const latest = await listOffsets(session, partitions, 'latest');
  // ListOffsets goes by name. If the id still answers afterwards, the name was not another topic's by then.
  const topics = [...new Set(partitions.map(({ id }) => id.topicId))].map((topicId) => ({
    topicId,
    name: null,
  }));
  const view = await session.ask(Metadata, { topics, allowAutoTopicCreation: false });
  const existing = new Set(
    view.topics.filter(({ errorCode }) => errorCode === 0).map(({ topicId }) => topicId),
  );
  return (partition) => {
    const [start, end] = [earliest(partition), latest(partition)];
    const errorCode = existing.has(partition.id.topicId)
      ? start.errorCode || end.errorCode
      : ErrorCode.UNKNOWN_TOPIC_ID;
    return { errorCode, startOffset: start.offset, endOffset: end.offset };
  };
}

function checked<Answer extends Readonly<{ errorCode: number }>>(answer: Answer | undefined): Answer {
  if (answer?.errorCode !== 0) throw new Error(errorName(answer?.errorCode ?? -1));
  return answer;
}

/** The first batch that ends at `offset` or later, even in an open transaction. */
export async function readBatch(
  session: Requester,
  { id, leaderEpoch }: LedPartition,
  offset: bigint,
): Promise<Buffer> {
  const asked = {
    partition: id.partition,
    currentLeaderEpoch: leaderEpoch,
    fetchOffset: offset,
    partitionMaxBytes: 1,
  };
  // A first batch comes whole, whatever the limits (KIP-74).
  const reply = await session.request(Fetch, {
    maxWaitMs: 0,
    minBytes: 0,
    maxBytes: 1,
    topics: [{ topicId: id.topicId, partitions: [asked] }],
  });
  try {
    const records = checked(reply.body.responses[0]?.partitions[0]).records?.[0];
    if (!records || wholeBatchSize(records, 0) <= 0)
      throw new Error(`The broker has no record at offset ${offset} yet`);
    return Buffer.from(records);
  } finally {
    reply.release();
  }
}

export async function describeLog(session: Requester, led: LedPartition): Promise<BrokerLog> {
  const { topicName: topic, partition } = led.id;
  return {
    ...checked((await listRanges(session, [led]))(led)),
    read: (offset) => readBatch(session, led, offset),
    async endOfEpoch(leaderEpoch) {
      const partitions = [{ partition, currentLeaderEpoch: led.leaderEpoch, leaderEpoch }];
      const { topics } = await session.ask(OffsetForLeaderEpoch, {
        replicaId: -1,
        topics: [{ topic, partitions }],
      });
      const { endOffset } = checked(topics[0]?.partitions[0]);
      // By name too, so the id must still answer.
      checked((await listRanges(session, [led]))(led));
      return endOffset < 0n ? null : endOffset;
    },
  };
}
