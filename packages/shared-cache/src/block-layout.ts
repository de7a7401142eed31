import { createHash } from 'node:crypto';
import type { BlockId } from '@hedgerow/fetch-planner';
import { freeBytes } from '@hedgerow/runtime';
import { crc32c } from '@node-rs/crc32';

/** Redis serves one command at a time, so a large value would hold up every other reader. */
export const CHUNK_BYTES = 256 * 1024;
const CHECKSUM_BYTES = 4;
/** Part of every key, so that readers with different layouts can share a Redis during an upgrade. */
const LAYOUT_VERSION = 1;

/** `start` is the chunk's place in its block. */
export type Chunk = Readonly<{ key: string; start: number; bytes: number }>;

/** Where a block lives in Redis. */
export type BlockLayout = Readonly<{ leaseKey: string; bytes: number; chunks: readonly Chunk[] }>;

export function digestOf(...parts: readonly (string | number)[]): string {
  const hash = createHash('sha256').update(JSON.stringify([LAYOUT_VERSION, ...parts]));
  return hash.digest('hex').slice(0, 32);
}

export function layoutOf(keyPrefix: string, namespace: string, { objectKey, range }: BlockId): BlockLayout {
  // The braces put all of a block's keys in one cluster slot, where one script can reach them.
  const stem = `${keyPrefix}:{${digestOf(namespace, objectKey, range.start, range.end)}}`;
  const bytes = range.end - range.start;
  const chunks = Array.from({ length: Math.ceil(bytes / CHUNK_BYTES) }, (_, index) => {
    const start = index * CHUNK_BYTES;
    return { key: `${stem}:${index}`, start, bytes: Math.min(CHUNK_BYTES, bytes - start) };
  });
  return { leaseKey: `${stem}:lease`, bytes, chunks };
}

export function sealedBytes(chunk: Chunk): number {
  return CHECKSUM_BYTES + chunk.bytes;
}

/** Copies a chunk out of its block, behind its checksum. */
export function seal(chunk: Chunk, block: Uint8Array): Buffer {
  const payload = block.subarray(chunk.start, chunk.start + chunk.bytes);
  const value = Buffer.allocUnsafe(sealedBytes(chunk));
  value.writeUInt32BE(checksumOf(chunk, payload));
  value.set(payload, CHECKSUM_BYTES);
  return value;
}

/** The chunk's bytes, or `null` if `value` is not what was sealed under this key. */
export function unseal(chunk: Chunk, value: Buffer): Uint8Array | null {
  if (value.length !== sealedBytes(chunk)) return null;
  const payload = value.subarray(CHECKSUM_BYTES);
  return value.readUInt32BE() === checksumOf(chunk, payload) ? payload : null;
}

/** Frees the value that `unseal` took this from. */
export function freeUnsealed({ buffer, byteOffset, length }: Uint8Array): void {
  freeBytes(new Uint8Array(buffer, byteOffset - CHECKSUM_BYTES, CHECKSUM_BYTES + length));
}

/** The key names the store, the object, the range and the position, so an intact chunk in the wrong place fails. */
function checksumOf(chunk: Chunk, payload: Uint8Array): number {
  return crc32c(payload, crc32c(chunk.key));
}
