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

  async function newArchive(startOffset = 0n) {
    const log = { topicId: randomUUID(), partition: 0 };
    await index.createArchives([{ ...log, topicName: 'orders', clusterId: 'east', startOffset }]);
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

  async function archive(log: PartitionId, from: bigint, lastOffset: bigint, more = {}, through = index) {
    const object = await claim();
    const runs = [
      { ...run(log), baseOffset: from, lastOffset, verbatimCrc: 0xfffffffe, aborted: [], ...more },
    ];
    const lastBatch = { leaderEpoch: 3, crc: 0xffffffff };
    const [accepted] = await through.commitArchive(object, [
      { ...log, expectedNextOffset: from, runs, lastBatch },
    ]);
    return { accepted, key: object.key };
  }

  const find = async (log: PartitionId, offset = 0n) =>
    (await index.findBatches([{ ...log, offset, maxBytes: Infinity, maxRows: Infinity }]))[0];
  const spans = async (log: PartitionId, offset = 0n) =>
    (await find(log, offset)).rows.map((row) => `${row.baseOffset}-${row.lastOffset}`);
  const stateOf = async (log: PartitionId) =>
    (await index.listArchives()).find((each) => each.topicId === log.topicId);
  const gapsOf = async (log: PartitionId) =>
    (await index.listGaps()).filter((gap) => gap.topicId === log.topicId);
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
      expect(await find(log, PAST_DOUBLES + 2n)).toEqual({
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
    it('lets exactly one of two writers append at an offset, and retires the other’s object', async () => {
      const log = await newArchive();
      const second = await openOwnIndex(settings, dependencies);
      const results = await Promise.all([archive(log, 0n, 9n), archive(log, 0n, 9n, {}, second)]);
      await second.close();
      expect(results.filter((each) => each.accepted)).toHaveLength(1);
      expect(await spans(log)).toEqual(['0-9']);
      const retired = await deletable();
      expect(results.map((each) => retired.includes(each.key))).toEqual(
        results.map((each) => !each.accepted),
      );
      expect(await stateOf(log)).toMatchObject({
        nextOffset: 10n,
        byteSize: 100,
        lastBatch: { leaderEpoch: 3, crc: 0xffffffff },
      });
    });

    it('keeps producers out of archives, and archivers out of produced logs', async () => {
      expect(await produce(run(await newArchive()))).toEqual([{ refusal: 'unknown-partition' }]);
      expect((await archive(await newLog(), 0n, 9n)).accepted).toBe(false);
    });

    it('counts each lost offset once, and answers inside a gap with the next row', async () => {
      const log = await newArchive();
      await archive(log, 0n, 9n);
      const lose = (startOffset: bigint, endOffset: bigint) =>
        index.recordGap({ ...log, startOffset, endOffset });
      expect([await lose(0n, 10n), await lose(5n, 30n), await lose(10n, 30n), await lose(10n, 50n)]).toEqual([
        0n,
        20n,
        0n,
        20n,
      ]);
      expect(await gapsOf(log)).toEqual([{ ...log, startOffset: 10n, endOffset: 50n }]);
      await archive(log, 10n, 59n, { baseOffset: 50n });
      expect(await spans(log, 20n)).toEqual(['50-59']);
      await index.trim(log, 50n);
      expect(await gapsOf(log)).toEqual([]);
    });

    it('knows how far past its end an archive will never hold', async () => {
      const log = await newArchive();
      const endless = 2n ** 63n - 1n;
      const lostUntil = (offset: bigint, sinceMs = nowMs) => index.lostUntil(log, offset, sinceMs);
      // Its first object may be on its way.
      expect([await lostUntil(0n), await lostUntil(0n, nowMs + 1)]).toEqual([null, endless]);
      await archive(log, 0n, 9n);
      await index.recordGap({ ...log, startOffset: 10n, endOffset: 50n });
      // A commit can pass the offset after the caller has last looked.
      expect([await lostUntil(10n), await lostUntil(9n)]).toEqual([50n, null]);
      await index.stopArchive(log, { reason: 'diverged', withhold: false });
      expect([await lostUntil(10n), await lostUntil(9n)]).toEqual([endless, null]);
    });

    it('gives up on a quiet archive only if no archiver follows it', async () => {
      const [followed, dropped] = [await newArchive(), await newArchive()];
      nowMs += 3_600_000;
      await index.markFollowed([followed.topicId]);
      await index.markFollowed([]);
      expect(await index.lostUntil(followed, 0n, nowMs)).toBeNull();
      expect(await index.lostUntil(dropped, 0n, nowMs)).toBe(2n ** 63n - 1n);
    });

    it('trims to the exact offset, keeps a straddling row, and never goes back', async () => {
      const log = await newArchive();
      const [first, second] = [await archive(log, 0n, 9n), await archive(log, 10n, 19n)];
      expect([await index.trim(log, 15n), await index.trim(log, 3n)]).toEqual([15n, 15n]);
      expect(await spans(log)).toEqual(['10-19']);
      expect(await stateOf(log)).toMatchObject({ logStartOffset: 15n, nextOffset: 20n, byteSize: 100 });
      expect(await deletable()).toContain(first.key);
      expect(await deletable()).not.toContain(second.key);
      await index.trim(log, 40n);
      expect(await stateOf(log)).toMatchObject({
        logStartOffset: 40n,
        nextOffset: 40n,
        byteSize: 0,
        lastBatch: null,
      });
      expect((await archive(log, 20n, 29n)).accepted).toBe(false);
      expect(await index.trim({ ...log, partition: 1 }, 5n)).toBeNull();
    });

    it('trims more rows than one transaction takes', async () => {
      const log = await newLog();
      await load(...Array.from({ length: 4500 }, () => run(log)));
      await index.trim(log, 44_990n);
      expect(await spans(log)).toEqual(['44990-44999']);
    });

    it('hides a withheld archive and takes no more rows, until it is trimmed to its end', async () => {
      const log = await newArchive();
      await archive(log, 0n, 9n);
      await index.stopArchive(log, { reason: 'diverged', withhold: false });
      expect(await spans(log)).toEqual(['0-9']);
      await index.stopArchive(log, { reason: 'compacted', withhold: true });
      await index.trim(log, 5n);
      expect([await find(log), await index.readLogs([log])]).toEqual([{ log: null, rows: [] }, [null]]);
      expect((await archive(log, 10n, 19n)).accepted).toBe(false);
      await index.trim(log, 10n);
      await archive(log, 10n, 19n);
      expect(await spans(log)).toEqual(['10-19']);
    });

    it('never brings a deleted topic’s archive back', async () => {
      const log = await newArchive();
      await index.deleteTopic(log.topicId);
      await index.createArchives([{ ...log, topicName: 'orders', clusterId: 'east', startOffset: 0n }]);
      expect(await stateOf(log)).toBeUndefined();
    });

    it('applies retention by size and by time since the commit, to the selected archives only', async () => {
      const [log, produced] = [await newArchive(), await newLog()];
      await produce(run(produced));
      for (const from of [0n, 10n, 20n, 30n]) {
        nowMs += HOUR_MS;
        await archive(log, from, from + 9n);
      }
      const includesTopic = () => true;
      await index.enforceRetention({
        clusterId: 'east',
        maxAgeMs: 1,
        maxBytes: 1,
        includesTopic: (name) => name !== 'orders',
      });
      await index.enforceRetention({ clusterId: 'east', maxAgeMs: Infinity, maxBytes: 250, includesTopic });
      expect(await spans(log)).toEqual(['10-19', '20-29', '30-39']);
      await index.enforceRetention({
        clusterId: 'east',
        maxAgeMs: HOUR_MS,
        maxBytes: Infinity,
        includesTopic,
      });
      expect(await spans(log)).toEqual(['20-29', '30-39']);
      expect(await spans(produced)).toEqual(['0-9']);
    });

    it('keeps another cluster’s topic of the same name out of retention', async () => {
      const log = await newArchive();
      await archive(log, 0n, 9n);
      nowMs += HOUR_MS;
      await index.enforceRetention({
        clusterId: 'west',
        maxAgeMs: 1,
        maxBytes: 1,
        includesTopic: () => true,
      });
      expect(await spans(log)).toEqual(['0-9']);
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
