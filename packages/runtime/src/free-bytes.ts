import { MessageChannel } from 'node:worker_threads';

/** Smaller ones are not worth the call, and may share their memory with others. */
const SMALLEST_BYTES = 16 * 1024;

const { port1: closedPort } = new MessageChannel();
closedPort.close();

/**
 * Gives a buffer's memory back now, and leaves it and every view of it empty. Left to the collector, hundreds of
 * MiB a second of dead buffers force full collections and stay resident in between. Node 20 has no
 * `ArrayBuffer.transfer`, but a message to a closed port is dropped with all that it carries.
 */
export function freeBytes({ buffer, byteLength }: Uint8Array): void {
  if (byteLength < SMALLEST_BYTES || byteLength !== buffer.byteLength) return;
  closedPort.postMessage(null, [buffer as ArrayBuffer]);
}
