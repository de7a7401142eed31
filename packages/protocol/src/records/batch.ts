import { crc32c as nativeCrc32c } from '@node-rs/crc32';
import { ProtocolError } from '../errors.js';

// Record batches of magic 2, read and patched in place. `at` is where a batch starts in `buffer`. The
// accessors trust that a whole header is there: establish that with `wholeBatchSize` or `forEachBatch`.

export const BATCH_HEADER_BYTES = 61;

/** Where each header field starts. */
export const Header = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  recordCount: 57,
} as const;

export const Attribute = { codec: 0x07, logAppendTime: 0x08, transactional: 0x10, control: 0x20 } as const;

export const Compression = { none: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 } as const;

export function crc32c(bytes: Uint8Array): number {
  return nativeCrc32c(bytes);
}

type Accessor<T> = (buffer: Buffer, at: number) => T;

export const baseOffset: Accessor<bigint> = (buffer, at) => buffer.readBigInt64BE(at + Header.baseOffset);
/** The whole batch, with the offset and length fields that its length leaves out. */
export const batchSize: Accessor<number> = (buffer, at) =>
  buffer.readInt32BE(at + Header.length) + Header.leaderEpoch;
export const leaderEpoch: Accessor<number> = (buffer, at) => buffer.readInt32BE(at + Header.leaderEpoch);
export const magic: Accessor<number> = (buffer, at) => buffer.readInt8(at + Header.magic);
export const attributes: Accessor<number> = (buffer, at) => buffer.readInt16BE(at + Header.attributes);
export const lastOffsetDelta: Accessor<number> = (buffer, at) =>
  buffer.readInt32BE(at + Header.lastOffsetDelta);
export const lastOffset: Accessor<bigint> = (buffer, at) =>
  baseOffset(buffer, at) + BigInt(lastOffsetDelta(buffer, at));
export const baseTimestamp: Accessor<bigint> = (buffer, at) =>
  buffer.readBigInt64BE(at + Header.baseTimestamp);
export const maxTimestamp: Accessor<bigint> = (buffer, at) => buffer.readBigInt64BE(at + Header.maxTimestamp);
export const producerId: Accessor<bigint> = (buffer, at) => buffer.readBigInt64BE(at + Header.producerId);
export const producerEpoch: Accessor<number> = (buffer, at) => buffer.readInt16BE(at + Header.producerEpoch);
export const baseSequence: Accessor<number> = (buffer, at) => buffer.readInt32BE(at + Header.baseSequence);
export const recordCount: Accessor<number> = (buffer, at) => buffer.readInt32BE(at + Header.recordCount);
/** One of `Compression`, unless the batch is from a newer Kafka. */
export const codec: Accessor<number> = (buffer, at) => attributes(buffer, at) & Attribute.codec;
export const isLogAppendTime: Accessor<boolean> = (buffer, at) =>
  (attributes(buffer, at) & Attribute.logAppendTime) !== 0;
export const isTransactional: Accessor<boolean> = (buffer, at) =>
  (attributes(buffer, at) & Attribute.transactional) !== 0;
export const isControl: Accessor<boolean> = (buffer, at) =>
  (attributes(buffer, at) & Attribute.control) !== 0;

function computeCrc(buffer: Buffer, at: number): number {
  // Not `subarray`, which costs as much as the CRC of a small batch.
  const start = buffer.byteOffset + at + Header.attributes;
  return crc32c(new Uint8Array(buffer.buffer, start, batchSize(buffer, at) - Header.attributes));
}

export function hasValidCrc(buffer: Buffer, at: number): boolean {
  return buffer.readUInt32BE(at + Header.crc) === computeCrc(buffer, at);
}

export function updateCrc(buffer: Buffer, at: number): void {
  buffer.writeUInt32BE(computeCrc(buffer, at), at + Header.crc);
}

/** The base offset is outside the CRC. */
export function setBaseOffset(buffer: Buffer, at: number, offset: bigint): void {
  buffer.writeBigInt64BE(offset, at + Header.baseOffset);
}

/** The leader epoch is outside the CRC. */
export function setLeaderEpoch(buffer: Buffer, at: number, epoch: number): void {
  buffer.writeInt32BE(epoch, at + Header.leaderEpoch);
}

/** Writes a new CRC, which would hide damage: check the old one first. */
export function setLogAppendTime(buffer: Buffer, at: number, timestampMs: bigint): void {
  buffer.writeInt16BE(attributes(buffer, at) | Attribute.logAppendTime, at + Header.attributes);
  setMaxTimestamp(buffer, at, timestampMs);
}

/** Writes a new CRC too. */
export function setMaxTimestamp(buffer: Buffer, at: number, timestampMs: bigint): void {
  buffer.writeBigInt64BE(timestampMs, at + Header.maxTimestamp);
  updateCrc(buffer, at);
}

/**
 * The size of the batch at `at`, or 0 if `end` cuts it short, as a broker may cut the last batch of a fetch.
 * Throws ProtocolError for another magic or an impossible length.
 */
export function wholeBatchSize(buffer: Buffer, at: number, end: number = buffer.length): number {
  if (end - at <= Header.magic) return 0;
  if (magic(buffer, at) !== 2)
    throw new ProtocolError(`A record batch has magic ${magic(buffer, at)}, not 2`);
  const size = batchSize(buffer, at);
  if (size < BATCH_HEADER_BYTES) throw new ProtocolError(`A record batch claims only ${size} bytes`);
  return size <= end - at ? size : 0;
}

/** Visits adjacent whole batches and returns where they end: before `end` if the last one is cut short. */
export function forEachBatch(
  buffer: Buffer,
  visit: (at: number, size: number) => void,
  start = 0,
  end: number = buffer.length,
): number {
  for (let at = start; ;) {
    const size = wholeBatchSize(buffer, at, end);
    if (size === 0) return at;
    visit(at, size);
    at += size;
  }
}
