import { once } from 'node:events';
import { createServer } from 'node:net';
import * as protocol from '@hedgerow/protocol';
import { TOPIC } from '../../../reader/src/testing/rig.js';

const {
  ApiKey,
  apiName,
  decodeRequest,
  encodeResponse,
  FrameReader,
  readRequestHeader,
  writeSlices,
  ZERO_UUID,
} = protocol;

const APIS = new Map(Object.entries(protocol));

export const REAL_HOST = 'localhost';
export const CLASSIC = '99999999-2222-3333-4444-555555555555';
export const READ = 1 << 3;
export const DESCRIBE = 1 << 8;

/** A broker that, like a real one, takes one request at a time. Tests replace its `answers`. */
export async function startScriptedBroker() {
  const sockets = new Set();
  const server = createServer({ noDelay: true }, async (socket) => {
    sockets.add(socket);
    const frames = new FrameReader(socket);
    try {
      for (let size = await frames.nextSize(); size !== null; size = await frames.nextSize()) {
        const frame = await frames.read(size);
        const { apiKey, apiVersion, correlationId, clientId } = readRequestHeader(frame);
        const api = APIS.get(apiName(apiKey));
        const body = decodeRequest(api, frame);
        broker.requests.push({ api: api.name, apiVersion, clientId, body });
        const answer = await broker.answers[api.name](body, apiVersion);
        if (answer) await writeSlices(socket, encodeResponse(api, apiVersion, correlationId, answer));
      }
    } catch {
      socket.destroy(); // An answer that throws is a broker that hangs up.
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();

  const broker = {
    port,
    requests: [],
    nodes: [{ nodeId: 1, host: REAL_HOST, port }],
    topics: [
      { name: 'served', topicId: TOPIC, operations: READ | DESCRIBE },
      { name: 'classic', topicId: CLASSIC, operations: READ | DESCRIBE },
    ],
    /** How it answers each partition of a Fetch, and of a ListOffsets. */
    fetched: () => ({}),
    listed: () => ({ offset: 0n }),
    seen: (api) => broker.requests.filter((request) => request.api === api),
    openSockets: () => [...sockets].filter((socket) => !socket.destroyed).length,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
    answers: {
      ApiVersions: () => ({
        apiKeys: [...Object.values(ApiKey), 999].map((apiKey) => ({
          apiKey,
          minVersion: apiKey === ApiKey.Produce ? 3 : 0,
          maxVersion: 99,
        })),
      }),
      Metadata: ({ topics }) => ({
        brokers: broker.nodes,
        topics: (topics ?? []).map(({ name, topicId }) => {
          const known = broker.topics.find((topic) =>
            topicId === ZERO_UUID ? topic.name === name : topic.topicId === topicId,
          );
          return known?.operations
            ? {
                ...known,
                topicAuthorizedOperations: known.operations,
                partitions: [0, 1].map((partitionIndex) => ({
                  partitionIndex,
                  leaderId: 1,
                  replicaNodes: [],
                  isrNodes: [],
                })),
              }
            : { errorCode: 29, name, topicId, partitions: [] };
        }),
      }),
      Fetch: ({ topics }) => ({
        responses: topics.map(({ topic, topicId, partitions }) => ({
          topic,
          topicId,
          partitions: partitions.map((asked) => ({
            partitionIndex: asked.partition,
            highWatermark: 0n,
            records: [],
            ...broker.fetched(asked, topic || topicId),
          })),
        })),
      }),
      ListOffsets: ({ topics, isolationLevel }) => ({
        topics: topics.map(({ name, partitions }) => ({
          name,
          partitions: partitions.map(({ partitionIndex, timestamp }) => ({
            partitionIndex,
            ...broker.listed(timestamp, isolationLevel),
          })),
        })),
      }),
    },
  };
  return broker;
}
