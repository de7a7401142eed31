/** Smaller ones are not worth the call, and may share their memory with others. */
const SMALLEST_BYTES = 16 * 1024;

/**
 * Gives a buffer's memory back now, and leaves it and every view of it empty. Left to the collector, hundreds of
 * MiB a second of dead buffers force full collections and stay resident in between.
 */
export function freeBytes({ buffer, byteLength }: Uint8Array): void {
  if (byteLength < SMALLEST_BYTES || byteLength !== buffer.byteLength) return;
  (buffer as ArrayBuffer).transfer(0);
}
