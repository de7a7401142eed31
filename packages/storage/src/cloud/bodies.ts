import type { ResponseHead, ResponseReceiver } from '../http/response-parser.js';
import { type ByteRange, StoreError } from '../object-store.js';

export function rangeHeader({ start, end }: ByteRange): string {
  return `bytes=${start}-${end - 1}`;
}

/** Hands over the body, but not one byte of it unless the headers say that it is the range asked for. */
export class RangeBody implements ResponseReceiver {
  #receivedBytes = 0;
  readonly #length: number;

  constructor(
    private readonly range: ByteRange,
    private readonly onChunk: (chunk: Uint8Array) => void,
  ) {
    this.#length = range.end - range.start;
  }

  onHead({ status, headers }: ResponseHead): void {
    const range = headers.get('content-range');
    const length = headers.get('content-length');
    const { start, end } = this.range;
    // With the right length, an encoding is only a label on the object. With none, a proxy has compressed it.
    const lengthFits =
      length === undefined ? !headers.has('content-encoding') : Number(length) === this.#length;
    // A server may ignore Range and send the whole object, which is right if the whole was asked for.
    const isWhole = status === 200 && start === 0 && length !== undefined;
    if (lengthFits && (range?.startsWith(`bytes ${start}-${end - 1}/`) ?? isWhole)) return;
    throw new StoreError(
      'transient',
      `Asked for ${rangeHeader(this.range)}, but got status ${status} with range ${range ?? 'none'} and length ${length ?? 'none'}`,
    );
  }

  onBody(bytes: Buffer): void {
    this.#receivedBytes += bytes.length;
    if (this.#receivedBytes > this.#length) {
      throw new StoreError('transient', `The body is longer than ${this.#length} bytes`);
    }
    this.onChunk(bytes);
  }

  assertComplete(): void {
    if (this.#receivedBytes === this.#length) return;
    throw new StoreError('transient', `The body ended after ${this.#receivedBytes} of ${this.#length} bytes`);
  }
}

/** Gathers a body, up to a limit. */
export class WholeBody implements ResponseReceiver {
  readonly #chunks: Buffer[] = [];
  #receivedBytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly tooLong: (maxBytes: number) => StoreError,
  ) {}

  get bytes(): Buffer {
    return Buffer.concat(this.#chunks);
  }

  onHead({ headers }: ResponseHead): void {
    if (Number(headers.get('content-length')) > this.maxBytes) throw this.tooLong(this.maxBytes);
  }

  onBody(bytes: Buffer): void {
    this.#receivedBytes += bytes.length;
    if (this.#receivedBytes > this.maxBytes) throw this.tooLong(this.maxBytes);
    this.#chunks.push(Buffer.from(bytes));
  }
}
