import { defaultPlannerSettings, defaultReaderSettings } from '@hedgerow/config';
import { FetchPlanner } from '@hedgerow/fetch-planner';
import {
  baseOffset,
  crc32c,
  decodeRecords,
  encodeBatch,
  forEachBatch,
  hasValidCrc,
  lastOffset,
  lastOffsetDelta,
  maxTimestamp,
} from '@hedgerow/protocol';
import { MemoryBudget } from '@hedgerow/runtime';
import { ManualClock, ManualStore, RecordingTelemetry, settle } from '@hedgerow/testkit/fakes';
import { Reader } from '../reader.js';

export const TOPIC = '11111111-2222-3333-4444-555555555555';
export const MIB = 1024 * 1024;

export const batchOf = (values, options = {}) =>
  encodeBatch(
    values.map((value) => (typeof value === 'string' ? { value } : value)),
    { timestamp: 1000n, ...options },
  );

/** An index that tests can put into any state, including ones that our own writer never makes. */
class ScriptedIndex {
  mayHoldArchives = false;
  logs = new Map();
  rows = new Map();
  queries = 0;
  down = false;

  async readLogs(partitions) {
    this.queries++;
    if (this.down) throw new Error('Connection refused');
    return partitions.map(({ topicId, partition }) =>
      topicId === TOPIC && this.logs.has(partition) ? { ...this.logs.get(partition) } : null,
    );
  }

  confirmLogs = this.readLogs;

  async findBatches(queries) {
    const logs = await this.readLogs(queries);
    return queries.map((query, index) => {
      let bytes = 0;
      const rows = this.#from(query, query.offset).filter(({ byteSize }, count) => {
        bytes += byteSize;
        return bytes - byteSize < query.maxBytes && count < query.maxRows;
      });
      return { log: logs[index], rows };
    });
  }

  async findRowByTime(id, timestamp, from) {
    return this.#from(id, from).find((row) => row.maxTimestamp >= timestamp) ?? null;
  }

  async findRowWithMaxTime(id, from) {
    return this.#from(id, from).reduce(
      (best, row) => (best && best.maxTimestamp >= row.maxTimestamp ? best : row),
      null,
    );
  }

  #from({ partition }, offset) {
    return (this.rows.get(partition) ?? []).filter((row) => row.lastOffset >= offset);
  }
}

export function rig(settings = {}) {
  const clock = new ManualClock();
  const objects = new Map();
  const store = new ManualStore((key, { start, end }) => objects.get(key).subarray(start, end));
  store.onRead = (read) => (objects.has(read.key) ? read.send() : read.fail('missing'));
  const index = new ScriptedIndex();
  const memory = new MemoryBudget(64 * MIB);
  const telemetry = new RecordingTelemetry();
  const planner = new FetchPlanner({
    settings: { ...defaultPlannerSettings, retryBudgetPercent: 0, hedge: { fixed: null, budgetPercent: 0 } },
    sources: { hot: store, cold: store },
    memory,
    clock,
    telemetry,
  });
  const reader = new Reader({
    settings: { ...defaultReaderSettings, ...settings },
    index,
    planner,
    clock,
    telemetry,
  });
  const session = reader.openSession();

  const setLog = (partition, changes = {}) => {
    const empty = {
      logStartOffset: 0n,
      highWatermark: 0n,
      disklessStartOffset: 0n,
      remoteLogStartOffset: null,
      archived: false,
      openGaps: [],
      acceptedUntil: 0n,
      withheld: false,
      revision: 0,
      lastLeaderEpoch: -1,
    };
    index.logs.set(partition, { ...empty, ...index.logs.get(partition), ...changes });
    return index.logs.get(partition);
  };

  /** Stores the batches as one row, in an object of their own between dead bytes. */
  const append = (partition, batches, changes = {}) => {
    const log = setLog(partition);
    const bytes = Buffer.concat(batches);
    const objectKey = `object-${objects.size}`;
    objects.set(objectKey, Buffer.concat([Buffer.alloc(7), bytes, Buffer.alloc(3)]));
    const offsets = batches.reduce((sum, batch) => sum + BigInt(lastOffsetDelta(batch, 0) + 1), 0n);
    const row = {
      baseOffset: log.archived ? baseOffset(bytes, 0) : log.highWatermark,
      lastOffset: log.archived ? lastOffset(batches.at(-1), 0) : log.highWatermark + offsets - 1n,
      objectKey,
      objectSize: bytes.length + 10,
      byteOffset: 7,
      byteSize: bytes.length,
      logAppendTime: false,
      committedAtMs: clock.epochMs(),
      maxTimestamp: batches.map((batch) => maxTimestamp(batch, 0)).reduce((a, b) => (a > b ? a : b)),
      verbatimCrc: log.archived ? crc32c(bytes) : null,
      aborted: [],
      ...changes,
    };
    if (!index.rows.has(partition)) index.rows.set(partition, []);
    index.rows.get(partition).push(row);
    log.highWatermark = row.lastOffset + 1n;
    return row;
  };

  /** `offsets[n]` is where partition n is fetched from. */
  const start = (offsets, { partitionMaxBytes = MIB, from = session, ...limits } = {}) => {
    const partitions = offsets.map((offset, partition) => ({
      topicId: TOPIC,
      partition,
      offset: BigInt(offset),
      maxBytes: partitionMaxBytes,
    }));
    const pending = { result: null };
    pending.done = from
      .fetch({ partitions, maxBytes: 50 * MIB, minBytes: 0, maxWaitMs: 0, ...limits })
      .then(async (result) => {
        pending.result = await Promise.all(result.partitions.map(decode));
        result.release();
        return pending.result;
      });
    return pending;
  };

  const pass = async (ms) => {
    for (let elapsed = 0; elapsed <= ms; elapsed++) {
      for (let turn = 0; turn < 3; turn++) await settle();
      if (elapsed < ms) await clock.advance(1);
    }
  };

  return {
    clock,
    objects,
    store,
    index,
    memory,
    telemetry,
    reader,
    session,
    setLog,
    append,
    start,
    pass,
    fetch: (...args) => start(...args).done,
  };
}

async function decode(outcome) {
  if (!outcome.served) return { reason: outcome.reason };
  const bytes = Buffer.concat(outcome.records);
  const batches = [];
  forEachBatch(bytes, (at, size) => batches.push(bytes.subarray(at, at + size)));
  if (!batches.every((batch) => hasValidCrc(batch, 0))) throw new Error('A served batch fails its CRC');
  const records = (await Promise.all(batches.map((batch) => decodeRecords(batch, 64 * MIB)))).flat();
  const seen = records.map(({ offset, value }) => `${offset}:${value.subarray(0, 3)}`).join(' ');
  return { ...outcome, bytes, decoded: records, seen };
}
