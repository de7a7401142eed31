import {
  type Archive,
  type ArchiveChange,
  type ArchivedPartition,
  type ArchiveState,
  EVERY_OFFSET,
  type OffsetRange,
  type PartitionId,
  partitionKey,
} from '@hedgerow/control-plane';
import type { Journal } from '../bucket/journal.js';

export const idOf = ({ topicId, partition }: PartitionId): PartitionId => ({ topicId, partition });

/** The first offset that is neither archived nor recorded as lost. */
export function resumeOffset({ nextOffset, gaps }: Archive): bigint {
  return gaps.reduce(
    (end, gap) => (gap.startOffset <= end && gap.endOffset > end ? gap.endOffset : end),
    nextOffset,
  );
}

/** A batch may start below the archive's start, or inside a gap, but one that starts below this is of another log. */
export function floorOffset({ logStartOffset, nextOffset }: Archive): bigint {
  return nextOffset > logStartOffset ? nextOffset : 0n;
}

/** It only tells readers that the archiver has refused the topic, so that they wait for nothing. */
export function isPlaceholder({ withheld, acceptedUntilOffset, nextOffset }: Archive): boolean {
  return withheld && acceptedUntilOffset === EVERY_OFFSET && nextOffset === 0n;
}

/** Records the changes that `change` gives for each of the partitions that has an archive. */
export function editArchives(
  journal: Journal,
  partitions: readonly PartitionId[],
  change: (archive: Archive) => readonly ArchiveChange[] | Promise<readonly ArchiveChange[]>,
): Promise<readonly ArchiveChange[]> {
  if (partitions.length === 0) return Promise.resolve([]);
  return journal.commit(async () => {
    const changes: ArchiveChange[] = [];
    for (const archive of await journal.index.list(partitions)) changes.push(...(await change(archive)));
    return { changes, result: changes };
  });
}

/** Starts the archives that don't exist, or only as placeholders. */
export async function openArchives(
  journal: Journal,
  wanted: readonly (ArchivedPartition & Readonly<{ startOffset: bigint }>)[],
  refused = false,
): Promise<void> {
  if (wanted.length === 0) return;
  await journal.commit(async () => {
    const existing = (await journal.index.list(wanted)).filter(
      (archive) => refused || !isPlaceholder(archive),
    );
    const taken = new Set(existing.map(partitionKey));
    const deleted = new Set(await journal.index.deletedTopicIds());
    const logs = wanted.filter((log) => !taken.has(partitionKey(log)) && !deleted.has(log.topicId));
    return { changes: logs.length > 0 ? [{ kind: 'open', refused, logs }] : [], result: undefined };
  });
}

/** The gap between the archive's end and the broker's start, if there is one. */
export function gapBefore(archive: Archive, brokerStart: bigint): ArchiveChange[] {
  const startOffset = resumeOffset(archive);
  return startOffset < brokerStart
    ? [{ kind: 'gap', log: idOf(archive), startOffset, endOffset: brokerStart }]
    : [];
}

/** Accepts every gap, among them any up to the broker's start that no archiver has recorded. */
export function acceptance(archive: Archive, brokerStart = 0n): ArchiveChange[] {
  const unrecorded = gapBefore(archive, brokerStart);
  const untilOffset = unrecorded.length > 0 ? brokerStart : (archive.gaps.at(-1)?.endOffset ?? 0n);
  return [...unrecorded, { kind: 'accept', log: idOf(archive), untilOffset }];
}

export const openGapsOf = ({ gaps }: ArchiveState): OffsetRange[] => gaps.filter(({ accepted }) => !accepted);

/** Raises the archive's start to exactly `offset`. Resolves with its start, or `null` if there is no such archive. */
export async function trimArchive(
  journal: Journal,
  partition: PartitionId,
  offset: bigint,
): Promise<bigint | null> {
  let start: bigint | null = null;
  await editArchives(journal, [partition], (archive) => {
    if (isPlaceholder(archive)) return [];
    start = archive.logStartOffset > offset ? archive.logStartOffset : offset;
    return trimming(archive, offset, 'request');
  });
  return start;
}

export function trimming(
  archive: Archive,
  startOffset: bigint,
  cause: 'request' | 'retention',
): ArchiveChange[] {
  if (startOffset <= archive.logStartOffset) return [];
  if (archive.setAsideFrom !== null && startOffset >= archive.nextOffset) {
    return [{ kind: 'delete', topicId: archive.topicId }];
  }
  return [{ kind: 'trim', log: idOf(archive), startOffset, cause }];
}

/** Removes a topic's archive for good, with whatever was set aside from it. */
export function deleteArchive(journal: Journal, topicId: string): Promise<void> {
  return journal.commit(async () => {
    const doomed = (await journal.index.list()).filter((each) =>
      [each.topicId, each.setAsideFrom].includes(topicId),
    );
    const topicIds = [...new Set(doomed.map((each) => each.topicId))];
    return { changes: topicIds.map((id) => ({ kind: 'delete', topicId: id })), result: undefined };
  });
}

export async function setWithheld(journal: Journal, topicId: string, withheld: boolean): Promise<void> {
  await journal.commit(async () => ({
    changes: [{ kind: 'withhold', topicId, withheld }],
    result: undefined,
  }));
}
