import { ProtocolError } from '../errors.js';

const FIRST_CHUNK_BYTES = 256;
const LARGEST_CHUNK_BYTES = 64 * 1024;

export function totalBytes(slices: readonly Uint8Array[]): number {
  let bytes = 0;
  for (const slice of slices) bytes += slice.length;
  return bytes;
}

/** Builds a list of slices: small fields go into chunks of its own, and large ones are only referred to. */
export class WireWriter {
  readonly #slices: Buffer[] = [];
  #chunk = Buffer.allocUnsafe(FIRST_CHUNK_BYTES);
  #view = new DataView(this.#chunk.buffer, this.#chunk.byteOffset, this.#chunk.length);
  #sliceStart = 0;
  #position = 0;

  int8(value: number): void {
    const at = this.#claim(1);
    this.#view.setInt8(at, value);
  }

  int16(value: number): void {
    const at = this.#claim(2);
    this.#view.setInt16(at, value);
  }

  int32(value: number): void {
    const at = this.#claim(4);
    this.#view.setInt32(at, value);
  }

  float64(value: number): void {
    const at = this.#claim(8);
    this.#view.setFloat64(at, value);
  }

  int64(value: bigint): void {
    const at = this.#claim(8);
    this.#view.setBigInt64(at, value);
  }

  unsignedVarint(value: number): void {
    let rest = value >>> 0;
    for (; rest > 0x7f; rest >>>= 7) this.int8(rest | 0x80);
    this.int8(rest);
  }

  varint(value: number): void {
    this.unsignedVarint((value << 1) ^ (value >> 31));
  }

  varlong(value: bigint): void {
    let rest = BigInt.asUintN(64, (value << 1n) ^ (value >> 63n));
    for (; rest > 0x7fn; rest >>= 7n) this.int8(Number(rest & 0x7fn) | 0x80);
    this.int8(Number(rest));
  }

  uuid(value: string): void {
    const at = this.#claim(16);
    if (value.length !== 36 || this.#chunk.write(value.replaceAll('-', ''), at, 16, 'hex') !== 16) {
      throw new ProtocolError(`${JSON.stringify(value)} is not a UUID`);
    }
  }

  text(value: string, bytes: number): void {
    const at = this.#claim(bytes);
    this.#chunk.write(value, at, bytes);
  }

  /** The slice is not copied, so it must not change until the result has been used. */
  slice(slice: Buffer): void {
    if (slice.length === 0) return;
    this.#endSlice();
    this.#slices.push(slice);
  }

  finish(): Buffer[] {
    this.#endSlice();
    return this.#slices;
  }

  /** May replace the chunk, so call it before touching the chunk or its view. */
  #claim(bytes: number): number {
    if (this.#position + bytes > this.#chunk.length) {
      this.#endSlice();
      this.#chunk = Buffer.allocUnsafe(
        Math.max(bytes, Math.min(this.#chunk.length * 4, LARGEST_CHUNK_BYTES)),
      );
      this.#view = new DataView(this.#chunk.buffer, this.#chunk.byteOffset, this.#chunk.length);
      this.#sliceStart = 0;
      this.#position = 0;
    }
    this.#position += bytes;
    return this.#position - bytes;
  }

  #endSlice(): void {
    if (this.#position === this.#sliceStart) return;
    this.#slices.push(this.#chunk.subarray(this.#sliceStart, this.#position));
    this.#sliceStart = this.#position;
  }
}
