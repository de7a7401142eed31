import type { IncomingMessage } from 'node:http';
import { freeBytes } from '@hedgerow/runtime';
import { type ByteRange, StoreError } from './object-store.js';
import { tooLarge } from './refusals.js';

/** Far more than any error or probe needs. */
const MAX_DOCUMENT_BYTES = 4 * 1024 * 1024;

export function rangeHeader({ start, end }: ByteRange): string {
  return `bytes=${start}-${end - 1}`;
}

/** A 32-bit checksum of an upload, as its header wants it. */
export function base64Checksum(
  parts: readonly Uint8Array[],
  crc: (part: Uint8Array, soFar: number) => number,
): string {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(parts.reduce((soFar, part) => crc(part, soFar), 0));
  return bytes.toString('base64');
}

export function succeeded({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}

/** Hands over the body, but not one byte of it unless the headers say that it is the range asked for. */
export async function receiveRange(
  response: IncomingMessage,
  range: ByteRange,
  signal: AbortSignal,
  onChunk: (chunk: Uint8Array) => void,
): Promise<void> {
  const length = range.end - range.start;
  if (!describesRange(response, range)) {
    response.destroy();
    const { 'content-range': given = 'none', 'content-length': givenLength = 'none' } = response.headers;
    throw new StoreError(
      'transient',
      `Asked for ${rangeHeader(range)}, but got status ${response.statusCode} with range ${given} and length ${givenLength}`,
    );
  }
  const received = await receive(response, length, (chunk) => {
    signal.throwIfAborted();
    onChunk(chunk);
    freeBytes(chunk);
  });
  if (received < length)
    throw new StoreError('transient', `The body ended after ${received} of ${length} bytes`);
}

/** The body of an error or a listing. */
export async function receiveDocument(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await receive(response, MAX_DOCUMENT_BYTES, (chunk) => chunks.push(chunk));
  return Buffer.concat(chunks);
}

export async function receiveWhole(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  if (Number(response.headers['content-length']) > maxBytes) {
    response.destroy();
    throw tooLarge(maxBytes);
  }
  const chunks: Buffer[] = [];
  await receive(response, maxBytes, (chunk) => chunks.push(chunk));
  return Buffer.concat(chunks);
}

function describesRange({ statusCode, headers }: IncomingMessage, { start, end }: ByteRange): boolean {
  const { 'content-range': range, 'content-length': length, 'content-encoding': encoding } = headers;
  // With the right length, an encoding is only a label on the object. With none, a proxy has compressed it.
  if (length === undefined ? encoding !== undefined : Number(length) !== end - start) return false;
  if (range !== undefined) return range.startsWith(`bytes ${start}-${end - 1}/`);
  // A server may ignore Range and send the whole object, which is right if the whole was asked for.
  return statusCode === 200 && start === 0 && length !== undefined;
}

function receive(
  response: IncomingMessage,
  maxBytes: number,
  onChunk: (chunk: Buffer) => void,
): Promise<number> {
  return new Promise((resolve, reject) => {
    let received = 0;
    const lost = (): void => {
      if (response.readableEnded) return;
      reject(new StoreError('transient', `The connection was lost after ${received} bytes of the body`));
    };
    if (response.destroyed) return lost();
    response.on('error', lost).on('close', lost);
    response.on('end', () => resolve(received));
    response.on('data', (chunk: Buffer) => {
      try {
        received += chunk.length;
        if (received > maxBytes)
          throw new StoreError('transient', `The body is longer than ${maxBytes} bytes`);
        if (!response.destroyed) onChunk(chunk);
      } catch (error) {
        reject(error);
        response.destroy();
      }
    });
  });
}
