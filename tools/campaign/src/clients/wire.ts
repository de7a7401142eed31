import { connect, type Socket } from 'node:net';
import {
  type Api,
  CreateTopics,
  DeleteRecords,
  DeleteTopics,
  ErrorCode,
  errorName,
  type Fetch,
  FindCoordinator,
  KafkaConnection,
  ListOffsets,
  Metadata,
  type RequestInputOf,
  type ResponseOf,
  ZERO_UUID,
} from '@hedgerow/protocol';
import { systemClock } from '@hedgerow/runtime';
import { eventually } from '@hedgerow/testkit/services';
import { Log, PARTITIONS } from '../log.js';

/** Long enough for a broker to restart on a busy machine. */
export const PATIENCE_MS = 120_000;
export const FETCH_VERSION = 11;
const REQUEST_TIMEOUT_MS = 20_000;
const EARLIEST = -2n;

export function openSocket(port: number): Socket {
  return connect({ host: '127.0.0.1', port, noDelay: true }).on('error', () => {});
}

export function fetchRequest(
  topic: string,
  offsets: ReadonlyMap<number, number>,
  partitionMaxBytes: number,
  maxWaitMs = 100,
): RequestInputOf<typeof Fetch> {
  const partitions = [...offsets].map(([partition, offset]) => ({
    partition,
    fetchOffset: BigInt(offset),
    partitionMaxBytes,
  }));
  return { maxWaitMs, minBytes: 1, topics: [{ topic, partitions }] };
}

function expectCode(code: number | undefined, ...others: number[]): void {
  if (code === undefined) throw new Error('The response leaves out what was asked for.');
  if (code !== ErrorCode.NONE && !others.includes(code)) throw new Error(errorName(code));
}

/** A client that shows every answer as it came. It keeps its connections while it can. */
export class Wire {
  readonly #connections = new Map<number, KafkaConnection>();

  constructor(private readonly bootstrapPort: number) {}

  async ask<A extends Api>(
    api: A,
    version: number,
    body: RequestInputOf<A>,
    port: number = this.bootstrapPort,
  ): Promise<ResponseOf<A>> {
    let connection = this.#connections.get(port);
    if (!connection || connection.isClosed) {
      connection = new KafkaConnection(openSocket(port), { clock: systemClock });
      this.#connections.set(port, connection);
    }
    return (await connection.request(api, version, body, REQUEST_TIMEOUT_MS)).body;
  }

  close(): void {
    for (const connection of this.#connections.values()) connection.destroy();
  }

  /** The port of each partition's leader, by partition. */
  async leadersOf(name: string): Promise<number[]> {
    const { brokers, topics } = await this.#describe(name);
    expectCode(topics[0]?.errorCode);
    return PARTITIONS.map((partition) => {
      const leaderId = topics[0]?.partitions.find((each) => each.partitionIndex === partition)?.leaderId;
      const leader = brokers.find(({ nodeId }) => nodeId === leaderId);
      if (!leader) throw new Error(`${name}-${partition} has no leader.`);
      return leader.port;
    });
  }

  async coordinatorOf(groupId: string): Promise<number> {
    const { errorCode, port } = await this.ask(FindCoordinator, 2, { key: groupId });
    expectCode(errorCode);
    return port;
  }

  async earliest(name: string): Promise<Map<number, number>> {
    const offsets = new Map<number, number>();
    for (const [partitionIndex, port] of (await this.leadersOf(name)).entries()) {
      const topics = [{ name, partitions: [{ partitionIndex, timestamp: EARLIEST }] }];
      const found = (await this.ask(ListOffsets, 7, { topics }, port)).topics[0]?.partitions[0];
      expectCode(found?.errorCode);
      offsets.set(partitionIndex, Number(found?.offset));
    }
    return offsets;
  }

  /** Resolves once every broker knows the topic. */
  createTopic(name: string, predecessor?: Log): Promise<Log> {
    const topic = {
      name,
      numPartitions: PARTITIONS.length,
      replicationFactor: -1,
      assignments: [],
      configs: [],
    };
    return eventually(async () => {
      const created = await this.ask(CreateTopics, 5, { topics: [topic] });
      expectCode(created.topics[0]?.errorCode, ErrorCode.TOPIC_ALREADY_EXISTS);
      const topicIds = new Set<string | undefined>();
      for (const { port } of (await this.#describe(name)).brokers) {
        const [found] = (await this.#describe(name, port)).topics;
        expectCode(found?.errorCode);
        topicIds.add(found?.topicId);
      }
      const [topicId] = topicIds;
      const isNew = topicIds.size === 1 && topicId !== undefined && topicId !== predecessor?.topicId;
      return isNew && new Log(name, topicId, predecessor);
    }, PATIENCE_MS);
  }

  /** By id, so that a request which arrives late cannot delete the successor. */
  deleteTopic(log: Log): Promise<void> {
    log.deleted = true;
    const request = { topics: [{ name: null, topicId: log.topicId }], timeoutMs: REQUEST_TIMEOUT_MS };
    return eventually(async () => {
      const { responses } = await this.ask(DeleteTopics, 6, request);
      expectCode(responses[0]?.errorCode, ErrorCode.UNKNOWN_TOPIC_ID);
    }, PATIENCE_MS);
  }

  deleteRecords(name: string, partitionIndex: number, offset: number): Promise<void> {
    const topics = [{ name, partitions: [{ partitionIndex, offset: BigInt(offset) }] }];
    return eventually(async () => {
      const port = (await this.leadersOf(name))[partitionIndex];
      const response = await this.ask(DeleteRecords, 2, { topics, timeoutMs: REQUEST_TIMEOUT_MS }, port);
      expectCode(response.topics[0]?.partitions[0]?.errorCode);
    }, PATIENCE_MS);
  }

  #describe(name: string, port?: number): Promise<ResponseOf<typeof Metadata>> {
    return this.ask(
      Metadata,
      12,
      { topics: [{ name, topicId: ZERO_UUID }], allowAutoTopicCreation: false },
      port,
    );
  }
}

export function withWire<T>(port: number, use: (wire: Wire) => Promise<T>): Promise<T> {
  const wire = new Wire(port);
  return use(wire).finally(() => wire.close());
}
