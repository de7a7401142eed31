import { gzipSync } from 'node:zlib';
import { crc32c } from '@node-rs/crc32';

// An encoder of its own, so that a mistake in the product's cannot cancel itself out in a test.

type Content = Buffer | string | null;

/** As kafkajs takes them. */
export type InklessRecord = Readonly<{
  key?: Content;
  value: Content;
  headers?: Readonly<Record<string, Content>>;
  timestamp?: number | string;
}>;

function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = BigInt(value < 0 ? -2 * value - 1 : 2 * value);
  for (; rest > 0x7fn; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}

function sized(content: Content | undefined): Buffer {
  if (content === null || content === undefined) return varint(-1);
  return Buffer.concat([varint(Buffer.byteLength(content)), Buffer.from(content)]);
}

/** Magic 2, with base offset 0 and leader epoch 0. */
export function storedBatch(
  records: readonly InklessRecord[],
  nowMs: number,
  gzip: boolean,
): { bytes: Buffer; maxTimestamp: number } {
  const times = records.map((record) => Number(record.timestamp ?? nowMs));
  const [firstTime = nowMs] = times;
  const maxTimestamp = times.reduce((a, b) => Math.max(a, b));
  const plain = Buffer.concat(
    records.map(({ key, value, headers = {}, timestamp = nowMs }, offsetDelta) =>
      sized(
        Buffer.concat([
          Buffer.of(0),
          varint(Number(timestamp) - firstTime),
          varint(offsetDelta),
          sized(key),
          sized(value),
          varint(Object.keys(headers).length),
          ...Object.entries(headers).flat().map(sized),
        ]),
      ),
    ),
  );
  const bytes = Buffer.concat([Buffer.alloc(61), gzip ? gzipSync(plain) : plain]);
  bytes.writeInt32BE(bytes.length - 12, 8);
  bytes.writeInt8(2, 16);
  bytes.writeInt16BE(gzip ? 1 : 0, 21);
  bytes.writeInt32BE(records.length - 1, 23);
  bytes.writeBigInt64BE(BigInt(firstTime), 27);
  bytes.writeBigInt64BE(BigInt(maxTimestamp), 35);
  bytes.fill(0xff, 43, 57); // No producer id, epoch or sequence.
  bytes.writeInt32BE(records.length, 57);
  bytes.writeUInt32BE(crc32c(bytes.subarray(21)), 17);
  return { bytes, maxTimestamp };
}
