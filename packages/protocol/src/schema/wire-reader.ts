import { ProtocolError, TooManyElements } from '../errors.js';

/** A cursor over untrusted bytes. Every read is checked, and none copies. */
export class WireReader {
  readonly #buffer: Buffer;
  readonly #view: DataView;
  readonly #maxElements: number;
  #elements = 0;
  position = 0;

  constructor(buffer: Buffer, maxElements: number = Number.POSITIVE_INFINITY) {
    this.#buffer = buffer;
    this.#view = new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
    this.#maxElements = maxElements;
  }

  /** Returns the position before the move. */
  skip(bytes: number): number {
    const start = this.position;
    if (bytes < 0 || bytes > this.#buffer.length - start) {
      throw new ProtocolError(
        `A field of ${bytes} bytes at byte ${start} of ${this.#buffer.length} does not fit`,
      );
    }
    this.position = start + bytes;
    return start;
  }

  /** Admits a list's declared length. Every element takes at least one byte. */
  admit(count: number): void {
    if (count < 0 || count > this.#buffer.length - this.position) {
      throw new ProtocolError(`A list of ${count} elements at byte ${this.position} does not fit`);
    }
    this.#elements += count;
    if (this.#elements > this.#maxElements) {
      throw new TooManyElements(`The message has more than ${this.#maxElements} list elements`);
    }
  }

  int8(): number {
    return this.#view.getInt8(this.skip(1));
  }

  int16(): number {
    return this.#view.getInt16(this.skip(2));
  }

  int32(): number {
    return this.#view.getInt32(this.skip(4));
  }

  float64(): number {
    return this.#view.getFloat64(this.skip(8));
  }

  int64(): bigint {
    return this.#view.getBigInt64(this.skip(8));
  }

  unsignedVarint(): number {
    let value = 0;
    for (let shift = 0; shift < 35; shift += 7) {
      const byte = this.int8();
      value |= (byte & 0x7f) << shift;
      if (byte >= 0) return value >>> 0;
    }
    throw new ProtocolError('A varint is longer than 5 bytes');
  }

  varint(): number {
    const zigzag = this.unsignedVarint();
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  varlong(): bigint {
    let zigzag = 0n;
    for (let shift = 0n; shift < 70n; shift += 7n) {
      const byte = this.int8();
      zigzag |= BigInt(byte & 0x7f) << shift;
      if (byte >= 0) return BigInt.asIntN(64, (zigzag >> 1n) ^ -(zigzag & 1n));
    }
    throw new ProtocolError('A varlong is longer than 10 bytes');
  }

  uuid(): string {
    const hex = this.#buffer.toString('hex', this.skip(16), this.position);
    return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
  }

  text(bytes: number): string {
    return this.#buffer.toString('utf8', this.skip(bytes), this.position);
  }

  slice(bytes: number): Buffer {
    return this.#buffer.subarray(this.skip(bytes), this.position);
  }
}
