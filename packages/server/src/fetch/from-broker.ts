import { ErrorCode, encodeBatch, Fetch, type ResponseOf, totalBytes } from '@hedgerow/protocol';
import { indexByTopic } from '../group-by-topic.js';
import { judgeOutOfRange } from '../may-hold.js';
import { OWN_REQUEST_TIMEOUT_MS } from '../upstream.js';
import { type FetchCall, nestSlots, type PlacedSlot, type Slot } from './slots.js';

type FetchResponse = ResponseOf<typeof Fetch>;

export type BrokerShare = Readonly<{
  response: FetchResponse;
  bytes: number;
  /** Whether it holds anything that the client must hear now: records, an error or a redirection. */
  hasNews: boolean;
  release: () => void;
}>;

/** Answers that only say that the broker can't read the partition either. */
const UNHELPFUL: ReadonlySet<number> = new Set([
  ErrorCode.NONE,
  ErrorCode.OFFSET_OUT_OF_RANGE,
  ErrorCode.UNKNOWN_SERVER_ERROR,
  ErrorCode.KAFKA_STORAGE_ERROR,
  ErrorCode.CORRUPT_MESSAGE,
]);

export function failedToRead({ reason }: Slot): boolean {
  return reason === 'store' || reason === 'corrupt';
}

/** Fetches the slots from the broker, and gives each its response or its refusal. */
export async function fetchFromBroker(
  call: FetchCall,
  slots: readonly Slot[],
  maxWaitMs: number,
  maxBytes: number,
  mayJumpGaps = true,
): Promise<BrokerShare> {
  const { client, request, apiVersion, by } = call;
  const topics = nestSlots(call, slots, ({ asked }) => asked);
  const trace = call.trace?.child('broker.fetch', { 'hedgerow.partitions': slots.length });
  const { body: response, release } = await client.upstream
    .request(
      Fetch,
      apiVersion,
      { ...request, topics, maxWaitMs, maxBytes, sessionId: 0, sessionEpoch: -1, forgottenTopicsData: [] },
      maxWaitMs + OWN_REQUEST_TIMEOUT_MS,
    )
    .finally(() => trace?.end());

  const find = indexByTopic(response.responses, (topic: FetchResponse['responses'][number]) =>
    by === 'name' ? topic.topic : topic.topicId,
  );
  const outOfRange: PlacedSlot[] = [];
  let bytes = 0;
  for (const slot of slots) {
    // A throttled broker leaves partitions out.
    const answer = find(slot.topic, slot.asked.partition);
    if (!answer) continue;
    const answerBytes = totalBytes(answer.records);
    const archiveStart = slot.log?.archived ? slot.log.logStartOffset : answer.logStartOffset;
    bytes += answerBytes;
    slot.response =
      archiveStart < answer.logStartOffset ? { ...answer, logStartOffset: archiveStart } : answer;

    if (failedToRead(slot) && answerBytes === 0 && UNHELPFUL.has(answer.errorCode)) {
      slot.refusal = slot.reason === 'corrupt' ? ErrorCode.CORRUPT_MESSAGE : ErrorCode.KAFKA_STORAGE_ERROR;
    } else if (slot.reason === 'index' && answer.errorCode === ErrorCode.UNKNOWN_SERVER_ERROR) {
      // Inkless's answer when its database is down. It would stop a kafkajs consumer for good.
      slot.refusal = ErrorCode.KAFKA_STORAGE_ERROR;
    } else if (answer.errorCode === ErrorCode.OFFSET_OUT_OF_RANGE) {
      slot.refusal = ErrorCode.KAFKA_STORAGE_ERROR; // Until it is confirmed below.
      if (slot.place) outOfRange.push(slot as PlacedSlot);
      else client.authorizer.forget(); // The client has gained access since we asked.
    }
  }

  if (outOfRange.length > 0) {
    const places = outOfRange.map(({ place }) => place);
    const verdicts = await judgeOutOfRange(client, places).catch((error: unknown) => {
      release();
      throw error;
    });
    for (const [index, slot] of outOfRange.entries()) {
      const verdict = verdicts[index];
      if (verdict === 'out_of_range') slot.refusal = null;
      else if (typeof verdict === 'bigint') slot.asked = { ...slot.asked, fetchOffset: verdict };
    }
    const jumping = outOfRange.filter((_, index) => typeof verdicts[index] === 'bigint');
    if (mayJumpGaps && jumping.length > 0) {
      release();
      for (const slot of slots) slot.response = slot.refusal = null;
      // With a rack, the client would be sent to a follower while still before the gap.
      const atLeader = { ...call, request: { ...request, rackId: '' } };
      const share = await fetchFromBroker(atLeader, slots, maxWaitMs, maxBytes, false);
      for (const slot of jumping) bridgeGap(slot);
      return share;
    }
  }

  const hasNews =
    bytes > 0 || response.errorCode !== ErrorCode.NONE || response.throttleTimeMs > 0 || slots.some(isNews);
  return { response, bytes, hasNews, release };
}

/**
 * With no record after a gap, a client that reads to the end would never get there. An empty batch, such as
 * compaction leaves, moves it on. It does not count as news, or kafkajs, which ignores it, would spin.
 */
function bridgeGap(slot: Slot): void {
  const { response, asked } = slot;
  if (response?.errorCode !== ErrorCode.NONE || totalBytes(response.records ?? []) > 0) return;
  const batch = encodeBatch([], { baseOffset: asked.fetchOffset - 1n, leaderEpoch: -1, timestamp: -1n });
  slot.response = { ...response, records: [batch] };
}

function isNews({ response, refusal }: Slot): boolean {
  if (!response || refusal !== null) return false;
  const redirected =
    (response.preferredReadReplica ?? -1) >= 0 || (response.divergingEpoch?.epoch ?? -1) >= 0;
  return redirected || response.errorCode !== ErrorCode.NONE;
}
