import type { OnReadOpts, Socket } from 'node:net';
import type { Duplex, Writable } from 'node:stream';
import { BulkRead, freeBytes, SHARE_BYTES, type Turns } from '@hedgerow/runtime';
import { ProtocolError } from '../errors.js';

const READ_AHEAD_BYTES = 64 * 1024;
/** A frame this small costs no more than the read-ahead, so it never waits for memory behind a large one. */
export const UNBUDGETED_BYTES = READ_AHEAD_BYTES;
const PREFIX_BYTES = 4;

/** All dialled sockets can read into one buffer, because each read is copied out before the next begins. */
const landing = Buffer.allocUnsafeSlow(READ_AHEAD_BYTES);
const dialled = new WeakMap<Duplex, FrameReader>();

/** A call that waits for the next four bytes. */
type PendingInt = Readonly<{
  isSize: boolean;
  resolve(value: number | null): void;
  reject(error: Error): void;
}>;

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
  #pendingInt: PendingInt | undefined;
  #pending: PendingRead | undefined;

  /** Opens a socket whose large frames the kernel writes straight into place. Node offers that only for dialling. */
  static dial(open: (onread: OnReadOpts) => Socket): Socket {
    let frames: FrameReader | undefined;
    const socket = open({
      buffer: () => (frames ? frames.#nextPlace() : landing),
      callback: (bytes, place) => (frames as FrameReader).#landed(bytes, place),
    });
    frames = new FrameReader(socket);
    dialled.set(socket, frames);
    return socket;
  }

  /** The reader that `dial` made for the socket, or else a new one. */
  static of(socket: Duplex): FrameReader {
    return dialled.get(socket) ?? new FrameReader(socket);
  }

  constructor(socket: Duplex) {
    this.#socket = socket;
    this.#ended = socket.destroyed;
    const end = (): void => {
      this.#ended = true;
      this.#advance();
    };
    socket.on('data', (chunk: Buffer) => this.#receive(chunk));
    socket.on('error', (error) => {
      this.#error ??= error;
      end();
    });
    socket.on('end', end).on('close', end);
  }

  /** The size of the next frame, or null if the peer closed between frames. */
  nextSize(): Promise<number | null> {
    return this.#nextInt(true);
  }

  /** The next four bytes, which stay unread. */
  peekInt32(): Promise<number> {
    return this.#nextInt(false) as Promise<number>;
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

  #receive(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
    this.#advance();
  }

  #nextPlace(): Buffer {
    const pending = this.#pending;
    return pending?.target.subarray(pending.filled, pending.filled + SHARE_BYTES) ?? landing;
  }

  #landed(bytes: number, place: Uint8Array): true {
    if (place === landing) this.#receive(Buffer.from(landing.subarray(0, bytes)));
    else this.#advance(bytes);
    return true;
  }

  #nextInt(isSize: boolean): Promise<number | null> {
    return new Promise((resolve, reject) => {
      this.#pendingInt = { isSize, resolve, reject };
      this.#advance();
    });
  }

  #settle({ isSize, resolve, reject }: PendingInt): void {
    this.#pendingInt = undefined;
    if (this.#buffered < PREFIX_BYTES) {
      if (isSize && this.#buffered === 0 && !this.#error) resolve(null);
      else reject(this.#truncation());
      return;
    }
    while ((this.#chunks[0] as Buffer).length - this.#consumed < PREFIX_BYTES)
      this.#chunks.unshift(Buffer.concat(this.#chunks.splice(0, 2)));
    const first = this.#chunks[0] as Buffer;
    const value = first.readInt32BE(this.#consumed);
    if (isSize) this.#consume(first, PREFIX_BYTES);
    if (isSize && value < 0) reject(new ProtocolError(`A frame claims ${value} bytes`));
    else resolve(value);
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

  /** `placedBytes` have been written to the pending frame already. */
  #advance(placedBytes = 0): void {
    const pending = this.#pending;
    if (pending) {
      const before = pending.filled;
      pending.filled = this.#fill(pending.target, before + placedBytes);
      const complete = pending.filled === pending.target.length;
      if (complete || this.#ended) this.#pending = undefined;
      if (complete) pending.resolve(pending.target);
      else if (this.#ended) pending.reject(this.#truncation());
      else pending.bulk?.mayGoOn(pending.filled - before);
    }
    if (this.#pendingInt && (this.#buffered >= PREFIX_BYTES || this.#ended)) this.#settle(this.#pendingInt);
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
