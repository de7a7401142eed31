import { ProtocolError } from '../errors.js';
import { WireReader } from '../schema/wire-reader.js';
import {
  BATCH_HEADER_BYTES,
  baseOffset,
  baseTimestamp,
  batchSize,
  codec,
  isControl,
  isLogAppendTime,
  maxTimestamp,
  recordCount,
  wholeBatchSize,
} from './batch.js';
import { decompress } from './decompress.js';

export type RecordTime = Readonly<{ offset: bigint; timestamp: bigint }>;

export type DecodedRecord = RecordTime &
  Readonly<{
    key: Buffer | null;
    value: Buffer | null;
    headers: readonly Readonly<{ key: string; value: Buffer | null }>[];
  }>;

/** Reads what follows a record's offset and timestamp, or as much of it as is wanted. */
type ReadRest<T> = (time: RecordTime, reader: WireReader) => T;

function* iterate<T>(batch: Buffer, payload: Buffer, readRest: ReadRest<T>): Generator<T> {
  const reader = new WireReader(payload);
  const firstOffset = baseOffset(batch, 0);
  const firstTime = baseTimestamp(batch, 0);
  const appendTime = isLogAppendTime(batch, 0) ? maxTimestamp(batch, 0) : undefined;
  const count = recordCount(batch, 0);
  reader.admit(count);
  for (let i = 0; i < count; i++) {
    const size = reader.varint();
    const end = reader.position + size;
    reader.skip(1);
    const createTime = firstTime + reader.varlong();
    const offset = firstOffset + BigInt(reader.varint());
    const record = readRest({ offset, timestamp: appendTime ?? createTime }, reader);
    reader.skip(end - reader.position);
    yield record;
  }
}

async function open<T>(batch: Buffer, maxBytes: number, readRest: ReadRest<T>): Promise<Iterable<T>> {
  const size = wholeBatchSize(batch, 0);
  if (size === 0) throw new ProtocolError('A record batch is cut short');
  if (recordCount(batch, 0) === 0) return [];
  return iterate(
    batch,
    await decompress(codec(batch, 0), batch.subarray(BATCH_HEADER_BYTES, size), maxBytes),
    readRest,
  );
}

function readContent(reader: WireReader): Buffer | null {
  const size = reader.varint();
  return size === -1 ? null : reader.slice(size);
}

/**
 * The offset and timestamp of each record of the batch that starts at byte 0. Records are parsed as they are
 * iterated, once, so a search can stop early and a damaged record throws ProtocolError from the loop.
 */
export function recordTimes(batch: Buffer, maxDecompressedBytes: number): Promise<Iterable<RecordTime>> {
  return open(batch, maxDecompressedBytes, (time) => time);
}

export async function decodeRecords(batch: Buffer, maxDecompressedBytes: number): Promise<DecodedRecord[]> {
  const records = await open(batch, maxDecompressedBytes, (time, reader): DecodedRecord => {
    const key = readContent(reader);
    const value = readContent(reader);
    const count = reader.varint();
    reader.admit(count);
    const headers = [];
    while (headers.length < count)
      headers.push({ key: reader.text(reader.varint()), value: readContent(reader) });
    return { ...time, key, value, headers };
  });
  return [...records];
}

/** How a transaction ended. Undefined for data, other control records, and markers emptied by compaction. */
export function controlType(buffer: Buffer, at: number): 'abort' | 'commit' | undefined {
  if (!isControl(buffer, at)) return undefined;
  const batch = buffer.subarray(at, at + batchSize(buffer, at));
  // Brokers never compress a control batch. Its key is a version and a type, both int16.
  const [key] = iterate(batch, batch.subarray(BATCH_HEADER_BYTES), (_, reader) => readContent(reader));
  if (key === undefined) return undefined;
  if (key === null || key.length < 4) throw new ProtocolError('A control record has no type');
  return (['abort', 'commit'] as const)[key.readInt16BE(2)];
}
