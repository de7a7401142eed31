import { randomUUID } from 'node:crypto';
import type {
  Archive,
  ArchiveChange,
  ArchivedPartition,
  LocatedRow,
  PartitionId,
} from '@hedgerow/control-plane';
import type { Journal } from '../bucket/journal.js';
import { editArchives, floorOffset, idOf, resumeOffset } from './edits.js';
import { type Batch, batchAt, batchesIn, contradicts, identify, partOfRow, readRow } from './row-batches.js';

const MAX_TOPIC_NAME_LENGTH = 249;

/** One partition at its leader. */
export type BrokerLog = Readonly<{
  startOffset: bigint;
  endOffset: bigint;
  /** Where the epoch ends in the broker's log (KIP-101), or `null` if the broker has not reached it. */
  endOfEpoch(leaderEpoch: number): Promise<bigint | null>;
  /** Starts with the first batch that ends at `offset` or later. */
  read(offset: bigint): Promise<Buffer>;
}>;

export type Cut = Extract<ArchiveChange, { kind: 'cut' }>;
type Found = Readonly<{ batch: Batch; row: LocatedRow; bytes: Buffer }>;

const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);

/** The topic for what a partition's cut of that number sets aside. */
export function asideName({ topicName, partition }: ArchivedPartition, cut: number): string {
  const suffix = `.set-aside-${partition}-${cut}`;
  return topicName.slice(0, MAX_TOPIC_NAME_LENGTH - suffix.length) + suffix;
}

export const numberOf = ({ aside }: Cut): number => Number(aside.topicName.split('-').at(-1));

/** The first archived batch that ends at `offset` or later. */
async function archivedFrom(journal: Journal, archive: Archive, offset: bigint): Promise<Found | null> {
  const [row] = await journal.index.rows(archive, offset, 1);
  if (!row) return null;
  const bytes = await readRow(journal.bucket, row);
  const batch = batchesIn(bytes).find(({ lastOffset }) => lastOffset >= offset);
  return batch ? { batch, row, bytes } : null;
}

/** Where the broker's next batch starts, if that is inside the archive. It shows even once the broker has deleted the rest. */
async function overlapStart(archive: Archive, broker: BrokerLog): Promise<bigint | null> {
  const offset = resumeOffset(archive);
  if (offset < broker.startOffset || offset >= broker.endOffset) return null;
  const { baseOffset } = batchAt(await broker.read(offset), 0);
  return baseOffset < floorOffset(archive) ? baseOffset : null;
}

/**
 * The first offset at which the two logs differ. The leader epoch bounds it, as for a follower. A broker that lost
 * records and kept its epoch shows nothing that way, so a binary search then compares the batches below the bound.
 */
async function divergencePoint(journal: Journal, archive: Archive, broker: BrokerLog): Promise<bigint> {
  const epochEnd = archive.lastBatch && (await broker.endOfEpoch(archive.lastBatch.leaderEpoch));
  let point = smaller(archive.nextOffset, epochEnd ?? broker.endOffset);
  point = smaller(point, (await overlapStart(archive, broker)) ?? point);
  const straddling = point > archive.logStartOffset ? await archivedFrom(journal, archive, point) : null;
  if (straddling) point = smaller(point, straddling.batch.baseOffset);
  let low = archive.logStartOffset > broker.startOffset ? archive.logStartOffset : broker.startOffset;
  for (let high = point; low < high;) {
    const middle = (low + high) / 2n;
    const batch = (await archivedFrom(journal, archive, middle))?.batch;
    if (!batch || batch.baseOffset >= high) high = middle;
    else if (contradicts(await broker.read(batch.lastOffset), batch)) {
      point = batch.baseOffset;
      high = smaller(middle, point);
    } else low = batch.lastOffset + 1n;
  }
  return point;
}

async function cutAt(journal: Journal, archive: Archive, endOffset: bigint): Promise<Cut> {
  const before =
    endOffset > archive.logStartOffset ? await archivedFrom(journal, archive, endOffset - 1n) : null;
  const across = endOffset > archive.logStartOffset ? await archivedFrom(journal, archive, endOffset) : null;
  const halves = ({ row, bytes }: Found) =>
    [true, false].flatMap((isKept) => {
      const batches = batchesIn(bytes).filter(({ lastOffset }) => lastOffset < endOffset === isKept);
      return partOfRow(row, bytes, batches) ?? [];
    });
  return {
    kind: 'cut',
    log: idOf(archive),
    endOffset,
    lastBatch: before?.batch.lastOffset === endOffset - 1n ? identify(before.batch) : null,
    rows: across && across.row.baseOffset < endOffset ? halves(across) : [],
    aside: {
      topicId: randomUUID(),
      topicName: asideName(archive, archive.cuts + 1),
    },
  };
}

/** Whether the archive holds, or has recorded as lost, offsets that are not so at the broker. */
async function hasDiverged(archive: Archive, broker: BrokerLog): Promise<boolean> {
  if (broker.endOffset < resumeOffset(archive) || (await overlapStart(archive, broker)) !== null) return true;
  const lastOffset = archive.nextOffset - 1n;
  if (!archive.lastBatch || lastOffset < broker.startOffset) return false;
  return contradicts(await broker.read(lastOffset), { ...archive.lastBatch, lastOffset });
}

/**
 * Cuts the archive back to what it shares with the broker, and sets the rest aside as a topic of its own. Resolves
 * with `null` if the two agree, or if another archiver has changed the archive meanwhile.
 */
export async function followDivergence(
  journal: Journal,
  partition: PartitionId,
  describeLog: () => Promise<BrokerLog>,
): Promise<Cut | null> {
  await journal.catchUp();
  const [archive] = await journal.index.list([partition]);
  // After the archive, or what another archiver adds in between would seem to lie past the broker's end.
  const broker = await describeLog();
  if (!archive || !(await hasDiverged(archive, broker))) return null;
  const cut = await cutAt(journal, archive, await divergencePoint(journal, archive, broker));
  const isUnchanged = (now: Archive): boolean =>
    now.revision === archive.revision &&
    now.nextOffset === archive.nextOffset &&
    now.logStartOffset === archive.logStartOffset;
  const changes = await editArchives(journal, [partition], (now) => (isUnchanged(now) ? [cut] : []));
  return changes.length > 0 ? cut : null;
}
