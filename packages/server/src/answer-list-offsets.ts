import {
  ErrorCode,
  encodeResponse,
  ListOffsets,
  OffsetTime,
  type RequestOf,
  type ResponseInputOf,
} from '@hedgerow/protocol';
import type { FoundOffset, OffsetAnswer } from '@hedgerow/reader';
import type { Client, Response } from './context.js';
import { groupByTopic, indexByTopic } from './group-by-topic.js';
import type { PartitionedCall } from './partition-gate.js';
import { relay } from './relay.js';

type Asked = RequestOf<typeof ListOffsets>['topics'][number]['partitions'][number];
type Entry = ResponseInputOf<typeof ListOffsets>['topics'][number]['partitions'][number];

type BrokersEntry = (Entry & FoundOffset) | undefined;

/** One partition of the request, and what becomes of it. */
type Lookup = {
  readonly name: string;
  readonly partition: number;
  readonly timestamp: bigint;
  readonly asked: Asked;
  /** Set when the broker lets the client describe the topic, which is all that ListOffsets needs. */
  readonly topicId: string | null;
  /** The broker has said that it has no such topic, or none for this client. */
  readonly isUnknown: boolean;
  ours: OffsetAnswer;
  errorCode: number;
};

/** A client's first request after a topic has been re-created is often this one. */
const GRANT_MAX_AGE_MS = 100;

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
  const { server, upstream, port } = client;
  const { apiVersion, correlationId } = header;
  if (request.replicaId >= 0) return relay(client, header, frame);

  const broker = { port, archives: server.archive };
  const lookups = await openLookups(client, request, apiVersion);
  const searched = lookups.filter(
    (lookup): lookup is Lookup & { topicId: string } => !lookup.errorCode && lookup.topicId !== null,
  );
  const answers = searched.length > 0 ? await server.reader.listOffsets(searched) : [];
  for (const [index, lookup] of searched.entries()) lookup.ours = answers[index] ?? lookup.ours;
  for (const lookup of await server.reader.behindBroker(broker, searched)) lookup.ours = { kind: 'broker' };

  const forwarded = lookups.filter(({ ours, errorCode }) => !errorCode && ours.kind !== 'final');
  const topics = nest(forwarded, ({ asked }) => asked);
  const response =
    forwarded.length > 0 ? await upstream.ask(ListOffsets, apiVersion, { ...request, topics }) : null;
  const find = indexByTopic(response?.topics ?? []);
  const brokersOf = ({ name, partition }: Lookup): BrokersEntry => find(name, partition);
  const answered = searched.filter((lookup) => brokersOf(lookup)?.errorCode === ErrorCode.NONE);
  for (const lookup of await server.reader.wouldSkip(broker, answered))
    lookup.errorCode = ErrorCode.KAFKA_STORAGE_ERROR;

  const body = {
    throttleTimeMs: response?.throttleTimeMs,
    topics: nest(lookups, (lookup) => merge(lookup, brokersOf(lookup))),
  };
  return { slices: encodeResponse(ListOffsets, apiVersion, correlationId, body) };
}

function nest<T>(
  lookups: readonly Lookup[],
  entryOf: (lookup: Lookup) => T,
): { name: string; partitions: T[] }[] {
  return groupByTopic(lookups, ({ name }) => name, entryOf).map(([name, partitions]) => ({
    name,
    partitions,
  }));
}

async function openLookups(
  client: Client,
  request: RequestOf<typeof ListOffsets>,
  apiVersion: number,
): Promise<Lookup[]> {
  const names = request.topics.map(({ name }) => name);
  const grants = await client.authorizer.askRecent(names, GRANT_MAX_AGE_MS);
  const firstMentions = new Map<string, Lookup>();
  return request.topics.flatMap(({ name, partitions }, index) =>
    partitions.map((asked) => {
      const { partitionIndex: partition, timestamp } = asked;
      const supported =
        timestamp >= 0n || apiVersion >= (FIRST_VERSION.get(timestamp) ?? Number.POSITIVE_INFINITY);
      const lookup: Lookup = {
        name,
        partition,
        timestamp,
        asked,
        topicId: grants[index]?.topicId ?? null,
        isUnknown: grants[index]?.errorCode !== ErrorCode.NONE,
        ours: { kind: 'broker' },
        errorCode: supported ? ErrorCode.NONE : ErrorCode.UNSUPPORTED_VERSION,
      };
      const twin = firstMentions.get(`${partition}/${name}`);
      if (twin) twin.errorCode = lookup.errorCode = ErrorCode.INVALID_REQUEST;
      else firstMentions.set(`${partition}/${name}`, lookup);
      return lookup;
    }),
  );
}

function merge(
  { partition: partitionIndex, timestamp, ours, errorCode, isUnknown }: Lookup,
  brokers: BrokersEntry,
): Entry {
  if (errorCode) return { partitionIndex, errorCode };
  if (ours.kind === 'final') return { partitionIndex, ...ours.found };
  const retry = { partitionIndex, errorCode: ErrorCode.KAFKA_STORAGE_ERROR };
  if (!brokers || (ours.kind === 'unavailable' && brokers.errorCode === ErrorCode.UNKNOWN_SERVER_ERROR))
    return retry;
  if (brokers.errorCode !== ErrorCode.NONE) return brokers;
  // The client has gained access since we asked, so the broker's answer may skip an archive.
  if (isUnknown) return retry;
  return ours.kind === 'partial' && isBetter(ours.found, brokers, timestamp)
    ? { partitionIndex, ...ours.found }
    : brokers;
}

function isBetter(ours: FoundOffset, brokers: FoundOffset, timestamp: bigint): boolean {
  if (ours.offset < 0n || brokers.offset < 0n) return ours.offset >= 0n;
  if (timestamp === OffsetTime.greatestTime && ours.timestamp !== brokers.timestamp) {
    return ours.timestamp > brokers.timestamp;
  }
  return ours.offset < brokers.offset;
}
