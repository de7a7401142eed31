import { firstServedOffset } from '@hedgerow/reader';
import { askLatest, type NamedPartition } from './broker-watermarks.js';
import type { Client, ServerContext } from './context.js';

/** With the index down: could it hold records of this partition? */
export function mayBeIndexed({ reader, archive }: ServerContext, partition: NamedPartition): boolean {
  const log = reader.lastKnownLog(partition);
  return log === undefined ? (archive?.mayHold(partition.name) ?? true) : log !== null;
}

/**
 * For offsets that the broker has called out of range: might we hold each, now or soon? A client answers out of
 * range by skipping data, so it is passed on only when both sides agree.
 */
export async function mayHoldOffsets(
  { server, upstream }: Client,
  partitions: readonly (NamedPartition & Readonly<{ offset: bigint }>)[],
): Promise<boolean[]> {
  const logs = await server.reader.confirmLogs(partitions);
  if (!logs) return partitions.map((partition) => mayBeIndexed(server, partition));
  const archived = partitions.filter((_, index) => logs[index]?.archived);
  const latest = await askLatest(upstream, archived, 0);
  return partitions.map((partition, index) => {
    const log = logs[index];
    if (!log || partition.offset < firstServedOffset(log)) return false;
    if (partition.offset <= log.highWatermark) return true;
    // Past the archive's end and before the broker's start is a gap, which the archiver is about to record.
    return log.archived && partition.offset <= (latest(partition) ?? partition.offset);
  });
}
