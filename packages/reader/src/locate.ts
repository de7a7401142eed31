import type { PartitionLog } from '@hedgerow/control-plane';

/** Why the store could not give records that the index lists. */
export type ReadFailure = 'store' | 'corrupt';

/** Why a partition is the broker's to answer. The last three are failures of ours. */
export type ForwardReason =
  | 'denied'
  | 'not_indexed'
  | 'below_start'
  | 'beyond_end'
  | 'withheld'
  | 'gap'
  | 'diverged'
  | 'not_leader'
  | 'index_behind'
  | 'index'
  | ReadFailure;

/** Why a consumer must stay where it is, though the broker has nothing for it there. */
export type WaitReason = 'gap' | 'withheld' | 'unknown_topic' | 'index' | 'broker' | ReadFailure;

/** What the broker has said of its own log. All of it may be unknown. */
export type BrokerRange = Readonly<{
  start?: bigint | undefined;
  end?: bigint | undefined;
  /** This broker does not lead the partition. */
  elsewhere?: boolean;
  /** It has called the offset out of range. The log must then come from the primary database. */
  refuses?: boolean;
}>;

export type Facts = Readonly<{
  offset: bigint;
  mayRead: boolean;
  /** `null` if the index has no such partition; `undefined` if it can't be asked. */
  log: PartitionLog | null | undefined;
  /** The index is Inkless's. */
  inkless: boolean;
  /** The index should have this partition, or may. It matters only where `log` does not show one. */
  expected: boolean;
  unreadable: ReadFailure | null;
  broker: BrokerRange;
}>;

export type Location =
  /** Records from `until` on must not be served, since a gap or the broker's own log comes first. */
  | Readonly<{ at: 'store'; log: PartitionLog; until: bigint }>
  /** `from` is past the offset only where an operator has accepted the loss of what lies between. */
  | Readonly<{ at: 'broker'; reason: ForwardReason; from: bigint }>
  | Readonly<{ at: 'wait'; reason: WaitReason }>
  | Readonly<{ at: 'out_of_range' }>;

const OUT_OF_RANGE: Location = { at: 'out_of_range' };
const NO_END = 2n ** 63n;

const wait = (reason: WaitReason): Location => ({ at: 'wait', reason });

/** The first offset that the index can serve. The broker may hold earlier ones. */
export function firstServedOffset({
  logStartOffset,
  disklessStartOffset,
  remoteLogStartOffset,
}: PartitionLog): bigint {
  const start = logStartOffset > disklessStartOffset ? logStartOffset : disklessStartOffset;
  return remoteLogStartOffset !== null && remoteLogStartOffset > start ? remoteLogStartOffset : start;
}

/** While Inkless switches a topic over, its row is all zeros and looks like an empty log. */
export function mayBePlaceholder({ highWatermark }: PartitionLog): boolean {
  return highWatermark === 0n;
}

/** Where the first unaccepted gap at or after the offset starts. */
export function nextGapStart({ openGaps }: PartitionLog, offset: bigint): bigint {
  for (const { startOffset, endOffset } of openGaps) if (endOffset > offset) return startOffset;
  return NO_END;
}

/** Who answers for one offset of one partition. Pure: every rule about a log's edges is here. */
export function locate(facts: Facts): Location {
  const { offset, log, broker } = facts;
  const reason = forwardReason(facts);
  if (log && reason === null) {
    const gapStart = nextGapStart(log, offset);
    const brokersFrom = isShorter(log, broker) ? (broker.start ?? NO_END) : NO_END;
    return { at: 'store', log, until: gapStart < brokersFrom ? gapStart : brokersFrom };
  }
  if (broker.refuses && facts.mayRead) return judgeRefusal(facts);
  return { at: 'broker', reason: reason ?? 'not_indexed', from: offset };
}

/** `null` when the index proves what a fetch gets: records, or a wait for them. */
function forwardReason({ offset, mayRead, log, inkless, unreadable, broker }: Facts): ForwardReason | null {
  if (!mayRead) return 'denied';
  if (log === undefined) return 'index';
  if (log === null || (inkless && mayBePlaceholder(log) && broker.end !== 0n)) return 'not_indexed';
  if (log.withheld) return 'withheld';
  if (offset < firstServedOffset(log)) return 'below_start';
  if (offset >= nextGapStart(log, offset)) return 'gap';
  if (offset > log.highWatermark || (log.archived && offset === log.highWatermark)) return 'beyond_end';
  if (unreadable) return unreadable;
  if (broker.elsewhere) return 'not_leader';
  if (log.archived && broker.refuses && offset >= (broker.start ?? NO_END)) return 'diverged';
  if (log.archived) return isShorter(log, broker) && offset >= (broker.start ?? 0n) ? 'diverged' : null;
  return offset === log.highWatermark && (broker.end ?? 0n) > offset ? 'index_behind' : null;
}

/** The broker has lost records that the archive has, and may have taken others at their offsets. */
function isShorter(log: PartitionLog, { end }: BrokerRange): boolean {
  return log.archived && end !== undefined && end < log.highWatermark;
}

/** A client answers "out of range" by skipping data, so it hears that only if the records can't turn up. */
function judgeRefusal({ offset, log, expected, unreadable, broker: { start } }: Facts): Location {
  if (log === undefined) return expected ? wait('index') : OUT_OF_RANGE;
  if (log === null && !expected) return OUT_OF_RANGE;
  if (log && offset < firstServedOffset(log)) return OUT_OF_RANGE;
  if (log && !log.archived) return offset > log.highWatermark ? OUT_OF_RANGE : wait(unreadable ?? 'index');

  if (start === undefined) return wait('broker');
  if (offset >= start) return OUT_OF_RANGE; // Past the end of the broker's log, and the broker is right.
  if (!log) return wait('unknown_topic');
  const isAccepted = log.acceptedUntil >= start;
  if (log.withheld) return isAccepted ? OUT_OF_RANGE : wait('withheld');
  const gapStart = nextGapStart(log, offset);
  if (offset < log.highWatermark && offset < gapStart) return wait(unreadable ?? 'broker');
  // "Out of range" would send a consumer that has read the whole archive round it again.
  return isAccepted && gapStart >= start ? { at: 'broker', reason: 'beyond_end', from: start } : wait('gap');
}
