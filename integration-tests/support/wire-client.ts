import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import {
  type Api,
  CreateTopics,
  DeleteRecords,
  DeleteTopics,
  decodeRecords,
  ErrorCode,
  errorName,
  Fetch,
  forEachBatch,
  hasValidCrc,
  isControl,
  KafkaConnection,
  ListOffsets,
  Metadata,
  Produce,
  type RequestInputOf,
  type ResponseOf,
  ZERO_UUID,
} from '@hedgerow/protocol';
import { systemClock } from '@hedgerow/runtime';

export const LATEST = -1n;
export const EARLIEST = -2n;
export const TIMEOUT_MS = 50_000;
export const FETCH_VERSION = { byName: 11, byId: 17 } as const;

const UNDECIDED_MS = 20_000;
const MAX_BYTES = 64 * 2 ** 20;

export type Topic = string | Readonly<{ topicId: string }>;

type Options = Readonly<{ partition?: number; readCommitted?: boolean }>;
type FetchOptions = Options & Readonly<{ maxWaitMs?: number }>;
type FoundOffset = Readonly<{ errorCode: number; offset: number; timestamp: number }>;

export type Fetched = Omit<ResponseOf<typeof Fetch>['responses'][number]['partitions'][number], 'records'> &
  Readonly<{
    bytes: Buffer;
    batches: Buffer[];
    /** From the offset asked for, without transaction markers. So are the next two. */
    records: Awaited<ReturnType<typeof decodeRecords>>;
    offsets: number[];
    values: string[];
  }>;

export async function openSocket(address: string, tls?: ConnectionOptions): Promise<Socket> {
  const [host, port] = address.split(':');
  const target = { host, port: Number(port) };
  const socket = tls ? connectTls({ ...target, ...tls }) : connect(target);
  await once(socket, tls ? 'secureConnect' : 'connect');
  return socket
    .setNoDelay()
    .unref()
    .on('error', () => {});
}

export function fetchRequest(
  topic: Topic,
  offset: number,
  { partition = 0, maxWaitMs = 100, readCommitted = false }: FetchOptions = {},
): RequestInputOf<typeof Fetch> {
  const partitions = [{ partition, fetchOffset: BigInt(offset), partitionMaxBytes: MAX_BYTES }];
  return {
    maxWaitMs,
    minBytes: 1,
    maxBytes: MAX_BYTES,
    isolationLevel: Number(readCommitted),
    topics: [typeof topic === 'string' ? { topic, partitions } : { topicId: topic.topicId, partitions }],
  };
}

function check({ errorCode }: Readonly<{ errorCode: number }>, what: string): void {
  if (errorCode !== ErrorCode.NONE) throw new Error(`${what} got ${errorName(errorCode)}.`);
}

/** One connection and no retries, for tests that must see the very answer that a real client would hide. */
export class WireClient {
  readonly connection: KafkaConnection;

  private constructor(readonly socket: Socket) {
    this.connection = new KafkaConnection(socket, { clock: systemClock });
  }

  static async connect(address: string, tls?: ConnectionOptions): Promise<WireClient> {
    return new WireClient(await openSocket(address, tls));
  }

  async ask<A extends Api>(api: A, version: number, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    return (await this.connection.request(api, version, body, TIMEOUT_MS)).body;
  }

  async createTopic(name: string, numPartitions = 1, settings: Record<string, string> = {}): Promise<void> {
    const configs = Object.entries(settings).map(([name, value]) => ({ name, value }));
    const topics = [{ name, numPartitions, replicationFactor: 1, assignments: [], configs }];
    check((await this.ask(CreateTopics, 5, { topics })).topics[0], 'CreateTopics');
  }

  async deleteTopic(name: string): Promise<void> {
    const { responses } = await this.ask(DeleteTopics, 5, { topicNames: [name], timeoutMs: TIMEOUT_MS });
    check(responses[0], 'DeleteTopics');
  }

  async describe(name: string): Promise<ResponseOf<typeof Metadata>['topics'][number]> {
    const topics = [{ name, topicId: ZERO_UUID }];
    return (await this.ask(Metadata, 12, { topics, allowAutoTopicCreation: false })).topics[0];
  }

  /** Gives the batch's first offset. */
  async produce(name: string, batch: Buffer, partition = 0): Promise<number> {
    const topicData = [{ name, partitionData: [{ index: partition, records: [batch] }] }];
    const { responses } = await this.ask(Produce, 8, { acks: -1, timeoutMs: TIMEOUT_MS, topicData });
    const [answer] = responses[0].partitionResponses;
    check(answer, 'Produce');
    return Number(answer.baseOffset);
  }

