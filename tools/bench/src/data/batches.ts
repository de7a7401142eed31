import { encodeBatch } from '@hedgerow/protocol';
import { KIB, times } from '../stats.js';

export type Batch = Readonly<{ bytes: Buffer; records: number }>;

/** An uncompressed batch of exactly `size` bytes, in records of about 1 KiB of seeded noise. */
export function batchOfSize(size: number, random: () => number): Batch {
  const records = Math.ceil(size / KIB);
  const noise = Buffer.from(times(2 * KIB, () => random() * 256));
  const timestamp = BigInt(Date.now());
  const encode = (valueBytes: number): Buffer =>
    encodeBatch(
      times(records, (index) => ({ value: noise.subarray(0, Math.floor((valueBytes + index) / records)) })),
      { timestamp },
    );
  const overheadBytes = encode(size).length - size;
  const bytes = encode(size - overheadBytes);
  if (bytes.length !== size) throw new RangeError(`Could not make a batch of ${size} bytes`);
  return { bytes, records };
}
