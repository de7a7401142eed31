import type { PartitionId } from '@hedgerow/control-plane';
import { DeleteRecords, ErrorCode, encodeResponse } from '@hedgerow/protocol';
import { reasonOf } from '@hedgerow/runtime';
import type { Response } from './context.js';
import { indexByTopic } from './group-by-topic.js';
import type { PartitionedCall } from './partition-gate.js';
import type { SharedContext } from './shared-context.js';
import { decodeReply } from './upstream.js';

const UP_TO_HIGH_WATERMARK = -1n;

/** What the broker agrees to delete goes from the archive too. */
export async function answerDeleteRecords({
  client,
  header,
  frame,
  request,
}: PartitionedCall<typeof DeleteRecords>): Promise<Response> {
  const { server, upstream, authorizer } = client;
  const names = request.topics.map(({ name }) => name);
  const grants = await authorizer.ask('name', names);
  const reply = await upstream.forward(frame, server.limits.maxIdleMs);
  const response = decodeReply(DeleteRecords, header.apiVersion, reply);
  reply.release();

  const findAsked = indexByTopic(request.topics);
  const topicIds = new Map(grants.map(({ name, topicId }) => [name, topicId]));
  for (const { name, partitions } of response.topics) {
    const topicId = topicIds.get(name);
    for (const result of partitions) {
      const asked = findAsked(name, result.partitionIndex);
      if (!topicId || !asked || result.errorCode !== ErrorCode.NONE) continue;
      // The reply's low watermark is the broker's own start, which can be far past what was asked.
      const offset = asked.offset === UP_TO_HIGH_WATERMARK ? result.lowWatermark : asked.offset;
      Object.assign(
        result,
        await trim(server, { topicId, partition: result.partitionIndex }, offset, result.lowWatermark),
      );
    }
  }
  return { slices: encodeResponse(DeleteRecords, header.apiVersion, header.correlationId, response) };
}

async function trim(
  { archive, reader, logger }: SharedContext,
  partition: PartitionId,
  offset: bigint,
  brokerStart: bigint,
): Promise<{ errorCode?: number; lowWatermark?: bigint }> {
  try {
    const start = (await archive?.trim(partition, offset)) ?? brokerStart;
    return { lowWatermark: start < brokerStart ? start : brokerStart };
  } catch (error) {
    logger.error(
      { ...partition, reason: reasonOf(error) },
      'The broker deleted records, but the archive could not',
    );
    return { errorCode: ErrorCode.KAFKA_STORAGE_ERROR };
  } finally {
    reader.expire(partition);
  }
}
