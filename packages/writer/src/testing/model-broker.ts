import {
  ErrorCode,
  encodeBatch,
  Fetch,
  ListOffsets,
  Metadata,
  OffsetForLeaderEpoch,
  OffsetTime,
} from '@hedgerow/protocol';

export const TOPIC = { topicId: '11111111-2222-4333-8444-555555555555', name: 'orders' };

/** `label` is in its records and in no other batch's. `abortedFrom` is the first offset of its aborted transaction. */
export type ModelBatch = {
  label: string;
  base: bigint;
  last: bigint;
  epoch: number;
  bytes: Buffer;
  abortedFrom: bigint | null;
  /** Whether a transaction goes on after it. */
  isMidway: boolean;
};

export const ABORTING_PRODUCER = 7n;

class ModelLog {
  /** Deleted ones too, up to the last truncation. */
  batches: ModelBatch[] = [];
  start = 0n;
  epoch = 0;

  get end() {
    return (this.batches.at(-1)?.last ?? -1n) + 1n;
  }

  from(offset: bigint) {
    return this.batches.filter(({ last }) => last >= offset);
  }
}

/** One topic on one broker, which answers the archiver's requests as Kafka does. */
export class ModelBroker {
  readonly logs: ModelLog[];
  /** Every batch that it has ever had, by its bytes. */
  readonly everHad = new Map<string, ModelBatch>();
  compacted = false;
  restarts = 0;

  constructor(partitions: number) {
    this.logs = Array.from({ length: partitions }, () => new ModelLog());
  }

  produce(partition: number, records: number, timestamp: bigint, more = {}) {
    const log = this.logs[partition];
    const label = `<batch ${this.everHad.size}>`;
    const { abortedFrom = null, control = false } = more;
    const key = control ? Buffer.of(0, 0, 0, 0) : null;
    const transaction =
      abortedFrom === null ? {} : { producerId: ABORTING_PRODUCER, transactional: true, control };
    const bytes = encodeBatch(Array(records).fill({ key, value: label }), {
      ...{ baseOffset: log.end, leaderEpoch: log.epoch, timestamp },
      ...transaction,
    });
    const isMidway = abortedFrom !== null && !control;
    const batch = {
      label,
      base: log.end,
      last: log.end + BigInt(records - 1),
      epoch: log.epoch,
      bytes,
      abortedFrom,
      isMidway,
    };
    log.batches.push(batch);
    this.everHad.set(bytes.toString('latin1'), batch);
  }

  abortTransaction(partition: number, batches: number, timestamp: bigint) {
    const abortedFrom = this.logs[partition].end;
    for (let n = 0; n < batches; n++) this.produce(partition, 2, timestamp, { abortedFrom });
    this.produce(partition, 1, timestamp, { abortedFrom, control: true });
  }

  /** Restarts without its last batches. It may or may not have learnt a new epoch. */
  lose(partition: number, count: number, newEpoch: boolean) {
    const log = this.logs[partition];
    const isRemovable = () => (log.batches.at(-1)?.base ?? -1n) >= log.start;
    const before = [...log.batches];
    for (let n = 0; (n < count || log.batches.at(-1)?.isMidway) && isRemovable(); n++) log.batches.pop();
    if (log.batches.at(-1)?.isMidway) log.batches = before;
    if (newEpoch) log.epoch++;
    this.restarts++;
  }

  describe() {
    const partitions = this.logs.map(({ epoch }, partitionIndex) => ({
      partitionIndex,
      leaderId: 1,
      leaderEpoch: epoch,
    }));
    const topics = [{ ...TOPIC, errorCode: 0, isInternal: false, partitions }];
    return { clusterId: 'east', brokers: [{ nodeId: 1, host: 'broker', port: 1 }], topics };
  }

  answer(api, request, maxBatches: number) {
    if (api === Metadata) return this.describe();
    const each = (name: string, respond) =>
      request.topics.map(({ partitions }) => ({
        [name]: TOPIC.name,
        topicId: TOPIC.topicId,
        partitions: partitions.map((asked) => {
          const partitionIndex = asked.partition ?? asked.partitionIndex;
          const log = this.logs[partitionIndex];
          if (asked.currentLeaderEpoch !== log.epoch)
            return { partitionIndex, errorCode: ErrorCode.FENCED_LEADER_EPOCH };
          return { partitionIndex, errorCode: 0, ...respond(log, asked) };
        }),
      }));
    if (api === ListOffsets) {
      return {
        topics: each('name', (log, { timestamp }) => ({
          offset: timestamp === OffsetTime.latest ? log.end : log.start,
        })),
      };
    }
    if (api === OffsetForLeaderEpoch) {
      const endOf = (log, { leaderEpoch }) => {
        const next = log.batches.find(({ epoch }) => epoch > leaderEpoch)?.base ?? log.end;
        return { endOffset: next > log.start ? next : log.start };
      };
      return { topics: each('topic', endOf) };
    }
    if (api !== Fetch) throw new Error(`The model has no ${api.name}`);
    const fetch = (log, { fetchOffset }) => {
      if (fetchOffset < log.start || fetchOffset > log.end)
        return { errorCode: ErrorCode.OFFSET_OUT_OF_RANGE };
      const batches = log.from(fetchOffset).slice(0, maxBatches);
      const aborted = new Set(batches.flatMap(({ abortedFrom }) => abortedFrom ?? []));
      return {
        highWatermark: log.end,
        lastStableOffset: log.end,
        abortedTransactions: [...aborted].map((firstOffset) => ({
          producerId: ABORTING_PRODUCER,
          firstOffset,
        })),
        records: [Buffer.concat(batches.map(({ bytes }) => bytes))],
      };
    };
    return { errorCode: 0, responses: each('topic', fetch) };
  }
}
