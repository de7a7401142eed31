import {
  forEachBatch,
  hasValidCrc,
  maxTimestamp,
  ProtocolError,
  recordTimes,
  setMaxTimestamp,
} from '@hedgerow/protocol';

const MAX_DECOMPRESSED_BYTES = 32 * 1024 * 1024;

/**
 * Sets each batch's greatest timestamp from its records, as Kafka does: lookups by time depend on it, and some
 * producers leave it unset. A batch that can't be read stays as it is, for later checks to judge.
 */
export async function correctMaxTimestamps(bytes: Buffer): Promise<void> {
  try {
    const batches: Buffer[] = [];
    forEachBatch(bytes, (at, size) => batches.push(bytes.subarray(at, at + size)));
    for (const batch of batches) {
      let greatest = -1n;
      for (const { timestamp } of await recordTimes(batch, MAX_DECOMPRESSED_BYTES)) {
        if (timestamp > greatest) greatest = timestamp;
      }
      if (greatest !== maxTimestamp(batch, 0) && hasValidCrc(batch, 0)) setMaxTimestamp(batch, 0, greatest);
    }
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
  }
}
