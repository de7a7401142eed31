import { TraceSpan } from '@hedgerow/metrics';
import { ErrorCode, encodeResponse, Fetch, type RequestHeader, type RequestOf } from '@hedgerow/protocol';
import type { Answer, FetchTerms, TopicsBy } from '@hedgerow/reader';
import { sleep } from '@hedgerow/runtime';
import type { Client, Response } from '../context.js';
import { hideInEndpoints, readdress } from '../hide-addresses.js';
import { decodePartitioned } from '../partition-limit.js';
import type { Account } from '../quota/account.js';
import { relayRewritten } from '../relay.js';
import { charge } from './charge.js';
import type { Admitted } from './client-session.js';
import { listPartitions } from './list-partitions.js';

type Limits = Omit<RequestOf<typeof Fetch>, 'topics' | 'forgottenTopicsData'>;
type Entered = Readonly<{
  admitted: Admitted | number | 'no_room' | 'replica';
  limits: Limits;
  count: number;
}>;

const FIRST_VERSION_WITH_TOPIC_IDS = 13;
/** However little a client waits, empty answers come no faster than this. */
const SHORTEST_WAIT_MS = 30;
/** A long poll ends this long before the SASL session does, while the client can still renew it. */
const SESSION_MARGIN_MS = 200;

const relayReplicaFetch = relayRewritten(Fetch, hideInEndpoints);

export async function answerFetch(client: Client, header: RequestHeader, frame: Buffer): Promise<Response> {
  const { server, session, pace, stop } = client;
  const { apiVersion, correlationId } = header;
  const by = apiVersion >= FIRST_VERSION_WITH_TOPIC_IDS ? 'id' : 'name';
  const mutedMs = pace.mutedUntil - server.clock.now();
  if (mutedMs > 0) await sleep(server.clock, mutedMs, stop).catch(() => {});

  let { admitted, limits, count } = enter(client, frame, by);
  while (admitted === 'no_room') {
    await session.awaitRoom(count, stop);
    ({ admitted } = enter(client, frame, by));
  }
  if (admitted === 'replica') return relayReplicaFetch(client, header, frame);
  if (typeof admitted === 'number') {
    return {
      slices: encodeResponse(Fetch, apiVersion, correlationId, { errorCode: admitted, responses: [] }),
    };
  }

  const trace = TraceSpan.root(server.telemetry, 'fetch');
  const account = client.accountFor(client.sasl.user, header.clientId);
  const { streams } = admitted.session;
  let answer: Answer | undefined;
  try {
    const collected = admitted.session.collect(termsOf(client, account, limits, admitted, apiVersion, trace));
    if (stop.aborted) session.stop();
    session.noteWaiting();
    answer = await collected;
    const responses = listPartitions(admitted, answer, by, apiVersion);
    if (client.upstream.connection.isClosed) await client.upstream.failure();
    const [waiting] = streams.in.reading;
    const throttledMs = charge(client, account, answer, waiting?.topic.grant?.name);
    pace.mutedUntil = server.clock.now() + throttledMs;

    const { throttleTimeMs = 0, errorCode = ErrorCode.NONE, nodeEndpoints = [] } = answer.fromBroker ?? {};
    const slices = encodeResponse(Fetch, apiVersion, correlationId, {
      throttleTimeMs: Math.max(throttledMs, throttleTimeMs),
      errorCode,
      sessionId: admitted.id,
      responses,
      nodeEndpoints: nodeEndpoints.length > 0 ? await readdress(nodeEndpoints, server.directory) : undefined,
    });
    return { slices, release: releaseOf(client, answer) };
  } catch (error) {
    answer?.release();
    throw error;
  } finally {
    trace?.end({ 'hedgerow.partitions': streams.namedCount, 'hedgerow.bytes': answer?.bytes });
    session.release();
  }
}

/** The decoded partitions do not outlive this call, unless the session has room for them. */
function enter({ server, session }: Client, frame: Buffer, by: TopicsBy): Entered {
  const { request, count } = decodePartitioned(Fetch, frame, server.limits);
  const isReplica = request.replicaId !== -1 || request.replicaState.replicaId !== -1;
  const admitted = isReplica ? 'replica' : session.admit(request, by, count);
  request.topics = request.forgottenTopicsData = [];
  return { admitted, limits: request, count };
}

function termsOf(
  { server, authorizer, pace }: Client,
  account: Account,
  { maxWaitMs, minBytes, maxBytes, isolationLevel, rackId }: Limits,
  { session, id }: Admitted,
  version: number,
  trace: TraceSpan | undefined,
): FetchTerms {
  const now = server.clock.now();
  const longestMs = Math.min(
    maxWaitMs,
    server.limits.maxIdleMs,
    authorizer.sessionEndsAt - SESSION_MARGIN_MS - now,
  );
  const deadline = now + Math.max(SHORTEST_WAIT_MS, longestMs);
  // A request that names nothing and has no session is a client closing one, and waits for nothing.
  const isClosing = session.streams.namedCount === 0 && id === 0;
  return {
    minBytes: Math.max(1, minBytes),
    maxBytes: Math.min(maxBytes, pace.maxBytesFor(minBytes, now)),
    askedBytes: maxBytes,
    servedMaxBytes: account.maxBytes(),
    waitUntil: isClosing ? now : minBytes > 0 ? deadline : now + SHORTEST_WAIT_MS,
    deadline,
    broker: { version, isolationLevel, rackId, hasSession: id !== 0 },
    trace,
  };
}

function releaseOf({ server: { clock }, pace }: Client, answer: Answer): () => void {
  const answeredAt = clock.now();
  return () => {
    pace.noteWrite(answer.bytes, answeredAt, clock.now());
    answer.release();
  };
}
