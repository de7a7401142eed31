import type { BrokerRanges } from './broker-ranges.js';
import type { Bounds, PartitionStream } from './partition-stream.js';

/** A watermark at the client's own offset would read as the end of the partition, so none is made up. */
export const UNKNOWN_BOUNDS: Bounds = { highWatermark: -1n, lastStableOffset: -1n, logStartOffset: -1n };

/** An archive may reach further back than the broker's log. */
export function earliestOf({ known }: PartitionStream, brokerStart: bigint): bigint {
  const log = known?.log;
  return log?.archived && !log.withheld && log.logStartOffset < brokerStart
    ? log.logStartOffset
    : brokerStart;
}

/** What the consumer may be told of its log now. The index's word counts only while the store answers for it. */
export function boundsOf(stream: PartitionStream, ranges: BrokerRanges): Bounds {
  const { state, known, brokerBounds } = stream;
  const log = known?.log;
  if (state.is === 'forwarded' && state.isAnswered && brokerBounds) {
    const logStartOffset = earliestOf(stream, brokerBounds.logStartOffset);
    return logStartOffset === brokerBounds.logStartOffset
      ? brokerBounds
      : { ...brokerBounds, logStartOffset };
  }
  if (!known || !log || (state.is !== 'idle' && state.is !== 'reading')) return UNKNOWN_BOUNDS;
  const { highWatermark, lastStableOffset } = ranges.watermarks(known, log);
  return { highWatermark, lastStableOffset, logStartOffset: log.remoteLogStartOffset ?? log.logStartOffset };
}
