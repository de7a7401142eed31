import { type ByteRange, type ObjectSource, StoreError, type StoreErrorKind } from '@hedgerow/storage';

/** A byte that depends on its object and its place, so that misplaced bytes show. */
export function patternBytes(key: string, { start, end }: ByteRange): Buffer {
  const salt = Buffer.from(key).reduce((sum, byte) => sum * 31 + byte, 0) % 251;
  const bytes = Buffer.allocUnsafe(end - start);
  for (let index = 0; index < bytes.length; index++) bytes[index] = (salt + start + index) % 251;
  return bytes;
}

/** One GET, which answers only when the test says so. */
export type ManualRead = {
  readonly key: string;
  readonly range: ByteRange;
  readonly signal: AbortSignal;
  open: boolean;
  /** Delivers the next bytes, by default all that are left. */
  send(bytes?: number): void;
  fail(kind?: StoreErrorKind): void;
};

export class ManualStore implements ObjectSource {
  readonly reads: ManualRead[] = [];
  /** Called for each new read, to answer it or not. */
  onRead: (read: ManualRead) => void = () => {};

  constructor(private readonly contentOf: (key: string, range: ByteRange) => Uint8Array = patternBytes) {}

  get openReads(): ManualRead[] {
    return this.reads.filter(({ open }) => open);
  }

  read(
    key: string,
    range: ByteRange,
    signal: AbortSignal,
    onChunk: (chunk: Uint8Array) => void,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      let position = range.start;
      const close = (finish: () => void): void => {
        read.open = false;
        finish();
      };
      const read: ManualRead = {
        key,
        range,
        signal,
        open: true,
        send: (bytes = range.end) => {
          if (!read.open) return;
          const part = { start: position, end: Math.min(range.end, position + bytes) };
          position = part.end;
          onChunk(this.contentOf(key, part));
          if (position === range.end) close(resolve);
        },
        fail: (kind = 'transient') => close(() => reject(new StoreError(kind, `A ${kind} failure`))),
      };
      signal.addEventListener('abort', () => close(() => reject(signal.reason)));
      this.reads.push(read);
      queueMicrotask(() => this.onRead(read));
    });
  }
}
