import type { IndexSettings } from '@hedgerow/config';
import { type Archive, type OwnIndex, openOwnIndex } from '@hedgerow/control-plane';
import { crc32c } from '@hedgerow/protocol';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { ManualClock } from '@hedgerow/testkit/fakes';
import { seededRandom } from '@hedgerow/testkit/slow-store';
import { acceptance, editArchives, isPlaceholder, resumeOffset, trimArchive } from '../archive/edits.js';
import { batchesIn } from '../archive/row-batches.js';
import { pruneHistory, writeCheckpoint } from '../bucket/checkpoint.js';
import { ArchiveRefusal } from '../bucket/documents.js';
import type { Journal } from '../bucket/journal.js';
import { reindex } from '../bucket/load-archive.js';
import { openJournal } from '../bucket/open-journal.js';
import { Janitor } from '../janitor.js';
import { abandonOrphans, findStrays } from '../upkeep/orphans.js';
import { enforceRetention } from '../upkeep/retention.js';
import { verifyArchive } from '../upkeep/verify.js';
import { Fuse, JANITOR, MERGE_AFTER_MS, startModelArchiver } from './model-archiver.js';
import { type ModelBatch, ModelBroker, TOPIC } from './model-broker.js';
import { MapStore } from './workbench.js';

const PARTITIONS = 3;
const STEPS = 120;
const DAY_MS = 86_400_000;
const RETENTION = { maxAgeMs: Infinity, maxBytes: 1200, clusterId: 'east', includesTopic: () => true };

/** Makes empty indexes, and copies of idle ones as a backup would. */
export type Indexes = {
  fresh(): Promise<IndexSettings>;
  copy(settings: IndexSettings): Promise<IndexSettings>;
};

type Process = {
  fuse: Fuse;
  parts: Awaited<ReturnType<typeof startModelArchiver>> | null;
  frozen: { thaw: () => void; done: Promise<unknown> } | null;
};

/** A random history of one archive, with two archivers, and the rules that must hold after each step. */
class History {
  readonly trace: string[] = [];
  readonly #random: () => number;
  readonly #clock = new ManualClock();
  readonly #store = new MapStore();
  readonly #broker = new ModelBroker(PARTITIONS);
  readonly #opened: OwnIndex[] = [];
  readonly #processes: Process[] = [0, 1].map(() => ({ fuse: new Fuse(), parts: null, frozen: null }));
  readonly #gaps: 'wait' | 'skip';
  #settings: IndexSettings;
  #index: OwnIndex;
  #backup: IndexSettings | null = null;
  /** An index of its own, which no fault reaches. */
  #observer: Journal;
  readonly #deleted = new Set<ModelBatch>();
  /** Each archive as of the last step, by topic id and partition. */
  #before = new Map<string, Archive & { batches: ModelBatch[] }>();
  /** For each partition, the start that a trim has asked for. Retention can justify any start. */
  readonly #mayTrimTo = Array<bigint>(PARTITIONS).fill(0n);
  #mayExpire = false;

  constructor(
    seed: number,
    private readonly indexes: Indexes,
    private readonly seen: Set<string>,
  ) {
    this.#random = seededRandom(seed);
    this.#gaps = seed % 4 === 0 ? 'skip' : 'wait';
  }

  async run() {
    this.#settings = await this.indexes.fresh();
    this.#index = await this.#open(this.#settings);
    await openJournal(this.#dependencies(this.#index));
    this.#observer = await this.#rebuilt();
    for (let step = 0; step < STEPS; step++) {
      await this.#step();
      await this.#clock.advance(this.#pick([100, 6000, 6000, MERGE_AFTER_MS]));
      await this.#observe();
    }
    await this.#checkRecovery((key) => /\/(objects|archives)\//.test(key));
    await this.#checkRecovery((key) => !/\/(journal|checkpoints)\//.test(key) || this.#random() < 0.7);
    await this.#settle();
    await this.#checkEnd();
  }

  async close() {
    await Promise.all(this.#opened.map((index) => index.close()));
  }

  #below = (count: number) => Math.floor(this.#random() * count);
  #pick = <T>(choices: readonly T[]) => choices[this.#below(choices.length)];
  #dependencies = (index: OwnIndex) => ({
    index,
    store: this.#store,
    clock: this.#clock,
    logger: silentLogger,
    objectKeyPrefix: 'data',
  });

