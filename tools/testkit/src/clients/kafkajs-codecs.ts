import { zstdCompressSync, zstdDecompressSync } from 'node:zlib';
import kafkajs from 'kafkajs';
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { compressSync, uncompressSync } from 'snappy';

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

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
  CompressionCodecs[CompressionTypes.ZSTD] = codec(zstdCompressSync, zstdDecompressSync);
}
