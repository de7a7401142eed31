import { connect } from 'node:net';
import { loadConfig } from '@hedgerow/config';
import { Fetch, KafkaConnection, totalBytes } from '@hedgerow/protocol';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { freePortBlock } from '@hedgerow/testkit/services';
import { batchOf, rig as readerRig } from '../../../reader/src/testing/rig.js';
import { Server } from '../server.js';
import { startScriptedBroker } from './scripted-broker.js';

const TIMEOUT_MS = 20_000;
const cleanups = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

/** A server between real sockets, on a manual clock. Partition 0 of "served" holds offsets 0 and 1. */
export async function rig({ protocol = 'PLAINTEXT', brokerPorts = () => [] } = {}) {
  const parts = readerRig();
  const { clock, reader, memory, telemetry } = parts;
  parts.setLog(0, { archived: false });
  parts.append(0, [batchOf(['a', 'b'])]);

  const broker = await startScriptedBroker();
  const port = await freePortBlock();
  const logs = [];
  const server = new Server({
    listener: {
      bind: { host: '127.0.0.1', port },
      advertised: { host: 'reader.test', port },
      brokerPorts: new Map(brokerPorts(port)),
      brokerHost: null,
      shutdownDelayMs: 0,
      tls: null,
    },
    broker: { bootstrapServers: [{ host: '127.0.0.1', port: broker.port }], protocol, tls: null },
    limits: loadConfig({ command: 'dev', overrides: [], env: {} }).config.limits,
    archive: null,
    logger: { ...silentLogger, warn: (fields) => logs.push(fields), error: (fields) => logs.push(fields) },
    reader,
    memory,
    clock,
    telemetry,
  });
  await server.start();
  const clients = [];
  cleanups.push(async () => {
    for (const client of clients) client.destroy();
    broker.close();
    await server.close(0);
    expect(logs.filter(({ cause }) => cause === 'internal')).toEqual([]);
  });

  const open = (to = port) => {
    clients.push(
      new KafkaConnection(connect({ host: '127.0.0.1', port: to, noDelay: true }), {
        clock: systemClock,
        clientId: 'app',
      }),
    );
    return clients.at(-1);
  };
  const client = open();
  const ask = async (api, version, body, from = client) =>
    (await from.request(api, version, body, TIMEOUT_MS)).body;

  /** `wants` maps a topic's name or id to the offsets of its partitions. Gives a line for each partition. */
  const startFetch = async (wants, { version = 11, from = client, ...fields } = {}) => {
    const topics = Object.entries(wants).map(([topic, offsets]) => ({
      ...(version < 13 ? { topic } : { topicId: topic }),
      partitions: offsets.map((offset, partition) => ({
        partition,
        fetchOffset: BigInt(offset),
        partitionMaxBytes: 1 << 20,
      })),
    }));
    const body = await ask(Fetch, version, { maxWaitMs: 0, minBytes: 1, topics, ...fields }, from);
    const partitions = body.responses.flatMap((topic) => topic.partitions);
    const outcomes = partitions.map(
      ({ errorCode, records }) => errorCode || (totalBytes(records) > 0 ? 'records' : 'empty'),
    );
    return { ...body, partitions, outcomes };
  };

  return { ...parts, server, broker, port, logs, client, open, ask, startFetch };
}
