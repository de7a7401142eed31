import { gzipSync } from 'node:zlib';
import { totalBytes, WireWriter } from '../schema/wire-writer.js';
import { Attribute, BATCH_HEADER_BYTES, Compression, Header, updateCrc } from './batch.js';

type Content = Buffer | string | null;

export type NewRecord = Readonly<{
  key?: Content;
  value: Content;
  headers?: readonly Readonly<{ key: string; value: Content }>[];
  /** Milliseconds since 1970. The default is the batch's `timestamp`. */
  timestamp?: bigint;
  /** The default is the record's place in the list. Compaction leaves gaps. */
  offsetDelta?: number;
}>;

export type BatchOptions = Readonly<{
  baseOffset?: bigint;
  timestamp?: bigint;
  leaderEpoch?: number;
  /** The default is that of the last record. */
  lastOffsetDelta?: number;
  producerId?: bigint;
  producerEpoch?: number;
  baseSequence?: number;
  transactional?: boolean;
  control?: boolean;
  gzip?: boolean;
}>;

function writeContent(writer: WireWriter, content: Content): void {
  const bytes = typeof content === 'string' ? Buffer.from(content) : content;
  writer.varint(bytes?.length ?? -1);
  if (bytes) writer.slice(bytes);
}

function encodeRecord(
  { key = null, value, headers = [] }: NewRecord,
  timeDelta: bigint,
  offsetDelta: number,
): Buffer[] {
  const writer = new WireWriter();
  writer.int8(0);
  writer.varlong(timeDelta);
  writer.varint(offsetDelta);
  writeContent(writer, key);
  writeContent(writer, value);
  writer.varint(headers.length);
  for (const header of headers) {
    writeContent(writer, header.key);
    writeContent(writer, header.value);
  }
  return writer.finish();
}

export function encodeBatch(records: readonly NewRecord[], options: BatchOptions = {}): Buffer {
  const timeOf = (record?: NewRecord): bigint => record?.timestamp ?? options.timestamp ?? 0n;
  const baseTimestamp = timeOf(records[0]);
  let maxTimestamp = baseTimestamp;
  let offsetDelta = 0;
  const body = new WireWriter();
  for (const [index, record] of records.entries()) {
    offsetDelta = record.offsetDelta ?? index;
    if (timeOf(record) > maxTimestamp) maxTimestamp = timeOf(record);
    const slices = encodeRecord(record, timeOf(record) - baseTimestamp, offsetDelta);
    body.varint(totalBytes(slices));
    for (const slice of slices) body.slice(slice);
  }
  const payload = options.gzip ? [gzipSync(Buffer.concat(body.finish()))] : body.finish();

  const header = new WireWriter();
  header.int64(options.baseOffset ?? 0n);
  header.int32(BATCH_HEADER_BYTES + totalBytes(payload) - Header.leaderEpoch);
  header.int32(options.leaderEpoch ?? 0);
  header.int8(2);
  header.int32(0);
  header.int16(
    (options.gzip ? Compression.gzip : Compression.none) |
      (options.transactional ? Attribute.transactional : 0) |
      (options.control ? Attribute.control : 0),
  );
  header.int32(options.lastOffsetDelta ?? offsetDelta);
  header.int64(baseTimestamp);
  header.int64(maxTimestamp);
  header.int64(options.producerId ?? -1n);
  header.int16(options.producerEpoch ?? -1);
  header.int32(options.baseSequence ?? -1);
  header.int32(records.length);
  const batch = Buffer.concat([...header.finish(), ...payload]);
  updateCrc(batch, 0);
  return batch;
}
