import {
  type Archive,
  type ArchiveChange,
  type ArchiveContents,
  type ArchivedPartition,
  type ArchivedRow,
  EVERY_OFFSET,
  type Gap,
  gapsWithout,
  type JournalEntry,
  joinGaps,
  type PartitionId,
  partitionKey,
  type Section,
} from '@hedgerow/control-plane';
import { numberOf } from '../archive/divergence.js';
import { isPlaceholder, resumeOffset } from '../archive/edits.js';
import type { Description } from '../bucket/description.js';

/** What is known of one archive besides its rows. */
export type LogEvidence = {
  /** `null` if only entries name it, and none that opens it. */
  id: ArchivedPartition | null;
  /** As of the last entry that could be applied. */
  base: Archive | null;
  setAsideFrom: string | null;
  openedAtMs: number;
  /** These five are as of the last entry that survives. */
  cuts: number;
  start: Readonly<{ offset: bigint; atMs: number }> | null;
  end: bigint;
  gaps: readonly Gap[];
  acceptedUntilOffset: bigint;
  /** The offsets of rows that have gone or are damaged. */
  readonly vanished: Gap[];
  /** For each value of `cuts`: where the next cut fell, and the greatest start that a merge saw. */
  readonly cutAt: Map<number, bigint>;
  readonly mergedFrom: Map<number, bigint>;
  /** The values of `cuts` that its rows have. */
  readonly generations: Set<number>;
};

/** Gathers the facts that outlive a hole in the journal. Unlike an index, it needs no entry to follow another. */
export class Evidence {
  readonly logs = new Map<string, LogEvidence>();
  readonly withheld = new Map<string, boolean>();
  readonly deletedTopicIds: Set<string>;
  readonly retiredKeys: Set<string>;
  /** The objects that entries took. If only in part, with each partition's first and last offsets. */
  readonly committed = new Map<string, 'whole' | Map<string, readonly [bigint, bigint]>>();

  constructor({
    archives,
    deletedTopicIds,
    retiredKeys,
  }: Omit<ArchiveContents, 'archives'> & Readonly<{ archives: readonly Archive[] }>) {
    this.deletedTopicIds = new Set(deletedTopicIds);
    this.retiredKeys = new Set(retiredKeys);
    // The archiver makes placeholders again.
    for (const base of archives.filter((archive) => !isPlaceholder(archive))) {
      const { cuts, gaps, acceptedUntilOffset, setAsideFrom, openedAtMs } = base;
      Object.assign(this.named(base), { base, cuts, gaps, acceptedUntilOffset, setAsideFrom, openedAtMs });
      Object.assign(this.of(base), {
        start: { offset: base.logStartOffset, atMs: 0 },
        end: resumeOffset(base),
      });
    }
  }

  of(partition: PartitionId): LogEvidence {
    return this.logs.getOrInsertComputed(partitionKey(partition), () => ({
      ...{ id: null, base: null, setAsideFrom: null, openedAtMs: Infinity },
      ...{ cuts: 0, start: null, end: 0n, gaps: [], acceptedUntilOffset: 0n },
      ...{ vanished: [], cutAt: new Map(), mergedFrom: new Map(), generations: new Set() },
    }));
  }

  named({ topicId, partition, topicName, clusterId }: ArchivedPartition): LogEvidence {
    return Object.assign(this.of({ topicId, partition }), {
      id: { topicId, partition, topicName, clusterId },
    });
  }

  /** In the order of their positions. */
  addEntry({ changes, atMs }: JournalEntry): void {
    for (const change of changes) this.#addChange(change, atMs);
  }

  addSection(section: Description['sections'][number]): LogEvidence {
    const { cuts, logStartOffset, setAsideFrom, rows } = section;
    const log = this.named(section);
    log.setAsideFrom ??= setAsideFrom ?? null;
    log.openedAtMs = Math.min(log.openedAtMs, rows[0]?.committedAtMs ?? Infinity);
    if (logStartOffset !== undefined && logStartOffset > (log.mergedFrom.get(cuts) ?? -1n)) {
      log.mergedFrom.set(cuts, logStartOffset);
    }
    return log;
  }

  hasCommitted(objectKey: string, partition: PartitionId, { baseOffset, lastOffset }: ArchivedRow): boolean {
    const taken = this.committed.get(objectKey);
    if (taken === 'whole') return true;
    const [from, to] = taken?.get(partitionKey(partition)) ?? [0n, -1n];
    return baseOffset >= from && lastOffset <= to;
  }

  addVanished(section: Section): void {
    const { vanished } = this.of(section);
    for (const { baseOffset, lastOffset } of section.rows) {
      vanished.push({ startOffset: baseOffset, endOffset: lastOffset + 1n, accepted: false });
    }
  }

  #addChange(change: ArchiveChange, atMs: number): void {
    switch (change.kind) {
      case 'open':
        for (const { startOffset: offset, ...id } of change.refused ? [] : change.logs) {
          Object.assign(this.named(id), { start: { offset, atMs }, openedAtMs: atMs });
        }
        break;
      case 'append':
      case 'merge': {
        const ranges = change.sections.map((section) => {
          const lastOffset = section.rows.at(-1)?.lastOffset ?? -1n;
          this.#reach(section, lastOffset + 1n);
          return [partitionKey(section), [section.rows[0]?.baseOffset ?? 0n, lastOffset]] as const;
        });
        // A day's ranges of a thousand partitions would take gigabytes.
        const isPartial = change.kind === 'append' && change.partial;
        this.committed.set(change.object.key, isPartial ? new Map(ranges) : 'whole');
        break;
      }
      case 'gap': {
        const { startOffset, endOffset } = change;
        const log = this.#reach(change.log, endOffset);
        log.gaps = joinGaps([...log.gaps, { startOffset, endOffset, accepted: false }]);
        break;
      }
      case 'accept': {
        const log = this.of(change.log);
        log.gaps = joinGaps(
          log.gaps.map((gap) => (gap.endOffset <= change.untilOffset ? { ...gap, accepted: true } : gap)),
        );
        log.acceptedUntilOffset = change.untilOffset;
        break;
      }
      case 'trim':
        this.of(change.log).start = { offset: change.startOffset, atMs };
        break;
      case 'cut': {
        const { endOffset } = change;
        const log = this.of(change.log);
        const cuts = numberOf(change);
        const aside = this.named({ clusterId: log.id?.clusterId ?? '', ...change.log, ...change.aside });
        Object.assign(aside, { setAsideFrom: change.log.topicId, openedAtMs: atMs, cuts: cuts - 1 });
        if (log.start && log.start.offset > endOffset) {
          aside.start = log.start;
          log.start = { offset: endOffset, atMs };
        }
        log.cutAt.set(cuts - 1, endOffset);
        const gaps = gapsWithout(log.gaps, endOffset, EVERY_OFFSET);
        Object.assign(log, { cuts, gaps, end: endOffset, acceptedUntilOffset: 0n });
        break;
      }
      case 'withhold':
        this.withheld.set(change.topicId, change.withheld);
        break;
      case 'delete':
        this.deletedTopicIds.add(change.topicId);
        break;
      case 'abandon':
        for (const key of change.keys) this.retiredKeys.add(key);
    }
  }

  #reach(partition: PartitionId, end: bigint): LogEvidence {
    const log = this.of(partition);
    if (end > log.end) log.end = end;
    return log;
  }
}
