import type { PartitionLog } from '@hedgerow/control-plane';
import { OffsetTime } from '@hedgerow/protocol';
import { firstServedOffset } from '@hedgerow/reader';
import { askOffsets, type NamedPartition } from './broker-watermarks.js';
import type { Client, ServerContext } from './context.js';

/** Tell the client that it is out of range, have it try again, or fetch from this later offset instead. */
export type Verdict = 'out_of_range' | 'retry' | bigint;

type Place = NamedPartition & Readonly<{ offset: bigint }>;

/** With the index down: could it hold records of this partition? */
export function mayBeIndexed({ reader, archive }: ServerContext, partition: NamedPartition): boolean {
  const log = reader.lastKnownLog(partition);
  return log === undefined ? (archive?.mayHold(partition.name) ?? true) : log !== null;
}

/**
 * For offsets that the broker has called out of range. A client answers that by skipping data, so it is passed on
 * only when we are sure not to hold the offset, now or soon.
 */
export async function judgeOutOfRange(
  { server, upstream }: Client,
  partitions: readonly Place[],
): Promise<Verdict[]> {
  const logs = await server.reader.confirmLogs(partitions);
  if (!logs)
    return partitions.map((partition) => (mayBeIndexed(server, partition) ? 'retry' : 'out_of_range'));
  const archived = partitions.filter((_, index) => logs[index]?.archived);
  const earliest = await askOffsets(upstream, archived, OffsetTime.earliest);
  const verdicts: Verdict[] = [];
  for (const [index, partition] of partitions.entries()) {
    const { offset } = partition;
    const log = logs[index];
    if (!log || offset < firstServedOffset(log)) verdicts.push('out_of_range');
    else if (!log.archived) verdicts.push(offset <= log.highWatermark ? 'retry' : 'out_of_range');
    else if (offset < log.highWatermark) verdicts.push('retry');
    else verdicts.push(await judgePastArchive(server, partition, log, earliest(partition)));
  }
  return verdicts;
}

/** Out of range would send a client that has read an archive to its end round it again. */
async function judgePastArchive(
  server: ServerContext,
  place: Place,
  { logStartOffset, highWatermark }: PartitionLog,
  brokerStart: bigint | undefined,
): Promise<Verdict> {
  const { offset } = place;
  if (brokerStart === undefined) return 'retry';
  if (offset < brokerStart) return (await mayBeInHand(server, place, brokerStart)) ? 'retry' : brokerStart;
  // The broker's log has been cut back, and ends before the archive does.
  return offset === highWatermark && logStartOffset < highWatermark ? 'retry' : 'out_of_range';
}

/** Unless they are known to be lost, an archiver may yet commit the records from there to the broker's start. */
export async function mayBeInHand(
  { archive }: ServerContext,
  place: Place,
  brokerStart: bigint,
): Promise<boolean> {
  const lostUntil = await archive?.lostUntil(place, place.offset);
  return (lostUntil ?? 0n) < brokerStart;
}