  async #open(settings: IndexSettings) {
    // The databases' deadlines go by real time.
    const clock = { ...systemClock, epochMs: () => this.#clock.epochMs() };
    const index = await openOwnIndex(settings, { clock, logger: silentLogger });
    this.#opened.push(index);
    return index;
  }

  async #rebuilt() {
    const dependencies = this.#dependencies(await this.#open(await this.indexes.fresh()));
    await reindex(dependencies);
    return openJournal(dependencies);
  }

  async #step() {
    const partition = this.#below(PARTITIONS);
    const log = this.#broker.logs[partition];
    const id = { topicId: TOPIC.topicId, partition };
    const time = BigInt(this.#clock.epochMs());
    const process = this.#pick(this.#processes);
    const by = (work) => () => this.#inProcess(process, work);
    const produce = () => {
      for (let n = this.#below(4); n >= 0; n--) this.#broker.produce(partition, 1 + this.#below(3), time);
    };
    const steps: [weight: number, name: string, run: () => unknown][] = [
      [20, 'produce', produce],
      [3, 'abort', () => this.#broker.abortTransaction(partition, 1 + this.#below(4), time)],
      [5, 'expire', () => (log.start += BigInt(this.#below(Number(log.end - log.start) + 1)))],
      [3, 'lose', () => this.#broker.lose(partition, 1 + this.#below(5), this.#random() < 0.7)],
      [this.#broker.compacted ? 10 : 1, 'policy', () => (this.#broker.compacted = !this.#broker.compacted)],
      [8, 'refresh', by((parts) => parts.refresh())],
      [14, 'fetch', by((parts) => parts.fetch())],
      [8, 'flush', by((parts) => parts.flush())],
      [14, 'archive', by((parts) => this.#archiveSome(parts))],
      [6, 'merge', by((parts) => parts.merge())],
      [3, 'clean', by((parts) => this.#clean(parts))],
      [3, 'trim', by(({ journal }) => this.#trim(journal, id, BigInt(this.#below(Number(log.end) + 1))))],
      [1, 'retention', by(({ journal }) => this.#expire(journal))],
      [
        2,
        'accept',
        by(({ journal }) =>
          editArchives(journal, [id], (each) => (isPlaceholder(each) ? [] : acceptance(each))),
        ),
      ],
      [2, 'checkpoint', by(({ journal }) => this.#checkpoint(journal))],
      [1, 'a day', () => this.#clock.advance(DAY_MS)],
      [1, 'back up', () => this.#backUp()],
      [1, 'restore', () => this.#restore()],
      [1, 'reindex', () => this.#reindexInPlace()],
    ];
    const [, name, run] = this.#pick(steps.flatMap((step) => Array(step[0]).fill(step)));
    this.trace.push(`${name} p${partition} a${this.#processes.indexOf(process)}`);
    await run();
  }

  async #archiveSome(parts) {
    await parts.refresh();
    await parts.fetch();
    await parts.flush();
  }

  async #clean({ journal, clean }) {
    await findStrays(journal);
    await abandonOrphans(journal, this.#clock.epochMs() - JANITOR.orphanAgeMs);
    await clean();
  }

  async #trim(journal: Journal, id, offset: bigint) {
    if (offset > this.#mayTrimTo[id.partition]) this.#mayTrimTo[id.partition] = offset;
    const start = await trimArchive(journal, id, offset);
    if (start !== null) expect(start).toBeGreaterThanOrEqual(offset);
  }

  #expire(journal: Journal) {
    this.#mayExpire = true;
    return enforceRetention(journal, RETENTION);
  }

  async #checkpoint({ index, bucket, root }: Journal) {
    await writeCheckpoint(index, bucket, { root, atMs: this.#clock.epochMs() });
    await pruneHistory(bucket, root, this.#clock.epochMs());
  }

  /** A frozen process spends its turn on thawing. Any other may crash or freeze at any call that it makes. */
  async #inProcess(process: Process, work, faults = true) {
    if (process.frozen) return this.#thaw(process);
    if (process.fuse.isBlown) Object.assign(process, { fuse: new Fuse(), parts: null });
    const { fuse } = process;
    const fault = faults ? this.#pick(['crash', 'freeze', ...Array(8).fill('none')]) : 'none';
    const points = this.#below(this.#pick([12, 60]));
    if (fault === 'crash') fuse.crashAfter(points);
    const freezing = fault === 'freeze' ? fuse.freezeAfter(points) : new Promise<never>(() => {});
    const world = { index: this.#index, store: this.#store, broker: this.#broker, clock: this.#clock };
    const done = (async () => {
      process.parts ??= await startModelArchiver(
        { ...world, batchesPerFetch: () => 1 + this.#below(6) },
        fuse,
        this.#gaps,
      );
      await work(process.parts);
    })().catch((error) => {
      const isExpected =
        /^crashed|given up on/.test(error.message) || (faults && error instanceof ArchiveRefusal);
      if (!isExpected) throw error;
    });
    const thaw = await Promise.race([freezing, done]);
    if (thaw) process.frozen = { thaw, done };
    fuse.disarm();
    if (thaw || fuse.isBlown) {
      this.trace.push(`  ${fault} at ${points}`);
      this.seen.add(fault);
    }
  }

  async #thaw(process: Process) {
    const { frozen } = process;
    process.frozen = null;
    frozen?.thaw();
    await frozen?.done;
  }

  async #killAll() {
    for (const process of this.#processes) {
      process.fuse.isBlown = true;
      await this.#thaw(process);
    }
  }

  async #backUp() {
    await this.#killAll();
    await this.#index.close();
    this.#opened.splice(this.#opened.indexOf(this.#index), 1);
    this.#backup = await this.indexes.copy(this.#settings);
    this.#index = await this.#open(this.#settings);
  }

  async #restore() {
    if (!this.#backup) return;
    await this.#killAll();
    this.#settings = await this.indexes.copy(this.#backup);
    this.#index = await this.#open(this.#settings);
    this.seen.add('restore');
    const dependencies = this.#dependencies(this.#index);
    await new Janitor({ ...JANITOR, graceMs: 0, orphanAgeMs: 0 }, dependencies).runOnce();
    await openJournal(dependencies).catch((error) => {
      expect(error.message).toContain('Run hedgerow reindex');
      return reindex(dependencies);
    });
  }

  /** Under the archivers' feet, and after a run that was cut short. */
  async #reindexInPlace() {
    const fuse = new Fuse();
    fuse.crashAfter(this.#below(12));
    await reindex(this.#dependencies(fuse.guard(this.#index))).catch((error) =>
      expect(error.message).toBe('crashed'),
    );
    await reindex(this.#dependencies(this.#index));
  }

  /** Reads an archive as a reader would, and checks each row against the store and the broker's past. */
  async #batchesOf({ index }: Journal, archive: Archive) {
    const batches: ModelBatch[] = [];
    const rows = await index.rows(archive, archive.logStartOffset, 10_000);
    for (const row of rows) {
      const bytes = this.#store.objects
        .get(row.objectKey)
        ?.subarray(row.byteOffset, row.byteOffset + row.byteSize);
      if (!bytes || crc32c(bytes) !== row.verbatimCrc)
        throw new Error(`The row at ${row.baseOffset} is missing or damaged`);
      const own = batchesIn(bytes).map(({ at, size }) =>
        this.#broker.everHad.get(bytes.toString('latin1', at, at + size)),
      );
      const aborted = new Map(
        own.flatMap(({ abortedFrom, last }) => (abortedFrom === null ? [] : [[abortedFrom, last]])),
      );
      expect([
        row.baseOffset,
        row.lastOffset,
        row.aborted.map((range) => [range.firstOffset, range.lastOffset]),
      ]).toEqual([own[0].base, own.at(-1).last, [...aborted]]);
      batches.push(...own.filter(({ last }) => last >= archive.logStartOffset));
    }
    expect(archive.byteSize).toBe(rows.reduce((sum, { byteSize }) => sum + byteSize, 0));
    return batches;
  }

  async #contents(journal: Journal) {
    const contents = new Map<string, Archive & { batches: ModelBatch[] }>();
    for (const archive of await journal.index.list()) {
      contents.set(`${archive.topicId}/${archive.partition}`, {
        ...archive,
        batches: await this.#batchesOf(journal, archive),
      });
    }
    return contents;
  }

  async #observe() {
    const news = await this.#observer.catchUp().catch(async (error) => {
      expect(error.message).toContain('Run hedgerow reindex');
      this.#observer = await this.#rebuilt();
      return 1;
    });
    if (news === 0 && !this.trace.at(-1)?.match(/clean|restore/)) return;
    const contents = await this.#contents(this.#observer);
    const present = new Set([...contents.values()].flatMap(({ batches }) => batches));
    for (const [key, before] of this.#before) {
      const now = contents.get(key);
      for (const batch of before.batches.filter((each) => !present.has(each))) {
        const wasAsked = this.#mayExpire || batch.last < this.#mayTrimTo[before.partition];
        if (!wasAsked)
          throw new Error(`${batch.label} at ${batch.base} has left the archive, and nobody deleted it`);
        this.#deleted.add(batch);
      }
      if (now?.cuts === before.cuts && !isPlaceholder(before)) this.#checkGrowth(before, now);
    }
    for (const archive of contents.values()) this.#checkCover(archive);
    for (const batch of present) this.#deleted.delete(batch); // Set aside, and then archived anew from the broker.
    this.#before = contents;
  }

  #checkGrowth(before, now) {
    expect(now.logStartOffset).toBeGreaterThanOrEqual(before.logStartOffset);
    const added = now.batches.filter((batch) => !before.batches.includes(batch));
    for (const gap of before.gaps) {
      if (added.some(({ last }) => last >= gap.startOffset && last < gap.endOffset)) this.seen.add('fill');
    }
  }

  /** Every offset is in exactly one batch or one gap. */
  #checkCover({ batches, gaps, logStartOffset, nextOffset, setAsideFrom }) {
    const spans = [
      ...batches.map(({ base, last }) => [base > logStartOffset ? base : logStartOffset, last + 1n]),
      ...gaps.map(({ startOffset, endOffset }) => [startOffset, endOffset]),
    ].sort(([a], [b]) => Number(a - b));
    expect(spans.map(([start]) => start)).toEqual(
      [logStartOffset, ...spans.map(([, end]) => end)].slice(0, -1),
    );
    expect(spans.at(-1)?.[1] ?? logStartOffset).toBeGreaterThanOrEqual(nextOffset);
    if (gaps.length > 0) this.seen.add('gap');
    if (setAsideFrom) this.seen.add('set aside');
  }

  /** On a copy of the store that has lost history. Not all trims are known then, but no batch may go missing or astray. */
  async #checkRecovery(survives: (key: string) => boolean) {
    this.trace.push('recover');
    const store = new MapStore();
    for (const [key, bytes] of this.#store.objects) if (survives(key)) store.objects.set(key, bytes);
    const dependencies = { ...this.#dependencies(await this.#open(await this.indexes.fresh())), store };
    const entriesIn = ({ objects }: MapStore) =>
      [...objects.keys()].filter((key) => key.includes('/journal/')).sort();
    const lastSurvivor = entriesIn(store).at(-1);
    const hasLostEnd = lastSurvivor !== entriesIn(this.#store).at(-1);
    const onRecovery = jest.fn();
    await reindex(dependencies, { onRecovery });
    // Nothing shows that only the last entries are lost. The archiver then fetches their records again.
    if (hasLostEnd && onRecovery.mock.calls.length === 0) return;
    const recovered = await this.#contents(await openJournal(dependencies));
    for (const archive of recovered.values()) this.#checkCover(archive);
    const labelsIn = (contents) =>
      [...contents.values()].flatMap(({ batches }) => batches.map(({ label }) => label));
    expect(labelsIn(recovered)).toEqual(expect.arrayContaining(labelsIn(this.#before)));
    // What the broker has never taken back must be under its own topic, and not merely set aside.
    for (const [partition, log] of this.#broker.logs.entries()) {
      const key = `${TOPIC.topicId}/${partition}`;
      const own = this.#before.get(key)?.batches.filter((batch) => log.batches.includes(batch)) ?? [];
      // After the last surviving entry, an upload beyond a gap looks like one whose forerunner never landed.
      const homes = [...recovered].filter(
        ([at, { topicName }]) =>
          at === key || (hasLostEnd && lastSurvivor && topicName.endsWith(`-${partition}-0`)),
      );
      const astray = own.filter((batch) => !homes.some(([, { batches }]) => batches.includes(batch)));
      expect(astray.map(({ label }) => label)).toEqual([]);
    }
  }

  /** With no more faults, one archiver catches up, merges and cleans. */
  async #settle() {
    this.trace.push('settle');
    await this.#killAll();
    await this.#observe();
    this.#broker.compacted = false;
    await openJournal(this.#dependencies(this.#index)).catch(() => reindex(this.#dependencies(this.#index)));
    const calmly = async (work) => {
      await this.#inProcess(this.#processes[0], work, false);
      await this.#observe();
    };
    const isCaughtUp = () =>
      this.#broker.logs.every((log, n) => {
        const archive = this.#before.get(`${TOPIC.topicId}/${n}`);
        return archive && resumeOffset(archive) === log.end;
      });
    for (let round = 0; round < 3 || (round < 100 && !isCaughtUp()); round++) {
      await this.#clock.advance(6000);
      await calmly((parts) => this.#archiveSome(parts));
    }
    expect(isCaughtUp()).toBe(true);
    for (let round = 0; round < 3; round++) {
      await this.#clock.advance(DAY_MS);
      await calmly(async (parts) => {
        while (await parts.merge()) this.seen.add('merge');
        await this.#clean(parts);
      });
    }
  }

  async #checkEnd() {
    this.trace.push('clean');
    await this.#observe();
    const rebuilt = await this.#rebuilt();
    const journal = await openJournal(this.#dependencies(this.#index));
    const shown = (contents) =>
      [...contents.values()].map(({ revision, followedAtMs, batches, ...archive }) => ({
        ...archive,
        labels: batches.map(({ label }) => label),
      }));
    const contents = await this.#contents(rebuilt);
    expect(shown(contents)).toEqual(shown(this.#before));
    expect(shown(contents)).toEqual(shown(await this.#contents(journal)));

    // Where the broker holds an offset, the archive has the broker's record.
    for (const [partition, log] of this.#broker.logs.entries()) {
      const { batches, logStartOffset } = contents.get(`${TOPIC.topicId}/${partition}`);
      const from = log.start > logStartOffset ? log.start : logStartOffset;
      const labels = (some) => some.filter(({ last }) => last >= from).map(({ label }) => label);
      expect(labels(batches)).toEqual(labels(log.batches));
    }

    const objects = [...this.#store.objects].filter(([key]) => key.includes('/objects/'));
    const needed = await journal.index.objectsAfter('', 10_000);
    expect(objects.map(([key]) => key).sort()).toEqual(needed.map(({ key }) => key).sort());
    expect(needed.filter(({ merges }) => merges > 2)).toEqual([]);
    const stored = Buffer.concat(objects.map(([, bytes]) => bytes));
    expect(
      [...this.#deleted].filter(({ label }) => stored.includes(label)).map(({ label }) => label),
    ).toEqual([]);
    const flaws = [];
    await verifyArchive(rebuilt, { checksums: true, onFlaw: (flaw) => flaws.push(flaw) });
    expect(flaws).toEqual([]);
  }
}

/** Adds to `seen` the rarer things that happened, so that a caller can tell that its seeds reach them. */
export async function runHistory(seed: number, indexes: Indexes, seen = new Set<string>()) {
  const history = new History(seed, indexes, seen);
  try {
    await history.run();
  } catch (error) {
    error.message = `Seed ${seed}, after: ${history.trace.join(', ')}\n\n${error.message}`;
    throw error;
  } finally {
    await history.close();
  }
}
