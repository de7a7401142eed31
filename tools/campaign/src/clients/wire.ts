import { connect, type Socket } from 'node:net';
import {
  type Api,
  CreateTopics,
  DeleteRecords,
  DeleteTopics,
  ErrorCode,
  errorName,
  type Fetch,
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

/** A client of a one-broker cluster that shows every answer as it came. It keeps its connection while it can. */
export class Wire {
  #connection: KafkaConnection | undefined;

  constructor(private readonly port: number) {}

  async ask<A extends Api>(api: A, version: number, body: RequestInputOf<A>): Promise<ResponseOf<A>> {
    if (!this.#connection || this.#connection.isClosed) {
      this.#connection = new KafkaConnection(openSocket(this.port), { clock: systemClock });
    }
    return (await this.#connection.request(api, version, body, REQUEST_TIMEOUT_MS)).body;
  }

  close(): void {
    this.#connection?.destroy();
  }

  async earliest(name: string): Promise<Map<number, number>> {
    const asked = PARTITIONS.map((partitionIndex) => ({ partitionIndex, timestamp: EARLIEST }));
    const { topics } = await this.ask(ListOffsets, 7, { topics: [{ name, partitions: asked }] });
    const partitions = topics.flatMap((topic) => topic.partitions);
    for (const { errorCode } of partitions) expectCode(errorCode);
    return new Map(partitions.map(({ partitionIndex, offset }) => [partitionIndex, Number(offset)]));
  }

  createTopic(name: string, predecessor?: Log): Promise<Log> {
    const topic = {
      name,
      numPartitions: PARTITIONS.length,
      replicationFactor: 1,
      assignments: [],
      configs: [],
    };
    return eventually(async () => {
      const created = await this.ask(CreateTopics, 5, { topics: [topic] });
      expectCode(created.topics[0]?.errorCode, ErrorCode.TOPIC_ALREADY_EXISTS);
      const request = { topics: [{ name, topicId: ZERO_UUID }], allowAutoTopicCreation: false };
      const [found] = (await this.ask(Metadata, 12, request)).topics;
      expectCode(found?.errorCode);
      return !!found && found.topicId !== predecessor?.topicId && new Log(name, found.topicId, predecessor);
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
      const response = await this.ask(DeleteRecords, 2, { topics, timeoutMs: REQUEST_TIMEOUT_MS });
      expectCode(response.topics[0]?.partitions[0]?.errorCode);
    }, PATIENCE_MS);
  }
}

export function withWire<T>(port: number, use: (wire: Wire) => Promise<T>): Promise<T> {
  const wire = new Wire(port);
  return use(wire).finally(() => wire.close());
}
