import type { PartitionId } from '@hedgerow/control-plane';
import {
  Compression,
  codec,
  decodeRequest,
  ErrorCode,
  encodeResponse,
  errorName,
  forEachBatch,
  InitProducerId,
  magic,
  Produce,
  ProtocolError,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import type { AppendResult } from '@hedgerow/writer';
import type { WritingContext } from './context.js';
import { correctMaxTimestamps } from './max-timestamps.js';
import { type Call, type Route, route } from './routes.js';

type Request = RequestOf<typeof Produce>;
type TopicResponse = ResponseInputOf<typeof Produce>['responses'][number];
type Outcome = Omit<TopicResponse['partitionResponses'][number], 'index'>;

const NO_TRANSACTIONS = {
  // The one code that makes every client give up at once instead of retrying.
  errorCode: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
  errorMessage:
    'The dev broker does not support transactions. Remove transactional.id, or use a Kafka broker.',
} as const;

const refuse = (errorCode: number, errorMessage: string | null = null): Outcome => ({
  errorCode,
  errorMessage,
  baseOffset: -1n,
});

const REFUSALS: Readonly<Record<NonNullable<AppendResult['refusal']>, Outcome>> = {
  'unknown-partition': refuse(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
  'out-of-order-sequence': refuse(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER),
  'stale-producer-epoch': refuse(ErrorCode.INVALID_PRODUCER_EPOCH),
  corrupt: refuse(ErrorCode.CORRUPT_MESSAGE, 'A batch has a wrong CRC or length.'),
  invalid: refuse(ErrorCode.INVALID_RECORD, 'A batch is empty, or its counts disagree.'),
  transactional: refuse(ErrorCode.INVALID_RECORD, NO_TRANSACTIONS.errorMessage),
  'too-large': refuse(ErrorCode.RECORD_LIST_TOO_LARGE, 'The batches do not fit in reader.memory.max.bytes.'),
  unavailable: refuse(ErrorCode.KAFKA_STORAGE_ERROR, 'The store or the index is unavailable.'),
};

const MAGIC_BYTES_NEEDED = 17;

function checkRequest({ acks, transactionalId }: Request): Outcome | undefined {
  if (acks < -1 || acks > 1) return refuse(ErrorCode.INVALID_REQUIRED_ACKS);
  return transactionalId ? refuse(NO_TRANSACTIONS.errorCode, NO_TRANSACTIONS.errorMessage) : undefined;
}

/** The broker's own rules. The writer checks CRCs, counts and batch kinds. */
function checkBatches(bytes: Buffer, maxBatchBytes: number): Outcome | undefined {
  if (bytes.length >= MAGIC_BYTES_NEEDED && magic(bytes, 0) < 2) {
    return refuse(
      ErrorCode.UNSUPPORTED_FOR_MESSAGE_FORMAT,
      'The dev broker takes the record format of Kafka 0.11 and later.',
    );
  }
  let refusal: Outcome | undefined;
  try {
    forEachBatch(bytes, (at, size) => {
      if (size > maxBatchBytes) {
        refusal = refuse(
          ErrorCode.MESSAGE_TOO_LARGE,
          `A batch of ${size} bytes is over reader.dev.message.max.bytes (${maxBatchBytes}).`,
        );
      } else if (codec(bytes, at) > Compression.zstd)
        refusal = refuse(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE);
    });
  } catch {
    return REFUSALS.corrupt;
  }
  return refusal;
}

/** Calls the writer before its first `await`, which is what keeps offsets in request order. */
async function append(
  { writer, settings, changes }: WritingContext,
  partition: PartitionId | number,
  bytes?: Buffer,
): Promise<Outcome> {
  if (typeof partition === 'number') return refuse(partition);
  if (!bytes) return REFUSALS.invalid;
  const refusal = checkBatches(bytes, settings.maxBatchBytes);
  if (refusal) return refusal;
  const result = await writer.append(partition, bytes);
  if (result.refusal !== null) return REFUSALS[result.refusal];
  changes.notify();
  const { baseOffset, logStartOffset, logAppendTimeMs } = result;
  return { baseOffset, logStartOffset, logAppendTimeMs: BigInt(logAppendTimeMs ?? -1) };
}

function encodeReply({ acks }: Request, { header }: Call, responses: readonly TopicResponse[]): Buffer[] {
  if (acks !== 0) return encodeResponse(Produce, header.apiVersion, header.correlationId, { responses });
  // As in Kafka, hanging up is the only way to tell such a producer that something is wrong.
  const failed = responses.flatMap((topic) => topic.partitionResponses).find(({ errorCode }) => errorCode);
  if (failed?.errorCode)
    throw new ProtocolError(`A Produce with acks=0 failed with ${errorName(failed.errorCode)}`);
  return [];
}

export function produceRoutes(context: WritingContext): Route[] {
  const { catalog, index, logger } = context;
  const produce: Route = {
    api: Produce,
    async accept(frame, call) {
      const request = decodeRequest(Produce, frame);
      const allKnown = request.topicData.every((topic) =>
        topic.partitionData.every((data) => typeof catalog.last.locate(topic, data.index) !== 'number'),
      );
      const topics = allKnown ? catalog.last : await catalog.loadOrLast();
      const refusal = checkRequest(request);
      for (const { records } of request.topicData.flatMap((topic) => topic.partitionData)) {
        if (records[0]) await correctMaxTimestamps(records[0]);
      }
      const responses = request.topicData.map(async ({ partitionData, ...ref }) => {
        const outcomes = partitionData.map(async (data) => ({
          index: data.index,
          ...(refusal ?? (await append(context, topics.locate(ref, data.index), data.records[0]))),
        }));
        return { name: ref.name, topicId: ref.topicId, partitionResponses: await Promise.all(outcomes) };
      });
      return { reply: Promise.all(responses).then((all) => encodeReply(request, call, all)) };
    },
  };
  const initProducerId = route(InitProducerId, async ({ transactionalId }, { header }) => {
    if (transactionalId === null) return { producerId: await index.nextProducerId(), producerEpoch: 0 };
    logger.warn({ clientId: header.clientId }, NO_TRANSACTIONS.errorMessage);
    return { errorCode: NO_TRANSACTIONS.errorCode, producerEpoch: -1 };
  });
  return [produce, initProducerId];
}

/** Produce must be on offer even so: without it librdkafka falls back to Fetch version 0. */
export function refusingProduceRoutes(reason: string): Route[] {
  const refusal = refuse(ErrorCode.TOPIC_AUTHORIZATION_FAILED, reason);
  const produce: Route = {
    api: Produce,
    async accept(frame, call) {
      const request = decodeRequest(Produce, frame);
      const responses = request.topicData.map(({ name, topicId, partitionData }) => ({
        name,
        topicId,
        partitionResponses: partitionData.map(({ index }) => ({ index, ...refusal })),
      }));
      return { reply: Promise.resolve(encodeReply(request, call, responses)) };
    },
  };
  const initProducerId = route(InitProducerId, ({ transactionalId }) =>
    // An idempotent producer gets as far as Produce, whose refusal can carry the reason.
    transactionalId === null
      ? { producerId: 0n, producerEpoch: 0 }
      : { errorCode: NO_TRANSACTIONS.errorCode, producerEpoch: -1 },
  );
  return [produce, initProducerId];
}
