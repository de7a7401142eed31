import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { Properties } from 'properties-file/parser';
import { InvalidValue } from './problems.js';

export type Property = Readonly<{
  key: string;
  value: string;
  line: number;
  /** Java's unescaping dropped a backslash, as it does in `C:\data` and `orders\.v1`. */
  lostBackslash: boolean;
  /** A `\u` without four hex digits, which Java refuses. */
  brokenEscape: boolean;
  /** Read as Latin-1, though its bytes also spell other characters in UTF-8. */
  mayBeUtf8: boolean;
}>;

const MAX_FILE_BYTES = 4 * 1024 * 1024;

const ENCODINGS_BY_MARK = { efbbbf: 'utf-8', fffe: 'utf-16le', feff: 'utf-16be' };

/** Stands in for the `u` of a broken escape, at which the parser would give up with no line number. */
const BROKEN_ESCAPE = '\uffff';

const FILE_FAULTS: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EACCES: 'permission is denied',
  EISDIR: 'it is a directory',
};

export function readSmallFile(path: string): Buffer {
  let reason = `it is larger than ${MAX_FILE_BYTES / 1024 / 1024} MiB`;
  try {
    if (statSync(path).size <= MAX_FILE_BYTES) return readFileSync(path);
  } catch (error) {
    const code = (error as NodeJS.ErrnoException).code ?? '';
    reason = FILE_FAULTS[code] ?? code;
  }
  // A key or a credential pasted where its path belongs must not be repeated.
  throw new InvalidValue(
    `cannot read ${/-----|["{\n]/.test(path) ? 'a file of that name' : path}: ${reason}`,
  );
}

/** Every property in file order. Bytes are Latin-1, as for a broker, unless a byte-order mark says otherwise. */
export function scanProperties(input: string | Buffer): Property[] {
  const { text, isLatin1 } = typeof input === 'string' ? { text: input, isLatin1: false } : decode(input);
  if (text.includes('\0')) {
    throw new InvalidValue('the file is binary, or UTF-16 with no byte-order mark: save it as UTF-8');
  }
  const parseable = text.replace(/\\(?:\\|(u)(?![0-9a-fA-F]{4}))/g, (escaped, broken) =>
    broken ? `\\${BROKEN_ESCAPE}` : escaped,
  );
  return new Properties(parseable).nodes
    .filter((node) => node.type === 'property')
    .map(({ key, value, escapedValue, startingLineNumber }) => ({
      key: key.trim(),
      value: value.replaceAll(BROKEN_ESCAPE, 'u'),
      line: startingLineNumber,
      lostBackslash: escapedValue.replace(/\\(?:[\\:=#! ]|u[0-9a-fA-F]{4})/g, '').includes('\\'),
      brokenEscape: value.includes(BROKEN_ESCAPE),
      mayBeUtf8: isLatin1 && /[\x80-\xff]/.test(escapedValue) && isUtf8(Buffer.from(escapedValue, 'latin1')),
    }));
}

/** A Java properties file as a map. The last of a repeated key wins, and values are trimmed. */
export function parseProperties(input: string | Buffer): Map<string, string> {
  return new Map(scanProperties(input).map(({ key, value }) => [key, trimAsJava(value)]));
}

/** Unlike `String.trim`, leaves the no-break space, which may be the last byte of a password. */
export function trimAsJava(text: string): string {
  let end = text.length;
  while (end > 0 && text.charCodeAt(end - 1) <= 0x20) end--;
  return text.slice(0, end).replace(/^[ \t\r\n\f]+/, '');
}

function decode(bytes: Buffer): { text: string; isLatin1: boolean } {
  const head = bytes.toString('hex', 0, 3);
  const encoding = Object.entries(ENCODINGS_BY_MARK).find(([mark]) => head.startsWith(mark))?.[1];
  return {
    text: encoding ? new TextDecoder(encoding).decode(bytes) : bytes.toString('latin1'),
    isLatin1: !encoding,
  };
}
