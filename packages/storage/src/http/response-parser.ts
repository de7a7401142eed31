const MAX_HEAD_BYTES = 64 * 1024;
const STATUS_LINE = /^HTTP\/1\.([01]) (\d{3})(?: |$)/;
const CHUNK_SIZE_LINE = /^([\da-f]{1,12})[ \t]*(?:;|$)/i;

export type ResponseHead = Readonly<{
  status: number;
  /** By lower-case name. The values of a repeated header are joined by commas. */
  headers: ReadonlyMap<string, string>;
  /** Whether the server will take another request on this connection. */
  keepAlive: boolean;
}>;

export type ResponseReceiver = Readonly<{
  onHead(head: ResponseHead): void;
  /** The bytes are valid only during the call. */
  onBody(bytes: Buffer): void;
}>;

type State =
  'head' | 'sized_body' | 'body_until_close' | 'chunk_size' | 'chunk' | 'chunk_end' | 'trailers' | 'done';

/** Reads one HTTP/1.1 response (RFC 9112) without copying its body. Throws at anything malformed. */
export class ResponseParser {
  #state: State = 'head';
  /** Of a sized body or a chunk. */
  #remainingBytes = 0;
  /** The start of a head or a line whose end has not come. */
  #text = '';

  constructor(private readonly receiver: ResponseReceiver) {}

  get done(): boolean {
    return this.#state === 'done';
  }

  /** Whether a close now would be the end of the body, rather than a loss. */
  get endsAtClose(): boolean {
    return this.#state === 'body_until_close';
  }

  /** Gives how many of the bytes belong to the response. */
  push(bytes: Buffer): number {
    let at = 0;
    while (at < bytes.length && !this.done) {
      const inBody = this.#state === 'sized_body' || this.#state === 'chunk' || this.endsAtClose;
      at = inBody ? this.#takeBody(bytes, at) : this.#takeText(bytes, at);
    }
    return at;
  }

  #takeBody(bytes: Buffer, start: number): number {
    const end = Math.min(bytes.length, start + this.#remainingBytes);
    this.#remainingBytes -= end - start;
    if (this.#remainingBytes === 0) this.#state = this.#state === 'chunk' ? 'chunk_end' : 'done';
    this.receiver.onBody(end - start === bytes.length ? bytes : bytes.subarray(start, end));
    return end;
  }

  #takeText(bytes: Buffer, start: number): number {
    const terminator = this.#state === 'head' ? '\r\n\r\n' : '\r\n';
    // A terminator may have begun in the last read, so after a break go on line by line.
    const sought = this.#text === '' ? terminator : '\n';
    const found = bytes.indexOf(sought, start, 'latin1');
    const end = found < 0 ? bytes.length : found + sought.length;
    const text = this.#text + bytes.toString('latin1', start, end);
    if (text.length > MAX_HEAD_BYTES) throw new Error('its headers are too long');
    if (this.#state === 'head' && !'HTTP/'.startsWith(text.slice(0, 5)))
      throw new Error('its reply is not HTTP');
    if (!text.endsWith(terminator)) {
      this.#text = text;
      return end;
    }
    this.#text = '';
    const content = text.slice(0, -terminator.length);
    if (this.#state === 'head') this.#readHead(content);
    else this.#readChunkLine(content);
    return end;
  }

  #readHead(text: string): void {
    const [statusLine = '', ...lines] = text.split('\r\n');
    const [, minorVersion, code] = STATUS_LINE.exec(statusLine) ?? [];
    if (!code) throw new Error('its reply is not HTTP/1.1');
    const status = Number(code);
    if (status < 200) return; // Only an interim reply.

    const headers = new Map<string, string>();
    for (const line of lines) {
      const colon = line.indexOf(':');
      if (colon < 1) throw new Error('a header of its reply is malformed');
      const name = line.slice(0, colon).toLowerCase();
      const value = line.slice(colon + 1).trim();
      headers.set(name, headers.has(name) ? `${headers.get(name)}, ${value}` : value);
    }
    this.#state = this.#framingOf(status, headers);
    const closes = minorVersion === '0' || /\bclose\b/i.test(headers.get('connection') ?? '');
    this.receiver.onHead({ status, headers, keepAlive: !closes && !this.endsAtClose });
  }

  #framingOf(status: number, headers: ReadonlyMap<string, string>): State {
    if (status === 204 || status === 304) return 'done';
    const coding = headers.get('transfer-encoding');
    const length = headers.get('content-length');
    if (coding?.toLowerCase() === 'chunked' && length === undefined) return 'chunk_size';
    if (coding !== undefined || (length !== undefined && !/^\d{1,15}$/.test(length))) {
      throw new Error('the length of its reply is unclear');
    }
    this.#remainingBytes = Number(length ?? Number.POSITIVE_INFINITY);
    if (length === undefined) return 'body_until_close';
    return this.#remainingBytes > 0 ? 'sized_body' : 'done';
  }

  #readChunkLine(line: string): void {
    if (this.#state === 'trailers') {
      if (line === '') this.#state = 'done';
    } else if (this.#state === 'chunk_end') {
      if (line !== '') throw new Error('a chunk of its reply is too long');
      this.#state = 'chunk_size';
    } else {
      const [, size] = CHUNK_SIZE_LINE.exec(line) ?? [];
      if (!size) throw new Error('a chunk of its reply has no size');
      this.#remainingBytes = Number.parseInt(size, 16);
      this.#state = this.#remainingBytes > 0 ? 'chunk' : 'trailers';
    }
  }
}
