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

/** Like a real broker, takes one request at a time. An answer that throws is a broker that hangs up. */
export async function serveRequests(socket, answerTo) {
  const frames = new FrameReader(socket);
  try {
    for (let size = await frames.nextSize(); size !== null; size = await frames.nextSize()) {
      const frame = await frames.read(size);
      const { apiKey, apiVersion, correlationId, clientId } = readRequestHeader(frame);
      const api = APIS.get(apiName(apiKey));
      const answer = await answerTo({ api: api.name, apiVersion, clientId, body: decodeRequest(api, frame) });
      if (answer) await writeSlices(socket, encodeResponse(api, apiVersion, correlationId, answer));
    }
  } catch {
    socket.destroy();
  }
}

/** A scripted broker on a real port. */
export async function startScriptedBroker() {
  const server = createServer({ noDelay: true }, (socket) => broker.accept(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const broker = scriptedBroker(server.address().port, () => server.close());
  return broker;
}

/** Tests replace its `answers`. */
export function scriptedBroker(port, onClose = () => {}) {
  const sockets = new Set();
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
    accept(socket) {
      sockets.add(socket);
      void serveRequests(socket, (request) => {
        broker.requests.push(request);
        return broker.answers[request.api](request.body, request.apiVersion);
      });
    },
    close() {
      onClose();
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
