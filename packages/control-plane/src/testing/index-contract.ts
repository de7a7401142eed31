import { randomUUID } from 'node:crypto';
import type { IndexSettings } from '@hedgerow/config';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import fc from 'fast-check';
import { type OwnIndex, openBatchIndex, openOwnIndex, type PartitionId } from '../index.js';

const PAST_DOUBLES = 2n ** 53n + 1n;
const HOUR_MS = 3_600_000;

/** What Hedgerow's own tables must do on every database. `freshSettings` names an empty one. */
export function describeOwnIndex(freshSettings: () => Promise<IndexSettings>) {
  let nowMs = 1_800_000_000_000;
  const dependencies = { clock: { ...systemClock, epochMs: () => nowMs }, logger: silentLogger };
  let settings: IndexSettings;
  let index: OwnIndex;

  beforeAll(async () => {
    settings = await freshSettings();
    index = await openOwnIndex(settings, dependencies);
  });
  afterAll(() => index.close());

  async function newLog(logAppendTime = false, partitionCount = 1) {
    const topic = await index.createTopic({ name: randomUUID(), partitionCount, logAppendTime });
    return { topicId: topic?.topicId as string, partition: 0 };
  }

  /** Applies an entry, as the journal would. */
  async function record(...changes) {
    await index.archives.bind({ archiveId: index.id, root: 'root', position: 0, entryId: 'first' });
    const { head } = await index.archives.binding();
    const entry = {
      position: head.position + 1,
      id: randomUUID(),
      previousId: head.entryId,
      atMs: nowMs,
      changes,
    };
    await index.archives.apply([entry]);
    return entry;
  }

  async function newArchive(startOffset = 0n) {
    const log = { topicId: randomUUID(), partition: 0 };
    await record({
      kind: 'open',
      refused: false,
      logs: [{ ...log, topicName: 'orders', clusterId: 'east', startOffset }],
    });
    return log;
  }

  async function claim() {
    const key = randomUUID();
    await index.beginUpload(key);
    return { key, size: 1000 };
  }

  const run = (log: PartitionId, more = {}) => ({
    ...log,
    byteOffset: 0,
    byteSize: 100,
    maxTimestamp: 5n,
    offsetCount: 10,
    producer: null,
    ...more,
  });
  const produce = async (...runs) => index.commitProduce(await claim(), runs);
  const load = (...runs) =>
    index.loadObjects([{ key: randomUUID(), size: 1000, committedAtMs: nowMs, runs }]);

  async function archive(
    log: PartitionId,
    baseOffset: bigint,
    lastOffset: bigint,
    more = {},
    fillsGap = false,
  ) {
    const object = { key: randomUUID(), size: 1000 };
    const row = {
      ...run(log),
      baseOffset,
      lastOffset,
      verbatimCrc: 0xfffffffe,
      aborted: [],
      committedAtMs: nowMs,
    };
    const section = {
      ...log,
      rows: [{ ...row, ...more }],
      lastBatch: { leaderEpoch: 3, crc: 0xffffffff },
      fillsGap,
    };
    const entry = await record({ kind: 'append', object, partial: false, sections: [section] });
    return { ...object, entry };
  }

  const trimArchive = (log: PartitionId, startOffset: bigint) =>
    record({ kind: 'trim', log, startOffset, cause: 'request' });

  const find = async (log: PartitionId, offset = 0n) =>
    (await index.findBatches([{ ...log, offset, maxBytes: Infinity, maxRows: Infinity }]))[0];
  const spans = async (log: PartitionId, offset = 0n) =>
    (await find(log, offset)).rows.map((row) => `${row.baseOffset}-${row.lastOffset}`);
  const stateOf = async (log: PartitionId) =>
    (await index.archives.list()).find((each) => each.topicId === log.topicId);
  const deletable = (graceMs = 0) => index.listDeletableFiles(graceMs, 10_000);

  describe('reading', () => {
    it('agrees with a plain filter for any offsets and limits, several to a partition', async () => {
      const log = await newLog();
      const sizes = Array.from({ length: 30 }, (_, n) => 1 + ((n * 37) % 90));
      await load(...sizes.map((byteSize) => run(log, { byteSize })));
      const query = fc.record({
        offset: fc.bigInt(-1n, 310n),
        maxBytes: fc.oneof(fc.nat(600), fc.constant(Infinity)),
        maxRows: fc.oneof(fc.nat(12), fc.constant(Infinity)),
      });
      const property = fc.asyncProperty(fc.array(query), async (queries) => {
        const found = await index.findBatches(queries.map((each) => ({ ...log, ...each })));
        const expected = queries.map(({ offset, maxBytes, maxRows }) => {
          const bases: bigint[] = [];
          let bytes = 0;
          for (const [n, size] of sizes.entries()) {
            if (n * 10 + 9 < offset || bytes >= maxBytes || bases.length >= maxRows) continue;
            bases.push(BigInt(n * 10));
            bytes += size;
          }
          return [300n, bases];
        });
        expect(found.map(({ log, rows }) => [log?.highWatermark, rows.map((row) => row.baseOffset)])).toEqual(
          expected,
        );
      });
      await fc.assert(property, { seed: 1, numRuns: 60 });
    });

    it('answers for thousands of partitions in the order asked, with null for the unknown', async () => {
      const log = await newLog(false, 4999);
      await load(run({ ...log, partition: 7 }));
      const asked = Array.from({ length: 5000 }, (_, n) => ({ ...log, partition: 4999 - n }));
      const logs = await index.readLogs(asked);
      expect(logs.map((each) => each?.highWatermark)).toEqual(
        asked.map(({ partition }) => (partition === 4999 ? undefined : partition === 7 ? 10n : 0n)),
      );
      expect(await index.confirmLogs(asked)).toEqual(logs);
      const found = await index.findBatches(
        asked.map((each) => ({ ...each, offset: 0n, maxBytes: 1, maxRows: 1 })),
      );
      expect(found.map((each) => each.log)).toEqual(logs);
    });

    it('keeps offsets, times and producer ids exact past 2^53', async () => {
      const log = await newArchive(PAST_DOUBLES);
      const aborted = [
        { producerId: PAST_DOUBLES, firstOffset: PAST_DOUBLES, lastOffset: PAST_DOUBLES + 2n },
      ];
      const { key } = await archive(log, PAST_DOUBLES, PAST_DOUBLES + 2n, {
        aborted,
        maxTimestamp: PAST_DOUBLES,
      });
      expect(await find(log, PAST_DOUBLES + 2n)).toMatchObject({
        log: {
          logStartOffset: PAST_DOUBLES,
          highWatermark: PAST_DOUBLES + 3n,
          disklessStartOffset: 0n,
          remoteLogStartOffset: null,
          archived: true,
        },
        rows: [
          {
            baseOffset: PAST_DOUBLES,
            lastOffset: PAST_DOUBLES + 2n,
            objectKey: key,
            objectSize: 1000,
            byteOffset: 0,
            byteSize: 100,
            logAppendTime: false,
            committedAtMs: nowMs,
            maxTimestamp: PAST_DOUBLES,
            verbatimCrc: 0xfffffffe,
            aborted,
          },
        ],
      });
      expect(await spans(log, PAST_DOUBLES + 3n)).toEqual([]);
    });

    it('finds the first row that reaches a time, when times are out of order', async () => {
      const log = await newLog();
      await load(...[20n, 90n, 10n, 50n, 90n, 30n].map((maxTimestamp) => run(log, { maxTimestamp })));
      const at = async (time: bigint, from: bigint) =>
        (await index.findRowByTime(log, time, from))?.baseOffset;
      expect([
        await at(0n, 0n),
        await at(21n, 0n),
        await at(21n, 20n),
        await at(91n, 0n),
        await at(31n, 50n),
      ]).toEqual([0n, 10n, 30n, undefined, undefined]);
      const peak = async (from: bigint) => (await index.findRowWithMaxTime(log, from))?.baseOffset;
      expect([await peak(0n), await peak(20n), await peak(60n)]).toEqual([10n, 40n, undefined]);
    });

    it('times rows by their commit under LogAppendTime', async () => {
      const log = await newLog(true);
      expect(await produce(run(log))).toMatchObject([{ logAppendTimeMs: nowMs }]);
      expect(await index.findRowByTime(log, 6n, 0n)).toMatchObject({
        logAppendTime: true,
        maxTimestamp: BigInt(nowMs),
      });
    });
  });

  describe('producing', () => {
    it('joins adjacent batches into a row, but not across dead bytes or past a mebibyte', async () => {
      const log = await newLog();
      const outcomes = await produce(
        run(log, { maxTimestamp: 9n }),
        run(log, { byteOffset: 100 }),
        run({ ...log, partition: 1 }, { byteOffset: 200 }),
        run(log, { byteOffset: 300 }),
        run(log, { byteOffset: 400, byteSize: 2 ** 20 }),
      );
      expect(outcomes.map((each) => each.refusal ?? each.baseOffset)).toEqual([
        0n,
        10n,
        'unknown-partition',
        20n,
        30n,
      ]);
      expect(await spans(log)).toEqual(['0-19', '20-29', '30-39']);
      expect((await find(log)).rows[0]).toMatchObject({ byteSize: 200, maxTimestamp: 9n });
    });

    it('stores a repeated batch once, and refuses skipped sequences and old epochs', async () => {
      const log = await newLog();
      const id = await index.nextProducerId();
      expect(await index.nextProducerId()).toBeGreaterThan(id);
      const send = async (...sent: number[][]) =>
        (
          await produce(
            ...sent.map(([epoch, baseSequence]) => run(log, { producer: { id, epoch, baseSequence } })),
          )
        ).map((each) => each.refusal ?? each.baseOffset);
      expect(await send([0, 10], [0, 0], [0, 0], [0, 10])).toEqual(['out-of-order-sequence', 0n, 0n, 10n]);
      expect(await send([0, 0], [0, 30], [1, 20], [1, 0], [0, 20])).toEqual([
        0n,
        'out-of-order-sequence',
        'out-of-order-sequence',
        20n,
        'stale-producer-epoch',
      ]);
      expect((await find(log)).log?.highWatermark).toBe(30n);
    });

    it('lets a producer carry its sequence on into a re-created topic', async () => {
      const [before, after, id] = [await newLog(), await newLog(), await index.nextProducerId()];
      const send = async (log: PartitionId, baseSequence: number) =>
        (await produce(run(log, { producer: { id, epoch: 0, baseSequence } })))[0]?.refusal;
      expect(await send(before, 0)).toBeNull();
      await index.deleteTopic(before.topicId);
      expect([await send(after, 10), await send(after, 30)]).toEqual([null, 'out-of-order-sequence']);
    });

    it('follows a sequence as it wraps around', async () => {
      const log = await newLog();
      const producer = { id: 1n, epoch: 0, baseSequence: 0 };
      const outcomes = await produce(
        run(log, { producer, offsetCount: 2 ** 31 - 5 }),
        run(log, { producer: { ...producer, baseSequence: 2 ** 31 - 5 } }),
        run(log, { producer: { ...producer, baseSequence: 5 } }),
      );
      expect(outcomes.map((each) => each.refusal)).toEqual([null, null, null]);
    });

    it('creates, grows and deletes topics, whose name then starts afresh', async () => {
      const spec = { name: "it's $1", partitionCount: 1, logAppendTime: false };
      const topic = await index.createTopic(spec);
      const log = { topicId: topic?.topicId as string, partition: 2 };
      expect(await index.createTopic(spec)).toBeNull();
      expect(await index.addPartitions(log.topicId, 1)).toBeNull();
      await index.addPartitions(log.topicId, 3);
      expect(await index.listTopics()).toContainEqual({ ...topic, partitionCount: 3 });
      await produce(run(log));
      const [row] = (await find(log)).rows;
      expect([await index.deleteTopic(log.topicId), await index.deleteTopic(log.topicId)]).toEqual([
        true,
        false,
      ]);
      expect(await find(log)).toEqual({ log: null, rows: [] });
      expect(await deletable()).toContain(row.objectKey);
      expect((await index.createTopic(spec))?.topicId).toMatch(new RegExp(`^(?!${log.topicId})`));
    });

    it('remembers a topic’s settings', async () => {
      const settings = { 'cleanup.policy': 'compact', odd: '\0"' };
      const topic = await index.createTopic({
        name: randomUUID(),
        partitionCount: 1,
        logAppendTime: false,
        settings,
      });
      expect(topic?.settings).toEqual(settings);
      await index.setTopicSettings(topic?.topicId as string, { 'retention.ms': '5' });
      expect(await index.listTopics()).toContainEqual({ ...topic, settings: { 'retention.ms': '5' } });
    });

    it('keeps group offsets, whatever their text, until the group or the topic goes', async () => {
      const [log, other] = [await newLog(), await newLog()];
      const group = "a\0'$1 é";
      const offset = { ...log, offset: PAST_DOUBLES, leaderEpoch: -1, metadata: '\0"' };
      await index.commitGroupOffsets(group, [
        { ...offset, offset: 1n, metadata: null },
        { ...offset, ...other },
      ]);
      await index.commitGroupOffsets(group, [offset, { ...offset, partition: 9 }]);
      await index.deleteTopic(other.topicId);
      expect(await index.readGroupOffsets(group)).toEqual([offset]);
      expect(await index.listGroups()).toEqual([group]);
      await index.deleteGroup(group);
      expect(await index.listGroups()).toEqual([]);
    });
  });

  describe('archiving', () => {
    it('applies an entry once, whoever brings it, and refuses one from another history', async () => {
      const log = await newArchive();
      const { entry } = await archive(log, 0n, 9n);
      const second = await openOwnIndex(settings, dependencies);
      await second.archives.apply([entry]).finally(() => second.close());
      const stranger = { ...entry, position: entry.position + 1, previousId: 'other' };
      await expect(index.archives.apply([stranger])).rejects.toThrow('Run hedgerow reindex');
      expect(await spans(log)).toEqual(['0-9']);
      expect(await stateOf(log)).toMatchObject({
        nextOffset: 10n,
        byteSize: 100,
        lastBatch: { leaderEpoch: 3, crc: 0xffffffff },
      });
    });

    it('keeps producers and their deletions out of archives', async () => {
      const log = await newArchive();
      expect(await produce(run(log))).toEqual([{ refusal: 'unknown-partition' }]);
      expect([await index.trim(log, 5n), await index.deleteTopic(log.topicId)]).toEqual([null, false]);
    });

    it('shows readers what is left of a gap until it is accepted', async () => {
      const log = await newArchive();
      await archive(log, 0n, 9n);
      await record({ kind: 'gap', log, startOffset: 10n, endOffset: 50n });
      await archive(log, 50n, 59n);
      const [before] = await index.readLogs([log]);
      await archive(log, 10n, 19n, {}, true);
      const [after] = await index.readLogs([log]);
      expect([before?.openGaps, after?.openGaps]).toEqual([
        [{ startOffset: 10n, endOffset: 50n }],
        [{ startOffset: 20n, endOffset: 50n }],
      ]);
      expect(after?.revision).not.toBe(before?.revision);
      await record({ kind: 'accept', log, untilOffset: 50n });
      expect(await index.readLogs([log])).toMatchObject([{ openGaps: [], acceptedUntil: 50n }]);
      expect(await spans(log)).toEqual(['0-9', '10-19', '50-59']);
    });

    it('trims to the exact offset, and keeps a straddling row', async () => {
      const log = await newArchive();
      const [first, second] = [await archive(log, 0n, 9n), await archive(log, 10n, 19n)];
      await trimArchive(log, 15n);
      expect(await spans(log)).toEqual(['10-19']);
      expect(await stateOf(log)).toMatchObject({ logStartOffset: 15n, nextOffset: 20n, byteSize: 100 });
      expect(await deletable()).toContain(first.key);
      expect(await deletable()).not.toContain(second.key);
      await trimArchive(log, 40n);
      expect(await stateOf(log)).toMatchObject({
        logStartOffset: 40n,
        nextOffset: 40n,
        byteSize: 0,
        lastBatch: null,
      });
    });

    it('trims more rows than one transaction takes', async () => {
      const log = await newLog();
      await load(...Array.from({ length: 4500 }, () => run(log)));
      await index.trim(log, 44_990n);
      expect(await spans(log)).toEqual(['44990-44999']);
    });

    it('shows a withheld log without its rows, until it is released', async () => {
      const log = await newArchive();
      await archive(log, 0n, 9n);
      await record({ kind: 'withhold', topicId: log.topicId, withheld: true });
      expect(await find(log)).toMatchObject({ log: { withheld: true }, rows: [] });
      await record({ kind: 'withhold', topicId: log.topicId, withheld: false });
      expect(await spans(log)).toEqual(['0-9']);
    });

    it('finds where retention by size, or by time since the commit, would start an archive', async () => {
      const log = await newArchive();
      for (const from of [0n, 10n, 20n, 30n]) {
        nowMs += HOUR_MS;
        await archive(log, from, from + 9n);
      }
      const from = async (maxAgeMs, maxBytes) =>
        index.archives.retainedFrom(await stateOf(log), { maxAgeMs, maxBytes });
      expect([await from(Infinity, 250), await from(HOUR_MS, Infinity)]).toEqual([10n, 20n]);
    });
  });

  describe('files', () => {
    it('keeps a shared object until its last row goes, and then for the grace period', async () => {
      const log = await newLog(false, 2);
      const other = { ...log, partition: 1 };
      const object = await claim();
      await index.commitProduce(object, [run(log), run(other)]);
      await index.trim(log, 10n);
      await index.forgetFiles([object.key]);
      expect(await deletable()).not.toContain(object.key);
      nowMs += HOUR_MS;
      await index.trim(other, 10n);
      expect(await deletable(HOUR_MS)).not.toContain(object.key);
      nowMs += HOUR_MS;
      expect(await deletable(HOUR_MS)).toContain(object.key);
      await index.forgetFiles([object.key]);
      expect(await deletable()).not.toContain(object.key);
    });

    it('refuses to commit an upload that has been given up on', async () => {
      const log = await newLog();
      const old = await claim();
      nowMs += HOUR_MS;
      const young = await claim();
      await index.sweep(HOUR_MS);
      await expect(index.commitProduce(old, [run(log)])).rejects.toThrow('given up on');
      expect(await index.commitProduce(young, [run(log)])).toMatchObject([{ baseOffset: 0n }]);
      expect(await deletable()).toContain(old.key);
    });

    it('stores nothing of a commit that fails half way', async () => {
      const log = await newLog();
      const key = randomUUID();
      const object = { key, size: 1, committedAtMs: 0, runs: [run(log)] };
      await expect(index.loadObjects([object, object])).rejects.toThrow(/unique/i);
      await index.loadObjects([object]);
      expect(await spans(log)).toEqual(['0-9']);
    });
  });

  it('lets a reader and several writers start together on an empty database', async () => {
    const empty = await freshSettings();
    const [reader, first, second] = await Promise.all([
      openBatchIndex(empty, dependencies),
      openOwnIndex(empty, dependencies),
      openOwnIndex(empty, dependencies),
    ]);
    const log = { topicId: randomUUID(), partition: 0 };
    expect(await reader.readLogs([log])).toEqual([null]);
    await first.createTopic({ topicId: log.topicId, name: 'a', partitionCount: 1, logAppendTime: false });
    expect(await reader.readLogs([log])).toMatchObject([{ highWatermark: 0n, archived: false }]);
    expect(second.id).toBe(first.id);
    expect(first.id).not.toBe(index.id);
    await Promise.all([reader.close(), first.close(), second.close()]);
    await expect(reader.readLogs([log])).rejects.toThrow('closed');
  });
}
