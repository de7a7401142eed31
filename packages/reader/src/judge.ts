import { ErrorCode } from '@hedgerow/protocol';
import type { Grant } from './broker-port.js';
import type { Location, WaitReason } from './locate.js';
import { locateRefused, type Refused } from './locate-refused.js';
import { locating, type PartitionStream, type StreamState } from './partition-stream.js';
import type { SessionGrants } from './session-grants.js';
import type { BrokerSide, SessionParts } from './session-parts.js';
import { NEEDS_ACTION } from './wait-reports.js';

type Doubt = Refused & Readonly<{ stream: PartitionStream; state: StreamState }>;

/** A failure may pass at any moment. The other waits end when an archiver or a person acts. */
const RETRY_MS = { failure: 250, other: 1000 };

const REFUSALS: Partial<Record<WaitReason, number>> = {
  corrupt: ErrorCode.CORRUPT_MESSAGE,
  // Only a leader says where its log starts.
  broker: ErrorCode.NOT_LEADER_OR_FOLLOWER,
};

/** Has the consumer stay where it is, with an error that clients retry. */
export function keepWaiting(stream: PartitionStream, reason: WaitReason, now: number): StreamState {
  stream.refusal = REFUSALS[reason] ?? ErrorCode.KAFKA_STORAGE_ERROR;
  return { is: 'waiting', until: now + RETRY_MS[NEEDS_ACTION.includes(reason) ? 'other' : 'failure'] };
}

/** Settles what becomes of the streams whose offsets the broker has called out of range. */
export function judgeDoubted(parts: SessionParts, broker: BrokerSide, grants: SessionGrants): void {
  const { streams, context } = parts;
  const doubts: Doubt[] = [];
  for (const stream of streams.in.doubted) {
    const { state, topic, known } = stream;
    if (state.is !== 'doubted' || state.asking) continue;
    const grant: Grant | null = grants.live(topic);
    if (!grant) {
      grants.want(topic);
    } else if (!grant.errorCode && grant.topicId === null) {
      streams.move(stream, outOfRange()); // A topic with no id has no archive.
    } else if (known?.id.topicId !== grant.topicId) {
      topic.grant = null; // One of the two answers is out of date.
      streams.move(stream, locating());
    } else {
      state.asking = true;
      doubts.push({
        ...known.id,
        stream,
        state,
        name: grant.name,
        offset: stream.offset,
        unreadable: stream.unreadable(context.clock.now()),
      });
    }
  }
  if (doubts.length > 0) parts.inBackground(judge(parts, broker, doubts));
}

async function judge(parts: SessionParts, broker: BrokerSide, doubts: readonly Doubt[]): Promise<void> {
  const locations = await locateRefused(parts, broker, doubts);
  const now = parts.context.clock.now();
  for (const [index, { stream, state }] of doubts.entries()) {
    const location = locations[index];
    if (location && stream.state === state) parts.streams.move(stream, stateFor(stream, location, now));
  }
}

function stateFor(stream: PartitionStream, location: Location, now: number): StreamState {
  switch (location.at) {
    case 'out_of_range':
      return outOfRange();
    case 'wait':
      return keepWaiting(stream, location.reason, now);
    case 'broker':
      return { is: 'forwarded', reason: location.reason, from: location.from, isAnswered: false };
    case 'store':
      // Our copy of the log was behind the primary's. If it is a replica's, it may stay so for a while.
      return stream.retried ? keepWaiting(stream, 'index', now) : retry(stream);
  }
}

function retry(stream: PartitionStream): StreamState {
  stream.retried = true;
  // The broker calls an offset out of range only to a client that may read.
  if (!stream.topic.grant?.mayRead) stream.topic.grant = null;
  return locating();
}

function outOfRange(): StreamState {
  return { is: 'refused', errorCode: ErrorCode.OFFSET_OUT_OF_RANGE, alone: false };
}
