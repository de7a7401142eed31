import {
  ErrorCode,
  encodeResponse,
  ListOffsets,
  OffsetTime,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import type { FoundOffset, OffsetAnswer } from '@hedgerow/reader';
import { FRESH_GRANT_MAX_AGE_MS } from './authorizer.js';
import { askOffsets, type NamedPartition } from './broker-watermarks.js';
import type { Client, Response, ServerContext } from './context.js';
import { groupByTopic, indexByTopic } from './group-by-topic.js';
import { mayBeIndexed, mayBeInHand } from './may-hold.js';
import type { PartitionedCall } from './partition-gate.js';
import { relay } from './relay.js';

type Asked = RequestOf<typeof ListOffsets>['topics'][number]['partitions'][number];
type Entry = ResponseInputOf<typeof ListOffsets>['topics'][number]['partitions'][number];

type BrokersEntry = (Entry & FoundOffset) | undefined;

type Slot = {
  readonly name: string;
  readonly asked: Asked;
  /** Set when the broker lets the client describe the topic, which is all that ListOffsets needs. */
  readonly place: (NamedPartition & Readonly<{ timestamp: bigint }>) | null;
  ours: OffsetAnswer;
  errorCode: number;
};

/** The request version that brought each special timestamp. */
const FIRST_VERSION: ReadonlyMap<bigint, number> = new Map([
  [OffsetTime.latest, 0],
  [OffsetTime.earliest, 0],
  [OffsetTime.greatestTime, 7],
  [OffsetTime.earliestLocal, 8],
  [OffsetTime.latestTiered, 9],
  [-6n, 11],
]);

export async function answerListOffsets({
  client,
  header,
  frame,
  request,
}: PartitionedCall<typeof ListOffsets>): Promise<Response> {
  const { server, upstream } = client;
  const { apiVersion, correlationId } = header;
  if (request.replicaId >= 0) return relay(client, header, frame);

  const slots = await openSlots(client, request, apiVersion);
  await lookUp(client, slots);
  const forwarded = slots.filter(
    ({ ours, errorCode }) => errorCode === ErrorCode.NONE && ours.kind !== 'final',
  );
  const response =
    forwarded.length > 0
      ? await upstream.ask(ListOffsets, apiVersion, {
          ...request,
          topics: nest(forwarded, ({ asked }) => asked),
        })
      : null;
  const find = indexByTopic(response?.topics ?? [], ({ name }: Readonly<{ name: string }>) => name);
  const brokersOf = (slot: Slot): BrokersEntry => find(slot.name, slot.asked.partitionIndex);
  await refuseToSkip(client, forwarded, brokersOf);
  const topics = nest(slots, (slot) => merge(server, slot, brokersOf(slot)));
  const throttleTimeMs = response?.throttleTimeMs;
  return { slices: encodeResponse(ListOffsets, apiVersion, correlationId, { throttleTimeMs, topics }) };
}

function nest<T>(slots: readonly Slot[], entryOf: (slot: Slot) => T): { name: string; partitions: T[] }[] {
  return groupByTopic(slots, ({ name }) => name, entryOf).map(([name, partitions]) => ({ name, partitions }));
}

async function openSlots(
  client: Client,
  request: RequestOf<typeof ListOffsets>,
  apiVersion: number,
): Promise<Slot[]> {
  const names = request.topics.map(({ name }) => name);
  const grants = await client.authorizer.grants('name', names, FRESH_GRANT_MAX_AGE_MS);
  const firstMentions = new Map<string, Slot>();
  return request.topics.flatMap(({ name, partitions }, index) =>
    partitions.map((asked) => {
      const { partitionIndex: partition, timestamp } = asked;
      const topicId = grants[index]?.topicId;
      const supported =
        timestamp >= 0n || apiVersion >= (FIRST_VERSION.get(timestamp) ?? Number.POSITIVE_INFINITY);
      const slot: Slot = {
        name,
        asked,
        place: topicId ? { topicId, partition, name, timestamp } : null,
        ours: { kind: 'broker' },
        errorCode: supported ? ErrorCode.NONE : ErrorCode.UNSUPPORTED_VERSION,
      };
      const twin = firstMentions.get(`${partition}/${name}`);
      if (twin) twin.errorCode = slot.errorCode = ErrorCode.INVALID_REQUEST;
      else firstMentions.set(`${partition}/${name}`, slot);
      return slot;
    }),
  );
}

async function lookUp({ server, upstream }: Client, slots: readonly Slot[]): Promise<void> {
  const asks = slots.flatMap((slot) => (slot.place && !slot.errorCode ? [{ slot, place: slot.place }] : []));
  if (asks.length === 0) return;
  const answers = await server.reader.listOffsets(asks.map(({ place }) => place));
  const finals = asks.flatMap(({ slot, place }, index) => {
    slot.ours = answers[index] ?? slot.ours;
    if (slot.ours.kind !== 'final') return [];
    // No later record can be the first to reach a time, and Inkless would give only the start of its row.
    const isSettled = place.timestamp >= 0n && slot.ours.found.offset >= 0n;
    return isSettled ? [] : [{ ...place, log: slot.ours.log, slot }];
  });
  if (server.reader.mayHoldArchives) return; // The final answers of our own tables are the dev broker's, which reads the same.
  await server.watermarks.refresh(upstream, finals);
  for (const final of finals) {
    if (server.watermarks.isIndexBehind(final, final.log, 0)) final.slot.ours = { kind: 'broker' };
  }
}

/** The broker's answer, even "no match", does not hold while records before its start may still be archived. */
async function refuseToSkip(
  { server, upstream }: Client,
  slots: readonly Slot[],
  brokersOf: (slot: Slot) => BrokersEntry,
): Promise<void> {
  const pastArchives = slots.flatMap((slot) => {
    const { ours, place } = slot;
    if (!place || ours.kind !== 'partial' || !ours.log.archived || ours.found.offset >= 0n) return [];
    const brokers = brokersOf(slot);
    if (brokers?.errorCode !== ErrorCode.NONE) return [];
    const [answer, offset] = [brokers.offset, ours.log.highWatermark];
    return answer > offset || answer < 0n ? [{ ...place, offset, slot }] : [];
  });
  const earliest = await askOffsets(upstream, pastArchives, OffsetTime.earliest);
  for (const each of pastArchives) {
    const start = earliest(each);
    if (start === undefined || (each.offset < start && (await mayBeInHand(server, each, start)))) {
      each.slot.errorCode = ErrorCode.KAFKA_STORAGE_ERROR;
    }
  }
}

function merge(server: ServerContext, slot: Slot, brokers: BrokersEntry): Entry {
  const { asked, ours, place } = slot;
  const { partitionIndex, timestamp } = asked;
  if (slot.errorCode) return { partitionIndex, errorCode: slot.errorCode };
  if (ours.kind === 'final') return { partitionIndex, ...ours.found };
  const retry = { partitionIndex, errorCode: ErrorCode.KAFKA_STORAGE_ERROR };
  if (!brokers || (ours.kind === 'unavailable' && brokers.errorCode === ErrorCode.UNKNOWN_SERVER_ERROR))
    return retry;
  if (brokers.errorCode !== ErrorCode.NONE) return brokers;
  if (ours.kind === 'partial') {
    return isBetter(ours.found, brokers, timestamp) ? { partitionIndex, ...ours.found } : brokers;
  }
  // The broker's answer would skip an archive that we could not consult.
  const looksBack =
    timestamp >= 0n || timestamp === OffsetTime.earliest || timestamp === OffsetTime.greatestTime;
  const unconsulted = place ? ours.kind === 'unavailable' && mayBeIndexed(server, place) : true;
  return looksBack && unconsulted && server.reader.mayHoldArchives ? retry : brokers;
}

function isBetter(ours: FoundOffset, brokers: FoundOffset, timestamp: bigint): boolean {
  if (ours.offset < 0n || brokers.offset < 0n) return ours.offset >= 0n;
  if (timestamp === OffsetTime.greatestTime && ours.timestamp !== brokers.timestamp) {
    return ours.timestamp > brokers.timestamp;
  }
  return ours.offset < brokers.offset;
}
