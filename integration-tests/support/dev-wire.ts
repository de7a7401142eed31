import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import {
  CreateTopics,
  DeleteTopics,
  decodeRecords,
  ErrorCode,
  errorName,
  Fetch,
  forEachBatch,
  hasValidCrc,
  KafkaConnection,
  ListOffsets,
  Produce,
  type RequestInputOf,
} from '@hedgerow/protocol';
import { systemClock } from '@hedgerow/runtime';

const TIMEOUT_MS = 50_000;
const MAX_BYTES = 64 * 2 ** 20;

export const FETCH_VERSION = 11;

export type FetchOptions = Readonly<{ partition?: number; maxBytes?: number; maxWaitMs?: number }>;

export async function openSocket(address: string): Promise<Socket> {
  const { hostname, port } = new URL(`tcp://${address}`);
  const socket = connect({ host: hostname, port: Number(port), noDelay: true });
  await once(socket, 'connect');
  return socket.on('error', () => {});
}

export function fetchRequest(
  topic: string,
  offset: number,
  { partition = 0, maxBytes = MAX_BYTES, maxWaitMs = 100 }: FetchOptions = {},
): RequestInputOf<typeof Fetch> {
  const partitions = [{ partition, fetchOffset: BigInt(offset), partitionMaxBytes: maxBytes }];
  return { maxWaitMs, minBytes: 1, maxBytes, topics: [{ topic, partitions }] };
}

function check(errorCode: number): void {
  if (errorCode !== ErrorCode.NONE) throw new Error(errorName(errorCode));
}

/** One connection to a one-broker cluster. Unlike a real client it never retries, so a test sees each answer. */
export class DevWire {
  private constructor(readonly connection: KafkaConnection) {}

  static async open(address: string): Promise<DevWire> {
    return new DevWire(new KafkaConnection(await openSocket(address), { clock: systemClock }));
  }

  close(): void {
    this.connection.destroy();
  }

  async createTopic(name: string, numPartitions = 1, settings: Record<string, string> = {}): Promise<void> {
    const configs = Object.entries(settings).map(([name, value]) => ({ name, value }));
    const topics = [{ name, numPartitions, replicationFactor: 1, assignments: [], configs }];
    const { body } = await this.connection.request(CreateTopics, 5, { topics }, TIMEOUT_MS);
    check(body.topics[0].errorCode);
  }

  async deleteTopic(name: string): Promise<void> {
    const request = { topicNames: [name], timeoutMs: TIMEOUT_MS };
    const { body } = await this.connection.request(DeleteTopics, 5, request, TIMEOUT_MS);
    check(body.responses[0].errorCode);
  }

  /** Gives the batch's first offset. */
  async produce(name: string, batch: Buffer, partition = 0): Promise<number> {
    const topicData = [{ name, partitionData: [{ index: partition, records: [batch] }] }];
    const request = { acks: -1, timeoutMs: TIMEOUT_MS, topicData };
    const { body } = await this.connection.request(Produce, 8, request, TIMEOUT_MS);
    const { errorCode, baseOffset } = body.responses[0].partitionResponses[0];
    check(errorCode);
    return Number(baseOffset);
  }

  /** Throws if a batch arrives with a wrong checksum. */
  async fetch(topic: string, offset: number, options?: FetchOptions) {
    const request = fetchRequest(topic, offset, options);
    const { body } = await this.connection.request(Fetch, FETCH_VERSION, request, TIMEOUT_MS);
    const { errorCode, records: slices } = body.responses[0].partitions[0];
    const bytes = Buffer.concat(slices);
    const batches: Buffer[] = [];
    forEachBatch(bytes, (at, size) => void batches.push(bytes.subarray(at, at + size)));
    if (!batches.every((batch) => hasValidCrc(batch, 0))) throw new Error('A damaged batch was served');
    const records = (await Promise.all(batches.map((batch) => decodeRecords(batch, MAX_BYTES)))).flat();
    return { errorCode, batches, records };
  }

  async offsetsAt(name: string, timestamp: number, partitionIds: readonly number[] = [0]) {
    const partitions = partitionIds.map((partitionIndex) => ({
      partitionIndex,
      timestamp: BigInt(timestamp),
    }));
    const request = { topics: [{ name, partitions }] };
    const { body } = await this.connection.request(ListOffsets, 7, request, TIMEOUT_MS);
    return body.topics[0].partitions.map(({ errorCode, offset, timestamp }) => ({
      errorCode,
      offset: Number(offset),
      timestamp: Number(timestamp),
    }));
  }
}
