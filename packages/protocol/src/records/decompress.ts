import { promisify } from 'node:util';
import { gunzip, zstdDecompress } from 'node:zlib';
import { reasonOf } from '@hedgerow/runtime';
import { ProtocolError } from '../errors.js';
import { WireReader } from '../schema/wire-reader.js';
import { Compression } from './batch.js';

// No codec may allocate more than `maxBytes` of output. Libraries load on first use: serving a fetch needs none.
type Decompressor = (input: Buffer, maxBytes: number) => Promise<Buffer>;

const tooLarge = (maxBytes: number): ProtocolError =>
  new ProtocolError(
    `A record batch decompresses to more than the limit of ${maxBytes} bytes (reader.decompressed.max.bytes)`,
  );

const ofZlib =
  (inflate: (input: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>): Decompressor =>
  (input, maxBytes) =>
    inflate(input, { maxOutputLength: maxBytes }).catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'ERR_BUFFER_TOO_LARGE' ? tooLarge(maxBytes) : error;
    });

/** Java wraps snappy blocks in the framing of the xerial library; librdkafka writes one bare block. */
const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

function* snappyBlocks(input: Buffer): Generator<Buffer> {
  if (!input.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return yield input;
  const reader = new WireReader(input);
  reader.skip(XERIAL_HEADER_BYTES);
  while (reader.position < input.length) yield reader.slice(reader.int32());
}

const snappy: Decompressor = async (input, maxBytes) => {
  let outputBytes = 0;
  for (const block of snappyBlocks(input)) outputBytes += new WireReader(block).unsignedVarint();
  if (outputBytes > maxBytes) throw tooLarge(maxBytes);
  const { uncompress } = await import('snappy');
  const output = Buffer.allocUnsafe(outputBytes);
  let filled = 0;
  for (const block of snappyBlocks(input))
    filled += ((await uncompress(block)) as Buffer).copy(output, filled);
  return output.subarray(0, filled);
};

const LZ4_MAGIC = 0x184d2204;
const Lz4Flag = { blockChecksum: 0x10, contentSize: 0x08, contentChecksum: 0x04, dictionary: 0x01 } as const;

/** An LZ4 block does not state its output size, but the lengths of its literals and matches add up to it. */
function lz4BlockOutputBytes(block: Buffer): number {
  const reader = new WireReader(block);
  const extended = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15; more;) {
      const byte = reader.int8() & 0xff;
      length += byte;
      more = byte === 0xff;
    }
    return length;
  };
  for (let bytes = 0; ;) {
    const token = reader.int8() & 0xff;
    const literals = extended(token >> 4);
    reader.skip(literals);
    bytes += literals;
    if (reader.position === block.length) return bytes;
    reader.skip(2);
    bytes += 4 + extended(token & 15);
  }
}

/** The library takes no limit, so the frame is measured first. */
const lz4: Decompressor = async (input, maxBytes) => {
  const reader = new WireReader(input);
  const word = (): number => input.readUInt32LE(reader.skip(4));
  if (word() !== LZ4_MAGIC) throw new ProtocolError('A record batch holds no LZ4 frame');
  const flags = reader.int8();
  reader.skip(2 + (flags & Lz4Flag.contentSize ? 8 : 0) + (flags & Lz4Flag.dictionary ? 4 : 0));
  let outputBytes = 0;
  for (let header = word(); header !== 0; header = word()) {
    const block = reader.slice(header & 0x7fffffff);
    outputBytes += header >>> 31 ? block.length : lz4BlockOutputBytes(block);
    if (outputBytes > maxBytes) throw tooLarge(maxBytes);
    if (flags & Lz4Flag.blockChecksum) word();
  }
  if (flags & Lz4Flag.contentChecksum) word();
  const { decompressFrame } = await import('lz4-napi');
  return decompressFrame(input.subarray(0, reader.position));
};

const DECOMPRESSORS: Readonly<Record<number, Decompressor>> = {
  [Compression.gzip]: ofZlib(promisify(gunzip)),
  [Compression.snappy]: snappy,
  [Compression.lz4]: lz4,
  [Compression.zstd]: ofZlib(promisify(zstdDecompress)),
};

/** Rejects with ProtocolError for damage, and for output beyond `maxBytes`. */
export async function decompress(codec: number, input: Buffer, maxBytes: number): Promise<Buffer> {
  if (codec === Compression.none) return input;
  const decompressor = DECOMPRESSORS[codec];
  if (!decompressor) throw new ProtocolError(`A record batch uses the unknown compression codec ${codec}`);
  if (maxBytes < 1) throw tooLarge(maxBytes);
  try {
    return await decompressor(input, maxBytes);
  } catch (error) {
    if (error instanceof ProtocolError) throw error;
    throw new ProtocolError(`A record batch does not decompress: ${reasonOf(error)}`);
  }
}
