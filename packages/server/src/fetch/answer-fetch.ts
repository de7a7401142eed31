import { TraceSpan } from '@hedgerow/metrics';
import { ErrorCode, encodeResponse, Fetch } from '@hedgerow/protocol';
import { sleep } from '@hedgerow/runtime';
import { GRANT_MAX_AGE_MS } from '../authorizer.js';
import type { Response } from '../context.js';
import { hideInEndpoints, readdress } from '../hide-addresses.js';
import type { PartitionedCall } from '../partition-gate.js';
import { relayRewritten } from '../relay.js';
import { Round } from './round.js';
import { type FetchCall, isServed, nestSlots, type PartitionResponse, type Slot, topicsOf } from './slots.js';

const FIRST_VERSION_WITH_TOPIC_IDS = 13;
/** Other wide requests may be waiting for this one's room. */
const WIDE_MAX_WAIT_MS = 500;
/** Between tries at partitions that neither side can serve. */
const RETRY_PAUSE_MS = 250;
/** A long poll ends this long before the SASL session does, while the broker will still vouch for the client. */
const SESSION_MARGIN_MS = 200;

export async function answerFetch({
  client,
  header,
  frame,
  request,
  wide,
}: PartitionedCall<typeof Fetch>): Promise<Response> {
  const { apiVersion, correlationId } = header;
  if (request.replicaId !== -1 || request.replicaState.replicaId !== -1) {
    return relayRewritten(Fetch, hideInEndpoints)(client, header, frame);
  }
  // Sessions are declined, so an incremental fetch refers to one that we never granted.
  if (request.sessionEpoch !== 0 && request.sessionEpoch !== -1) {
    const refusal = { errorCode: ErrorCode.FETCH_SESSION_ID_NOT_FOUND, responses: [] };
    return { slices: encodeResponse(Fetch, apiVersion, correlationId, refusal) };
  }

  const by = apiVersion >= FIRST_VERSION_WITH_TOPIC_IDS ? 'id' : 'name';
  const trace = TraceSpan.root(client.server.telemetry, 'fetch');
  const call: FetchCall = { client, request, apiVersion, by, trace };
  let round: Round | undefined;
  try {
    round = await conclusiveRound(call, wide ? WIDE_MAX_WAIT_MS : client.server.limits.maxIdleMs);
    return await respond(call, round, correlationId);
  } catch (error) {
    round?.release();
    throw error;
  } finally {
    trace?.end({ 'hedgerow.partitions': round?.slots.length, 'hedgerow.bytes': round?.bytes });
  }
}

async function conclusiveRound(call: FetchCall, longestWaitMs: number): Promise<Round> {
  const { server, authorizer, stop } = call.client;
  const { clock } = server;
  const waitMs = Math.min(call.request.maxWaitMs, longestWaitMs);
  const deadline = Math.min(clock.now() + waitMs, authorizer.sessionEndsAt - SESSION_MARGIN_MS);
  for (let mayOverrun = true; ; ) {
    const round = new Round(call);
    let conclusive = false;
    try {
      await round.run(deadline);
      const timeIsUp = clock.now() >= deadline || stop.aborted;
      // The broker gets its chance at what the reader failed on, even if the client's wait is over.
      if (timeIsUp && round.handedOver && !round.hasNews && mayOverrun) mayOverrun = false;
      else
        conclusive =
          (round.hasNews || timeIsUp || isBrokersOwnWait(round)) && (await stillPermitted(call, round));
    } finally {
      if (!conclusive) round.release();
    }
    if (conclusive) return round;
    if (round.askedOnlyBroker) await sleep(clock, Math.min(RETRY_PAUSE_MS, deadline - clock.now()));
  }
}

function isBrokersOwnWait(round: Round): boolean {
  return round.askedOnlyBroker && round.slots.every(({ refusal }) => refusal === null);
}

/** A long poll can outlast a permission, or the topic itself. */
async function stillPermitted(call: FetchCall, { slots }: Round): Promise<boolean> {
  const ours = slots.filter((slot) => isServed(slot) || slot.log !== null);
  if (ours.length === 0) return true;
  const topics = topicsOf(call);
  const grants = await call.client.authorizer.grants(call.by, topics, GRANT_MAX_AGE_MS);
  const readableIds = new Map(
    topics.map((topic, index) => [topic, grants[index]?.mayRead && grants[index].topicId]),
  );
  return ours.every(({ topic, place }) => readableIds.get(topic) === place?.topicId);
}

async function respond(call: FetchCall, round: Round, correlationId: number): Promise<Response> {
  const { client, apiVersion } = call;
  const { instruments, directory } = client.server;
  const { slots, brokerResponse } = round;
  const forwardedBy = new Map<string, number>();
  let refused = 0;
  for (const { reason, refusal } of slots) {
    if (reason) forwardedBy.set(reason, (forwardedBy.get(reason) ?? 0) + 1);
    if (refusal !== null) refused++;
  }
  for (const [reason, count] of forwardedBy) instruments.forwardedPartitions.add(count, { reason });
  if (refused > 0) instruments.refusedPartitions.add(refused);
  if (round.forwardedBytes > 0) instruments.forwardedBytes.add(round.forwardedBytes);

  const responses = nestSlots(call, slots, (slot) => responseOf(slot, round.bytes > 0));
  const slices = encodeResponse(Fetch, apiVersion, correlationId, {
    throttleTimeMs: brokerResponse?.throttleTimeMs,
    errorCode: brokerResponse?.errorCode,
    responses,
    nodeEndpoints: brokerResponse && (await readdress(brokerResponse.nodeEndpoints, directory)),
  });
  return { slices, release: () => round.release() };
}

/** kafkajs throws a whole response away for one error, so a refusal waits until it is all that there is. */
function responseOf({ asked, response, refusal, log }: Slot, othersHaveRecords: boolean): PartitionResponse {
  if (response && refusal === null) return response;
  const errorCode = othersHaveRecords ? ErrorCode.NONE : (refusal ?? ErrorCode.NONE);
  // A watermark at the client's own offset would read as the end of the partition.
  const known = errorCode === ErrorCode.NONE && log && log.highWatermark > asked.fetchOffset;
  const highWatermark = known ? log.highWatermark : -1n;
  return {
    partitionIndex: asked.partition,
    errorCode,
    highWatermark,
    lastStableOffset: highWatermark,
    records: [],
  };
}