  /** Asks again while the answer is only that the wait ran out before a lookup or a read did. */
  async fetch(topic: Topic, offset: number, options?: FetchOptions): Promise<Fetched> {
    const deadline = performance.now() + UNDECIDED_MS;
    for (;;) {
      const fetched = await this.fetchOnce(topic, offset, options);
      const { errorCode, bytes, highWatermark, lastStableOffset } = fetched;
      const isUndecided =
        !errorCode && bytes.length === 0 && (highWatermark < 0n || lastStableOffset > offset);
      if (!isUndecided || fetched.preferredReadReplica >= 0 || performance.now() > deadline) return fetched;
    }
  }

  /** Throws if a batch arrives with a wrong checksum. */
  async fetchOnce(topic: Topic, offset: number, options?: FetchOptions): Promise<Fetched> {
    const version = FETCH_VERSION[typeof topic === 'string' ? 'byName' : 'byId'];
    const { responses } = await this.ask(Fetch, version, fetchRequest(topic, offset, options));
    const { records: slices, ...answer } = responses[0].partitions[0];
    const bytes = Buffer.concat(slices);
    const batches: Buffer[] = [];
    forEachBatch(bytes, (at, size) => void batches.push(bytes.subarray(at, at + size)));
    if (!batches.every((batch) => hasValidCrc(batch, 0))) throw new Error('A damaged batch was served.');
    const decoded = await Promise.all(
      batches.filter((batch) => !isControl(batch, 0)).map((batch) => decodeRecords(batch, MAX_BYTES)),
    );
    const records = decoded.flat().filter((record) => record.offset >= offset);
    return {
      ...answer,
      bytes,
      batches,
      records,
      offsets: records.map((record) => Number(record.offset)),
      // On demand: some tests fetch many megabytes that are not text.
      get values() {
        return records.map((record) => String(record.value));
      },
    };
  }

  /** The records from offset `from` up to `to`, and the batches that they came in. It throws at the first error. */
  async fetchRange(
    topic: Topic,
    from: number,
    to: number,
    options?: FetchOptions,
  ): Promise<Pick<Fetched, 'batches' | 'records'>> {
    const fetches: Fetched[] = [];
    const deadline = performance.now() + TIMEOUT_MS;
    for (let next = from; next < to;) {
      if (performance.now() > deadline) throw new Error(`No records came at offset ${next}.`);
      const fetched = await this.fetch(topic, next, options);
      check(fetched, `A fetch at offset ${next}`);
      fetches.push(fetched);
      next = (fetched.offsets.at(-1) ?? next - 1) + 1;
    }
    return {
      batches: fetches.flatMap(({ batches }) => batches),
      records: fetches.flatMap(({ records }) => records).filter(({ offset }) => offset < to),
    };
  }

  /** The values of such a range, as text. */
  async read(topic: Topic, from: number, to: number): Promise<string[]> {
    return (await this.fetchRange(topic, from, to)).records.map(({ value }) => String(value));
  }

  async listOffsets(
    name: string,
    timestamp: bigint | number,
    partitionIds: readonly number[],
    readCommitted = false,
  ): Promise<FoundOffset[]> {
    const partitions = partitionIds.map((partitionIndex) => ({
      partitionIndex,
      timestamp: BigInt(timestamp),
    }));
    const request = { isolationLevel: Number(readCommitted), topics: [{ name, partitions }] };
    return (await this.ask(ListOffsets, 7, request)).topics[0].partitions.map((found) => ({
      errorCode: found.errorCode,
      offset: Number(found.offset),
      timestamp: Number(found.timestamp),
    }));
  }

  async listOffset(
    name: string,
    timestamp: bigint | number,
    { partition = 0, readCommitted }: Options = {},
  ): Promise<FoundOffset> {
    return (await this.listOffsets(name, timestamp, [partition], readCommitted))[0];
  }

  /** Offset -1 stands for the high watermark. */
  async deleteRecords(name: string, offset: number): Promise<{ errorCode: number; lowWatermark: bigint }> {
    const topics = [{ name, partitions: [{ partitionIndex: 0, offset: BigInt(offset) }] }];
    return (await this.ask(DeleteRecords, 2, { topics, timeoutMs: TIMEOUT_MS })).topics[0].partitions[0];
  }

  close(): void {
    this.connection.destroy();
  }
}

export async function withWireClient<T>(
  address: string,
  use: (client: WireClient) => Promise<T>,
): Promise<T> {
  const client = await WireClient.connect(address);
  return use(client).finally(() => client.close());
}

export async function deleteRecordsAt(address: string, topic: string, offset: number): Promise<void> {
  check(await withWireClient(address, (client) => client.deleteRecords(topic, offset)), 'DeleteRecords');
}
