import { sleep } from '@hedgerow/runtime';
import { StoreError } from '@hedgerow/storage';

/** The index, as the cluster's truth has it. An answer is true when its query arrives, and takes a while to return. */
export class ModelIndex {
  isDown = false;
  latencyMs = 1;

  constructor(cluster) {
    this.cluster = cluster;
    this.mayHoldArchives = !cluster.isInkless;
  }

  readLogs(partitions) {
    return this.#answer(partitions.map((partition) => this.#describe(this.#find(partition))));
  }

  confirmLogs = this.readLogs;

  findBatches(queries) {
    const found = queries.map(({ offset, maxBytes, maxRows, ...partition }) => {
      const log = this.#find(partition);
      const rows = [];
      let bytes = 0;
      for (const row of log?.rows ?? []) {
        if (row.lastOffset < offset || bytes >= maxBytes || rows.length >= maxRows) continue;
        rows.push({ ...row });
        bytes += row.byteSize;
      }
      return { log: this.#describe(log), rows };
    });
    return this.#answer(found);
  }

  #find({ topicId, partition }) {
    const topic = this.cluster.topics.find(({ id }) => id === topicId);
    // An archive outlives its topic; Inkless's rows do not.
    return topic?.isIndexed && !(this.cluster.isInkless && topic.deletedAt !== null)
      ? topic.logs[partition]
      : undefined;
  }

  #describe(log) {
    if (!log) return null;
    let acceptedUntil = log.indexEnd;
    for (const gap of log.gaps)
      if (gap.isAccepted && gap.startOffset === acceptedUntil) acceptedUntil = gap.endOffset;
    return {
      logStartOffset: log.indexStart,
      highWatermark: log.indexEnd,
      disklessStartOffset: 0n,
      remoteLogStartOffset: null,
      archived: this.mayHoldArchives,
      openGaps: log.gaps.filter(({ isAccepted }) => !isAccepted),
      acceptedUntil,
      withheld: false,
      revision: log.revision,
      lastLeaderEpoch: -1,
    };
  }

  async #answer(result) {
    await sleep(this.cluster.clock, this.latencyMs);
    if (this.isDown) throw new Error('Connection refused');
    return result;
  }
}

/** The store. While it is `faulty`, some reads hang, fail, or bring damaged bytes. */
export class ModelStore {
  isDown = false;
  isFaulty = false;

  constructor(cluster, latenciesMs) {
    Object.assign(this, { cluster, latenciesMs });
  }

  async read(key, { start, end }, signal, onChunk) {
    const { clock, random, objects } = this.cluster;
    const fault = this.isFaulty && random.pick(['hangs', 'fails', 'damages', null, null, null]);
    await sleep(clock, fault === 'hangs' ? 4000 : random.pick(this.latenciesMs), signal);
    if (this.isDown || fault === 'fails') throw new StoreError('transient', 'The store is down');
    if (!objects.has(key)) throw new StoreError('missing', 'No such object');
    const bytes = Buffer.from(objects.get(key).subarray(start, end));
    if (fault === 'damages') bytes[bytes.length - 1] ^= 1;
    const half = bytes.length >> 1;
    onChunk(bytes.subarray(0, half));
    await sleep(clock, 1, signal);
    onChunk(bytes.subarray(half));
  }
}
