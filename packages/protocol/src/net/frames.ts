import type { Duplex, Writable } from 'node:stream';
import { BulkRead, freeBytes, type Turns } from '@hedgerow/runtime';
import { ProtocolError } from '../errors.js';

const READ_AHEAD_BYTES = 64 * 1024;
/** A frame this small costs no more than the read-ahead, so it never waits for memory behind a large one. */
export const UNBUDGETED_BYTES = READ_AHEAD_BYTES;
const PREFIX_BYTES = 4;

type PendingRead = {
  target: Buffer;
  filled: number;
  bulk: BulkRead | null;
  resolve(frame: Buffer): void;
  reject(error: Error): void;
};

/**
 * Pulls length-prefixed frames from a socket in two steps, so that the caller can check a limit and reserve
 * memory in between. Make one call at a time. It takes over the socket's data and error events.
 */
export class FrameReader {
  readonly #socket: Duplex;
  readonly #chunks: Buffer[] = [];
  /** Bytes of the first chunk that have been handed out. */
  #consumed = 0;
  #buffered = 0;
  #ended: boolean;
  #error: Error | undefined;
  #wake: (() => void) | undefined;
  #pending: PendingRead | undefined;

  constructor(socket: Duplex) {
    this.#socket = socket;
    this.#ended = socket.destroyed;
    const end = (): void => {
      this.#ended = true;
      this.#advance();
    };
    socket.on('data', (chunk: Buffer) => {
      this.#chunks.push(chunk);
      this.#buffered += chunk.length;
      this.#advance();
    });
    socket.on('error', (error) => {
      this.#error ??= error;
      end();
    });
    socket.on('end', end).on('close', end);
  }

  /** The size of the next frame, or null if the peer closed between frames. */
  async nextSize(): Promise<number | null> {
    while (this.#lacks(PREFIX_BYTES)) await this.#change();
    if (this.#buffered < PREFIX_BYTES) {
      if (this.#buffered === 0 && !this.#error) return null;
      throw this.#truncation();
    }
    const size = this.#take(PREFIX_BYTES).readInt32BE(0);
    if (size < 0) throw new ProtocolError(`A frame claims ${size} bytes`);
    return size;
  }

  /** At least the next few bytes, which stay unread. Use them before the next call. */
  async peek(size: number): Promise<Buffer> {
    while (this.#lacks(size)) await this.#change();
    if (this.#buffered < size) throw this.#truncation();
    const first = (this.#chunks[0] as Buffer).subarray(this.#consumed);
    return first.length >= size ? first : Buffer.concat(this.#chunks.with(0, first), size);
  }

  /** Allocates `size` bytes, so check it against a limit first. With `turns`, a large frame gives way to other work. */
  read(size: number, turns?: Turns): Promise<Buffer> {
    if (size <= this.#buffered) return Promise.resolve(this.#take(size));
    return new Promise((resolve, reject) => {
      const bulk = turns ? new BulkRead(turns, () => this.#throttle()) : null;
      this.#pending = { target: Buffer.allocUnsafe(size), filled: 0, bulk, resolve, reject };
      this.#advance();
    });
  }

  #lacks(bytes: number): boolean {
    return this.#buffered < bytes && !this.#ended;
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  #truncation(): Error {
    return this.#error ?? new ProtocolError('The connection closed in the middle of a frame');
  }

  /** Takes buffered bytes, with no copy if they arrived in one chunk. */
  #take(size: number): Buffer {
    const first = this.#chunks[0];
    let bytes: Buffer;
    if (first && this.#consumed + size <= first.length) {
      bytes = first.subarray(this.#consumed, this.#consumed + size);
      this.#consume(first, size);
    } else {
      bytes = Buffer.allocUnsafe(size);
      this.#fill(bytes, 0);
    }
    this.#throttle();
    return bytes;
  }

  #fill(target: Buffer, from: number): number {
    let filled = from;
    for (let chunk = this.#chunks[0]; chunk && filled < target.length; chunk = this.#chunks[0]) {
      const copied = chunk.copy(target, filled, this.#consumed);
      this.#consume(chunk, copied);
      // Copied whole, so no frame is a view of it.
      if (copied === chunk.length) freeBytes(chunk);
      filled += copied;
    }
    return filled;
  }

  #consume(first: Buffer, bytes: number): void {
    this.#buffered -= bytes;
    this.#consumed += bytes;
    if (this.#consumed < first.length) return;
    this.#chunks.shift();
    this.#consumed = 0;
  }

  #advance(): void {
    const pending = this.#pending;
    if (pending) {
      const before = pending.filled;
      pending.filled = this.#fill(pending.target, before);
      const complete = pending.filled === pending.target.length;
      if (complete || this.#ended) this.#pending = undefined;
      if (complete) pending.resolve(pending.target);
      else if (this.#ended) pending.reject(this.#truncation());
      else pending.bulk?.mayGoOn(pending.filled - before);
    }
    this.#wake?.();
    this.#wake = undefined;
    this.#throttle();
  }

  #throttle(): void {
    if (this.#buffered >= READ_AHEAD_BYTES || this.#pending?.bulk?.isWaiting) this.#socket.pause();
    else if (this.#socket.isPaused()) this.#socket.resume();
  }
}

/** One vectored write. It settles when the kernel has the last byte or the socket has failed. */
export function writeSlices(socket: Writable, slices: readonly Uint8Array[]): Promise<void> {
  return new Promise((resolve, reject) => {
    if (slices.length === 0) return resolve();
    const flushed = (error?: Error | null): void => {
      // Node reports success for a write that `destroy` cut short.
      if (error || socket.destroyed) reject(error ?? new Error('The connection closed during a write'));
      else resolve();
    };
    if (slices.length === 1) return void socket.write(slices[0], flushed);
    socket.cork();
    let left = slices.length;
    for (const slice of slices) socket.write(slice, --left === 0 ? flushed : undefined);
    socket.uncork();
  });
}

/** Puts the length prefix back before a frame, to pass it on unchanged. */
export function withLengthPrefix(frame: Buffer): Buffer[] {
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  prefix.writeInt32BE(frame.length);
  return [prefix, frame];
}
