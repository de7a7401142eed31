import { mkdtempSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openOwnIndex } from '@hedgerow/control-plane';
import { CreateTopics, KafkaConnection, Produce } from '@hedgerow/protocol';
import { type Clock, MemoryBudget, silentLogger, systemClock } from '@hedgerow/runtime';
import { openStore } from '@hedgerow/storage';
import { ProduceWriter } from '@hedgerow/writer';
import { startDevBroker } from '../index.js';

export const TIMEOUT_MS = 30_000;

const SETTINGS = {
  partitions: 2,
  autoCreateTopics: true,
  timestampType: 'CreateTime',
  maxBatchBytes: 200_000,
} as const;
const PRODUCE = {
  commitIntervalMs: 5,
  bufferMaxBytes: 8 << 20,
  maxUploadAttempts: 1,
  uploadBackoffMs: 0,
  uploadConcurrency: 2,
};

type Options = { brokerClock?: Clock; writerClock?: Clock; directory?: string };

export function produceRequest(name: string, batch: Buffer, acks = -1) {
  return {
    acks,
    timeoutMs: TIMEOUT_MS,
    topicData: [{ name, partitionData: [{ index: 0, records: [batch] }] }],
  };
}

/** A dev broker over a real SQLite index and directory store. */
export async function startHarness(options: Options = {}) {
  const { brokerClock = systemClock, writerClock = systemClock } = options;
  const directory = options.directory ?? mkdtempSync(join(tmpdir(), 'dev-broker-'));
  const warnings: Record<string, unknown>[] = [];
  const logger = { ...silentLogger, warn: (fields, message) => warnings.push({ ...fields, message }) };
  const base = { clock: systemClock, logger };
  const index = await openOwnIndex({ kind: 'sqlite', path: join(directory, 'index.db') }, base);
  const store = await openStore(
    { kind: 'directory', path: join(directory, 'objects') },
    { ...base, maxConnections: 4 },
  );
  const budget = new MemoryBudget(64 << 20);
  const writer = new ProduceWriter(PRODUCE, {
    index,
    store,
    budget,
    logger,
    clock: writerClock,
    objectKeyPrefix: '',
  });
  const broker = await startDevBroker({
    index,
    writer,
    logger,
    clock: brokerClock,
    settings: SETTINGS,
    maxRequestBytes: 1 << 20,
  });

  const socket = () => connect({ ...broker.address, noDelay: true });
  const client = () => {
    const connection = new KafkaConnection(socket(), { clock: systemClock });
    const ask = async (api, version, body) => (await connection.request(api, version, body, TIMEOUT_MS)).body;
    const produce = async (name: string, batch: Buffer, version = 9) =>
      (await ask(Produce, version, produceRequest(name, batch))).responses[0].partitionResponses[0];
    const create = async (name: string, configs = []) => {
      const topics = [{ name, numPartitions: 1, replicationFactor: 1, assignments: [], configs }];
      return (await ask(CreateTopics, 7, { topics })).topics[0];
    };
    return { connection, ask, produce, create };
  };
  const stop = async () => {
    await broker.close();
    await writer.close();
    await index.close();
  };
  return {
    address: broker.address,
    directory,
    index,
    writer,
    warnings,
    socket,
    client,
    stop,
    async remove() {
      await stop();
      rmSync(directory, { recursive: true });
    },
  };
}

export type Harness = Awaited<ReturnType<typeof startHarness>>;
