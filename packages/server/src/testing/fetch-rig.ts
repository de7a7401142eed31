import { Fetch, KafkaConnection, ListOffsets, totalBytes } from '@hedgerow/protocol';
import { sleep } from '@hedgerow/runtime';
import { batchOf, rig as readerRig } from '../../../reader/src/testing/rig.js';
import { serveInMemory } from './in-memory.js';
import { scriptedBroker } from './scripted-broker.js';

const TIMEOUT_MS = 120_000;

/** Clients of a server in memory, beside a scripted broker. Partition 0 of "served" holds offsets 0 and 1. */
export function rig({ archived = false, selected = [], ...options } = {}) {
  const parts = readerRig();
  const { clock, index } = parts;
  index.mayHoldArchives = archived;
  parts.setLog(0, { archived });
  parts.append(0, [batchOf(['a', 'b'])]);

  const broker = scriptedBroker(9092);
  broker.listed = (timestamp) => ({ offset: archived && timestamp === -1n ? 2n : 0n });
  const { Fetch: answerAtOnce } = broker.answers;
  const hasNews = ({ responses }) =>
    responses.some(({ partitions }) => partitions.some((each) => each.errorCode || each.records.length > 0));
  broker.answers.Fetch = async (request) => {
    const deadline = clock.now() + request.maxWaitMs;
    while (!hasNews(answerAtOnce(request)) && clock.now() < deadline)
      await sleep(clock, Math.min(10, deadline - clock.now()));
    return answerAtOnce(request);
  };
  const trims = [];
  const archive = {
    selects: (name) => selected.includes(name),
    mayHold: (name) => name === 'served',
    trim: async (partition, offset) => {
      trims.push([partition, offset]);
      return offset;
    },
  };
  const server = serveInMemory({
    ...parts,
    ...options,
    archive: archived ? archive : null,
    acceptAtBroker: broker.accept,
  });
  const open = () => {
    const socket = server.connect();
    return Object.assign(new KafkaConnection(socket, { clock, clientId: 'app' }), { socket });
  };
  const client = open();

  /** Moves the clock, a millisecond at a time, until the promise settles. */
  const ticking = async (promise) => {
    let settled = false;
    const watched = promise.finally(() => {
      settled = true;
    });
    watched.catch(() => {});
    for (let stepMs = 0; !settled; stepMs = 1) await clock.advance(stepMs);
    expect(server.logs.filter(({ cause }) => cause === 'internal')).toEqual([]);
    return watched;
  };
  const startAsking = async (api, version, body, from = client) =>
    (await from.request(api, version, body, TIMEOUT_MS)).body;
  const ask = (...args) => ticking(startAsking(...args));

  /** `wants` maps a topic's name or id to the offsets of its partitions. `outcomes` has a word for each partition. */
  const startFetch = async (wants, { version = 11, from = client, ...fields } = {}) => {
    const topics = Object.entries(wants).map(([topic, offsets]) => ({
      ...(version < 13 ? { topic } : { topicId: topic }),
      partitions: offsets.flatMap((offset, partition) =>
        offset === null ? [] : { partition, fetchOffset: BigInt(offset), partitionMaxBytes: 1 << 20 },
      ),
    }));
    const sentAt = clock.now();
    const body = await startAsking(Fetch, version, { maxWaitMs: 100, minBytes: 1, topics, ...fields }, from);
    const partitions = body.responses.flatMap((topic) => topic.partitions);
    const outcomes = partitions.map(
      ({ errorCode, records }) => errorCode || (totalBytes(records) > 0 ? 'records' : 'empty'),
    );
    return { ...body, partitions, outcomes, tookMs: clock.now() - sentAt };
  };

  const offsetAt = async (timestamp, { name = 'served', version = 7 } = {}) => {
    const topics = [{ name, partitions: [{ partitionIndex: 0, timestamp: BigInt(timestamp) }] }];
    const [{ errorCode, offset }] = (await ask(ListOffsets, version, { topics })).topics[0].partitions;
    return errorCode ? `error ${errorCode}` : offset;
  };

  const fetch = (...args) => ticking(startFetch(...args));
  return { ...parts, ...server, broker, trims, client, open, ask, ticking, startFetch, fetch, offsetAt };
}
