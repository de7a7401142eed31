import kafkajs from 'kafkajs';
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { compressSync, uncompressSync } from 'snappy';
import { ZSTDDecoder } from 'zstddec';

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;
/** The magic number, no optional fields, and a window of one block. */
const ZSTD_FRAME_HEADER = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38);
const ZSTD_BLOCK_BYTES = 128 * 1024;
/** The Java client's frames do not state their size. */
const ZSTD_MAX_OUTPUT_BYTES = 32 * 2 ** 20;

/** The Java client frames its snappy blocks; librdkafka sends one bare block. */
function decompressSnappy(bytes: Buffer): Buffer {
  const inflate = (block: Buffer): Buffer => Buffer.from(uncompressSync(block));
  if (!bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return inflate(bytes);
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < bytes.length; at += 4 + bytes.readUInt32BE(at)) {
    blocks.push(inflate(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at))));
  }
  return Buffer.concat(blocks);
}

/** A valid frame of uncompressed blocks, since zstddec only decompresses. */
function storeAsZstd(bytes: Buffer): Buffer {
  const parts: Buffer[] = [ZSTD_FRAME_HEADER];
  for (let at = 0; at < bytes.length; at += ZSTD_BLOCK_BYTES) {
    const block = bytes.subarray(at, at + ZSTD_BLOCK_BYTES);
    const header = Buffer.alloc(3);
    header.writeUIntLE((block.length << 3) | Number(at + block.length === bytes.length), 0, 3);
    parts.push(header, block);
  }
  return Buffer.concat(parts);
}

async function decompressZstd(bytes: Buffer): Promise<Buffer> {
  const decoder = new ZSTDDecoder();
  await decoder.init();
  return Buffer.from(decoder.decode(bytes, ZSTD_MAX_OUTPUT_BYTES));
}

/** Adds snappy, LZ4 and Zstandard to kafkajs, which has only gzip. */
export function registerKafkajsCodecs(): void {
  const { CompressionCodecs, CompressionTypes } = kafkajs;
  type Transform = (bytes: Buffer) => Buffer | Promise<Buffer>;
  const codec = (compress: Transform, decompress: Transform) => () => ({
    compress: async (encoder: { buffer: Buffer }): Promise<Buffer> => compress(encoder.buffer),
    decompress: async (bytes: Buffer): Promise<Buffer> => decompress(bytes),
  });
  CompressionCodecs[CompressionTypes.Snappy] = codec(compressSync, decompressSnappy);
  CompressionCodecs[CompressionTypes.LZ4] = codec(compressFrameSync, decompressFrameSync);
  CompressionCodecs[CompressionTypes.ZSTD] = codec(storeAsZstd, decompressZstd);
}
