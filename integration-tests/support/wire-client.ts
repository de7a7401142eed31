import { once } from 'node:events';
import { connect } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import {
  type Api,
  DeleteRecords,
  decodeRecords,
  Fetch,
  forEachBatch,
  isControl,
  KafkaConnection,
  ListOffsets,
  Metadata,
  type RequestInputOf,
  type ResponseOf,
} from '@hedgerow/protocol';
import { systemClock } from '@hedgerow/runtime';

export const LATEST = -1n;
export const EARLIEST = -2n;
export const TIMEOUT_MS = 40_000;

/** A name goes in Fetch version 11, and an id in version 17. */
export type Topic = string | Readonly<{ topicId: string }>;

export type FetchOptions = Readonly<{ partition?: number; maxWaitMs?: number; readCommitted?: boolean }>;

export type Fetched = Omit<ResponseOf<typeof Fetch>['responses'][number]['partitions'][number], 'records'> &
  Readonly<{
    bytes: Buffer;
    /** From the offset asked for, without transaction markers. */
    offsets: number[];
    values: string[];
  }>;

/** One connection and no retries, for tests that must see the very answer that a real client would hide. */
export class WireClient {
  private constructor(readonly connection: KafkaConnection) {}

  static async connect(address: string, tls?: ConnectionOptions): Promise<WireClient> {
    const [host, port] = address.split(':');
    const target = { host, port: Number(port) };
    const socket = tls ? connectTls({ ...target, ...tls }) : connect(target);
    await once(socket, tls ? 'secureConnect' : 'connect');
    return new WireClient(new KafkaConnection(socket.setNoDelay().unref(), { clock: systemClock }));
  }

  async ask<A extends Api>(api: A, version: number, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    return (await this.connection.request(api, version, body, TIMEOUT_MS)).body;
  }

  async describe(name: string): Promise<ResponseOf<typeof Metadata>['topics'][number]> {
    const topics = [{ name, topicId: '00000000-0000-0000-0000-000000000000' }];
    return (await this.ask(Metadata, 12, { topics, allowAutoTopicCreation: false })).topics[0];
  }

  async fetch(topic: Topic, offset: number, options: FetchOptions = {}): Promise<Fetched> {
    const { partition = 0, maxWaitMs = 100, readCommitted = false } = options;
    const partitions = [{ partition, fetchOffset: BigInt(offset), partitionMaxBytes: 1 << 20 }];
    const byName = typeof topic === 'string';
    const { responses } = await this.ask(Fetch, byName ? 11 : 17, {
      maxWaitMs,
      minBytes: 1,
      isolationLevel: Number(readCommitted),
      topics: [byName ? { topic, partitions } : { topicId: topic.topicId, partitions }],
    });
    const { records, ...answer } = responses[0].partitions[0];
    const bytes = Buffer.concat(records);
    const batches: Buffer[] = [];
    forEachBatch(bytes, (at) => isControl(bytes, at) || batches.push(bytes.subarray(at)));
    const decoded = (await Promise.all(batches.map((batch) => decodeRecords(batch, 1 << 26))))
      .flat()
      .filter((record) => record.offset >= offset);
    return {
      ...answer,
      bytes,
      offsets: decoded.map((record) => Number(record.offset)),
      values: decoded.map((record) => String(record.value)),
    };
  }

  /** The values from offset `from` up to `to`. It throws at the first error. */
  async read(topic: Topic, from: number, to: number, partition = 0): Promise<string[]> {
    const all: string[] = [];
    const deadline = performance.now() + TIMEOUT_MS;
    for (let next = from; next < to; ) {
      const { errorCode, offsets, values } = await this.fetch(topic, next, { partition });
      if (errorCode !== 0) throw new Error(`A fetch at offset ${next} got error ${errorCode}.`);
      if (performance.now() > deadline) throw new Error(`No records came at offset ${next}.`);
      all.push(...values.filter((_, index) => offsets[index] < to));
      next = (offsets.at(-1) ?? next - 1) + 1;
    }
    return all;
  }

  async listOffset(
    name: string,
    timestamp: bigint | number,
    { partition = 0, readCommitted = false }: FetchOptions = {},
  ): Promise<{ errorCode: number; offset: number; timestamp: number; leaderEpoch: number }> {
    const { topics } = await this.ask(ListOffsets, 7, {
      isolationLevel: Number(readCommitted),
      topics: [{ name, partitions: [{ partitionIndex: partition, timestamp: BigInt(timestamp) }] }],
    });
    const found = topics[0].partitions[0];
    const { errorCode, leaderEpoch } = found;
    return { errorCode, offset: Number(found.offset), timestamp: Number(found.timestamp), leaderEpoch };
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
  const { errorCode } = await withWireClient(address, (client) => client.deleteRecords(topic, offset));
  if (errorCode !== 0) throw new Error(`DeleteRecords got error ${errorCode}.`);
}
