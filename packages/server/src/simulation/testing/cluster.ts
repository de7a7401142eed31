import { crc32c, encodeBatch, setBaseOffset } from '@hedgerow/protocol';

const DAY_MS = 86_400_000;

/** The truth: what each partition holds, and how much of that the broker and the store have. */
export class Cluster {
  /** Every topic that there has been. A deleted one has a `deletedAt`. */
  topics = [];
  objects = new Map();
  /** By user and topic name: since when a right has been missing. */
  revocations = new Map();
  /** Called when a fetch that waits at the broker should look again. */
  watchers = new Set();
  #objectCount = 0;

  constructor({ clock, random, isInkless }) {
    Object.assign(this, { clock, random, isInkless });
  }

  get liveTopics() {
    return this.topics.filter(({ deletedAt }) => deletedAt === null);
  }

  find({ topic, name = topic, topicId }) {
    return this.liveTopics.find((each) => each.id === topicId || each.name === name);
  }

  createTopic(name, partitionCount, isIndexed) {
    const id = `${String(this.topics.length + 1).padStart(8, '0')}-0000-0000-0000-000000000000`;
    const topic = { name, id, isIndexed, deletedAt: null };
    topic.logs = Array.from({ length: partitionCount }, (_, partition) => ({
      topic,
      partition,
      batches: [],
      end: 0n,
      brokerStart: 0n,
      /** The index's side. */
      rows: [],
      indexStart: 0n,
      indexEnd: 0n,
      gaps: [],
      revision: 0,
    }));
    this.topics.push(topic);
    return topic;
  }

  recreate(topic) {
    topic.deletedAt = this.clock.now();
    const next = this.createTopic(topic.name, topic.logs.length, topic.isIndexed);
    for (const log of next.logs.slice(0, 4))
      for (let count = this.random.below(12); count > 0; count--) this.produce(log);
    this.#changed();
  }

  produce(log, isOld = false) {
    const { random } = this;
    const valueBytes = random.pick([20, 20, 20, 200, 200, 200, 1500, 1500, random.chance(0.2) ? 30_000 : 20]);
    const records = Array.from({ length: 1 + random.below(3) }, () => ({
      value: log.topic.id.padEnd(valueBytes),
    }));
    const bytes = encodeBatch(records, { baseOffset: log.end, timestamp: 1000n + BigInt(log.partition) });
    log.batches.push({ base: log.end, next: log.end + BigInt(records.length), bytes });
    log.end += BigInt(records.length);
    if (this.isInkless && log.topic.isIndexed) this.commit([log], isOld);
    this.#changed();
  }

  /** Writes one object with all that the logs have and the index lacks. */
  commit(logs, isOld = false) {
    const runs = logs.flatMap((log) => {
      const from = log.indexEnd > log.brokerStart ? log.indexEnd : log.brokerStart;
      const batches = log.batches.filter(({ base }) => base >= from);
      if (batches.length > 0) log.indexEnd = log.end;
      return batches.length > 0 ? [{ log, batches }] : [];
    });
    for (const { log, row } of this.#write(runs, isOld)) log.rows.push(row);
  }

  /** Rewrites a partition's rows into one object. The old objects go a moment later, unless others need them. */
  merge(log) {
    const before = log.rows;
    if (before.length < 2 || before.reduce((sum, { byteSize }) => sum + byteSize, 0) > 150_000) return;
    log.rows = this.#write(
      before.map(({ batches }) => ({ log, batches })),
      true,
    ).map(({ row }) => row);
    log.revision++;
    this.clock.after(this.random.pick([0, 300]), () => {
      const rows = this.topics.flatMap(({ logs }) => logs.flatMap((each) => each.rows));
      for (const { objectKey } of before)
        if (!rows.some((row) => row.objectKey === objectKey)) this.objects.delete(objectKey);
    });
  }

  /** The broker drops what the archive has. */
  expire(log) {
    if (log.indexEnd > log.brokerStart) log.brokerStart = log.indexEnd;
    this.#changed();
  }

  /** The broker drops what the archive lacks. */
  lose(log) {
    const startOffset = log.indexEnd > log.brokerStart ? log.indexEnd : log.brokerStart;
    if (startOffset < log.end) log.gaps.push({ startOffset, endOffset: log.end, isAccepted: false });
    log.brokerStart = log.end;
    this.#changed();
  }

  acceptGaps(log) {
    for (const gap of log.gaps) gap.isAccepted = true;
  }

  /** DeleteRecords, up to the start of a batch that both sides have reached. */
  trim(log) {
    const reached = log.batches.filter(({ base }) => !log.topic.isIndexed || base < log.indexEnd);
    const start = this.random.pick(reached)?.base ?? 0n;
    if (start > log.indexStart) log.indexStart = start;
    if (start > log.brokerStart) log.brokerStart = start;
    log.rows = log.rows.filter(({ lastOffset }) => lastOffset >= start);
    this.#changed();
  }

  /** The batch that a consumer at this offset must get next. It may pass over an accepted gap, and nothing else. */
  nextBatch(log, offset) {
    const isLost = ({ base }) =>
      log.gaps.some((gap) => gap.isAccepted && base >= gap.startOffset && base < gap.endOffset);
    return log.batches.find((batch) => batch.next > offset && !isLost(batch));
  }

  #write(runs, isOld) {
    const objectKey = `object-${this.#objectCount++}`;
    const stored = runs.map(({ batches }) =>
      Buffer.concat(
        batches.map(({ bytes }) => {
          const copy = Buffer.from(bytes);
          if (this.isInkless) setBaseOffset(copy, 0, 0n);
          return copy;
        }),
      ),
    );
    const object = Buffer.concat(stored);
    if (runs.length > 0) this.objects.set(objectKey, object);
    let byteOffset = 0;
    return runs.map(({ log, batches }, index) => {
      const row = {
        batches,
        baseOffset: batches[0].base,
        lastOffset: batches.at(-1).next - 1n,
        objectKey,
        objectSize: object.length,
        byteOffset,
        byteSize: stored[index].length,
        logAppendTime: false,
        committedAtMs: this.clock.epochMs() - (isOld ? DAY_MS : 0),
        maxTimestamp: 1000n,
        verbatimCrc: this.isInkless ? null : crc32c(stored[index]),
        aborted: [],
      };
      byteOffset += row.byteSize;
      return { log, row };
    });
  }

  #changed() {
    for (const watcher of [...this.watchers]) watcher();
  }
}
