import type { PartitionId } from '@hedgerow/control-plane';
import { OffsetTime } from '@hedgerow/protocol';
import { type Location, locate, type ReadFailure } from './locate.js';
import type { AskedBroker, SharedParts } from './session-parts.js';

/** An offset that the broker does not hold, or may not. */
export type Refused = PartitionId &
  Readonly<{ name: string; offset: bigint; unreadable: ReadFailure | null }>;

/** Locates offsets by the newest facts on both sides, since the answer may let a consumer skip records. */
export async function locateRefused(
  { gateway, context }: SharedParts,
  { port, archives }: AskedBroker,
  refused: readonly Refused[],
): Promise<Location[]> {
  // The broker's start comes first: a log that is read after it has all that was archived before it moved.
  const starts = await port.askOffsets(archives ? refused : [], OffsetTime.earliest);
  const logs = await gateway.confirmLogs(refused);
  return refused.map((each, index) => {
    const { name, partition, offset, unreadable } = each;
    const location = locate({
      offset,
      mayRead: true,
      log: logs?.[index],
      inkless: !gateway.index.mayHoldArchives,
      expected: logs
        ? (archives?.selects(name) ?? false)
        : gateway.mayHold(each, archives?.mayHold(name) ?? true),
      unreadable,
      broker: { refuses: true, start: starts(each) },
    });
    if (location.at === 'wait')
      context.reportWait(location.reason, { topic: name, partition, offset: String(offset) });
    return location;
  });
}
