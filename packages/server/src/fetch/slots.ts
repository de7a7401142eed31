import type { PartitionLog } from '@hedgerow/control-plane';
import type { TraceSpan } from '@hedgerow/metrics';
import type { Fetch, RequestOf, ResponseInputOf } from '@hedgerow/protocol';
import type { ForwardReason, PartitionRequest } from '@hedgerow/reader';
import { FRESH_GRANT_MAX_AGE_MS, type Grant, type TopicsBy } from '../authorizer.js';
import type { Client } from '../context.js';
import { groupByTopic } from '../group-by-topic.js';

export type FetchRequest = RequestOf<typeof Fetch>;
export type PartitionResponse = ResponseInputOf<typeof Fetch>['responses'][number]['partitions'][number];

/** One client request, as its handlers see it. */
export type FetchCall = Readonly<{
  client: Client;
  request: FetchRequest;
  apiVersion: number;
  by: TopicsBy;
  trace: TraceSpan | undefined;
}>;

/** One partition of a fetch, and what becomes of it. */
export type Slot = {
  /** The name or the id, as the client gave it. */
  readonly topic: string;
  asked: FetchRequest['topics'][number]['partitions'][number];
  /** Set when the broker lets the client see the topic. */
  place: (PartitionRequest & Pick<Grant, 'name'>) | null;
  /** `null` when the reader serves it. */
  reason: ForwardReason | 'denied' | 'index_behind' | 'not_leader' | null;
  log: PartitionLog | null;
  response: PartitionResponse | null;
  /** The error to send if neither side could serve it and the fetch has nothing else to give. */
  refusal: number | null;
};

export type PlacedSlot = Slot & { place: NonNullable<Slot['place']> };

export function isServed(slot: Slot): slot is PlacedSlot {
  return slot.reason === null;
}

export function topicsOf({ request, by }: FetchCall): string[] {
  return request.topics.map(({ topic, topicId }) => (by === 'name' ? topic : topicId));
}

/** Nests slots under their topics, named as the client named them. */
export function nestSlots<T>(
  { by }: FetchCall,
  slots: readonly Slot[],
  entryOf: (slot: Slot) => T,
): Readonly<{ topic?: string; topicId?: string; partitions: T[] }>[] {
  return groupByTopic(slots, ({ topic }) => topic, entryOf).map(([topic, partitions]) =>
    by === 'name' ? { topic, partitions } : { topicId: topic, partitions },
  );
}

/** Decides who answers each partition. The broker's permission comes first, then the index's proof. */
export async function assignSlots(call: FetchCall): Promise<Slot[]> {
  const { client, request, by, trace } = call;
  const { session, upstream, server } = client;
  let slots = await authorize(call, client.authorizer.maxAgeBefore(request.maxWaitMs));
  // A topic that was re-created keeps its name, and its consumers start over.
  const mayBeRecreated = by === 'name' && session.restarts(slots.filter(isServed).map(({ place }) => place));
  const mayHaveGrown = slots.some(({ reason }) => reason === 'not_indexed');
  if (mayBeRecreated || mayHaveGrown) {
    slots = await authorize(call, FRESH_GRANT_MAX_AGE_MS);
  }

  const permitted = slots.filter(isServed);
  const routes = await session.route(
    permitted.map(({ place }) => place),
    request.maxBytes,
    trace,
  );
  const compared = permitted.flatMap((slot, index) => {
    const route = routes[index];
    slot.log = route?.log ?? null;
    if (!route?.served) slot.reason = route?.reason ?? 'index';
    const { topicId, partition, name, offset } = slot.place;
    const { log, reason } = slot;
    const needsBroker =
      log && (reason === null || reason === 'not_indexed') && (log.archived || offset === log.highWatermark);
    return needsBroker ? [{ topicId, partition, name, log, slot }] : [];
  });
  const notLed = await server.watermarks.refresh(upstream, compared);
  // The broker's own answer sends the client on, unless it has a rack and so may be at a follower on purpose.
  if (request.rackId === '') for (const { slot } of notLed) slot.reason = 'not_leader';
  for (const { slot, log } of compared) {
    if (slot.reason !== 'not_indexed') {
      if (server.watermarks.isIndexBehind(slot.place, log)) slot.reason = 'index_behind';
    } else if (server.watermarks.isEmpty(slot.place)) {
      // Inkless holds an empty fetch for 100 ms whatever it is asked, which would delay the partitions beside it.
      slot.reason = null;
      slot.place = { ...slot.place, confirmedEmpty: true };
    }
  }
  return slots;
}

async function authorize(call: FetchCall, maxAgeMs: number): Promise<Slot[]> {
  const topics = topicsOf(call);
  const grants = await call.client.authorizer.grants(call.by, topics, maxAgeMs);
  const slots = new Map<string, Map<number, Slot>>();
  for (const [index, topic] of topics.entries()) {
    const grant = grants[index];
    const partitions = slots.get(topic) ?? new Map<number, Slot>();
    slots.set(topic, partitions);
    // As at a broker, the last mention of a partition counts.
    for (const asked of call.request.topics[index]?.partitions ?? []) {
      const { partition, fetchOffset: offset, partitionMaxBytes: maxBytes } = asked;
      const place = grant ? { topicId: grant.topicId, name: grant.name, partition, offset, maxBytes } : null;
      // A partition that does not exist gets no cursor, so that naming many costs nothing.
      const exists = partition >= 0 && partition < (grant?.partitionCount ?? 0);
      const reason = grant?.mayRead ? (exists ? null : 'not_indexed') : 'denied';
      partitions.set(partition, { topic, asked, place, reason, log: null, response: null, refusal: null });
    }
  }
  return [...slots.values()].flatMap((partitions) => [...partitions.values()]);
}
