import {
  ErrorCode,
  Fetch,
  ListOffsets,
  OffsetForLeaderEpoch,
  OffsetTime,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import type { BrokerContext, LogBounds } from './context.js';
import { type LogOrError, readLogs } from './logs.js';
import { type Route, route } from './routes.js';

// The reader in front serves all records. What it forwards is answered here from the logs' bounds alone.

type FetchResponse = ResponseInputOf<typeof Fetch>;
type Fetched = Omit<FetchResponse['responses'][number]['partitions'][number], 'partitionIndex'>;

/** Catches appends that did not come through this broker. */
const RECHECK_MS = 250;

function fetched(log: LogOrError, offset: bigint, hasWaited: boolean): Fetched {
  if (typeof log === 'number') return { errorCode: log, highWatermark: -1n };
  const { logStartOffset, highWatermark } = log;
  const bounds = { logStartOffset, highWatermark, lastStableOffset: highWatermark };
  if (offset < logStartOffset || offset > highWatermark)
    return { ...bounds, errorCode: ErrorCode.OFFSET_OUT_OF_RANGE };
  // Records that arrived during the wait are no fault: the client asks again and the reader serves them.
  return offset === highWatermark || hasWaited
    ? bounds
    : { ...bounds, errorCode: ErrorCode.KAFKA_STORAGE_ERROR };
}

async function fetch(
  context: BrokerContext,
  request: RequestOf<typeof Fetch>,
  disconnected: AbortSignal,
): Promise<FetchResponse> {
  const { changes, clock } = context;
  if (request.sessionEpoch > 0) return { errorCode: ErrorCode.FETCH_SESSION_ID_NOT_FOUND, responses: [] };
  const deadline = clock.now() + (request.minBytes > 0 ? request.maxWaitMs : 0);
  const partitions = request.topics.flatMap((topic) => topic.partitions);
  for (let hasWaited = false; ; hasWaited = true) {
    const logOf = await readLogs(context, request.topics, ({ topic, topicId }, { partition }) => [
      { name: topic, topicId },
      partition,
    ]);
    const allAtEnd = partitions.every((partition) => {
      const log = logOf(partition);
      return typeof log !== 'number' && log.highWatermark === partition.fetchOffset;
    });
    const waitMs = deadline - clock.now();
    if (!allAtEnd || waitMs <= 0 || disconnected.aborted) {
      const responses = request.topics.map(({ topic, topicId, partitions }) => ({
        topic,
        topicId,
        partitions: partitions.map((each) => ({
          partitionIndex: each.partition,
          ...fetched(logOf(each), each.fetchOffset, hasWaited),
        })),
      }));
      return { responses };
    }
    await changes.next(clock, Math.min(waitMs, RECHECK_MS), disconnected);
  }
}

function listOffset(
  { logStartOffset, highWatermark }: LogBounds,
  timestamp: bigint,
  leaderEpoch: number,
): { errorCode?: number; offset?: bigint; leaderEpoch?: number; oldStyleOffsets?: bigint[] } {
  if (
    timestamp === OffsetTime.latest ||
    timestamp === OffsetTime.earliest ||
    timestamp === OffsetTime.earliestLocal
  ) {
    const offset = timestamp === OffsetTime.latest ? highWatermark : logStartOffset;
    return { offset, oldStyleOffsets: [offset], leaderEpoch };
  }
  // The remaining negative values ask about tiered storage, of which there is none.
  const needsRecords = timestamp >= 0n || timestamp === OffsetTime.greatestTime;
  return needsRecords && logStartOffset < highWatermark ? { errorCode: ErrorCode.KAFKA_STORAGE_ERROR } : {};
}

export function readRoutes(context: BrokerContext): Route[] {
  return [
    route(Fetch, (request, { disconnected }) => fetch(context, request, disconnected)),
    route(ListOffsets, async ({ topics }) => {
      const logOf = await readLogs(context, topics, (topic, { partitionIndex }) => [topic, partitionIndex]);
      return {
        topics: topics.map(({ name, partitions }) => ({
          name,
          partitions: partitions.map((each) => {
            const log = logOf(each);
            const answer =
              typeof log === 'number'
                ? { errorCode: log }
                : listOffset(log, each.timestamp, context.leaderEpoch);
            return { partitionIndex: each.partitionIndex, ...answer };
          }),
        })),
      };
    }),
    route(OffsetForLeaderEpoch, async ({ topics }) => {
      const logOf = await readLogs(context, topics, ({ topic }, { partition }) => [
        { name: topic },
        partition,
      ]);
      return {
        topics: topics.map(({ topic, partitions }) => ({
          topic,
          partitions: partitions.map((each) => {
            const log = logOf(each);
            const { partition } = each;
            if (typeof log === 'number') return { partition, errorCode: log };
            // No log here is ever cut short, so whatever epoch a consumer has seen lasts to the end (KIP-320).
            return { partition, leaderEpoch: each.leaderEpoch, endOffset: log.highWatermark };
          }),
        })),
      };
    }),
  ];
}
