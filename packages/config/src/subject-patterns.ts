import { InvalidValue } from './problems.js';
import type { Subject } from './settings/network.js';
import type { ValueType } from './value-types.js';

/** `pieces` is the value's text on either side of each `*`. */
type AttributePattern = Readonly<{ type: string; pieces: readonly string[] }>;
type SubjectPattern = readonly (readonly AttributePattern[])[];

/** Kafka prints any other attribute as its number, with its value in hexadecimal. */
const ATTRIBUTE_TYPE = /^(CN|C|L|ST|O|OU|STREET|DC|UID|\d+(\.\d+)+)$/;

/** Splits at each `separator` that no backslash escapes. */
function splitAt(text: string, separator: string): string[] {
  const parts = [''];
  for (const [token] of text.matchAll(/\\?./gs)) {
    parts.push(token === separator ? '' : `${parts.pop()}${token}`);
  }
  return parts;
}

/** RFC 2253: `\,` is a comma, and `\C3\A9` is UTF-8. */
function unescaped(text: string): string {
  return text.replace(/((?:\\[\da-f]{2})+)|\\(.)/gis, (_, hex?: string, character?: string) =>
    hex ? Buffer.from(hex.replaceAll('\\', ''), 'hex').toString() : (character ?? ''),
  );
}

function parseAttribute(text: string): AttributePattern {
  const [, name = '', value] = /^\s*([\w.]+)\s*=\s*((?:\\.|[^\\])*?)\s*$/s.exec(text) ?? [];
  const type = name.toUpperCase();
  if (value === undefined) {
    throw new InvalidValue(
      'must list subjects such as CN=orders,O=Example, with ; between them. In a file, write a comma within a value as \\\\,',
    );
  }
  if (!ATTRIBUTE_TYPE.test(type)) {
    throw new InvalidValue(
      `has the attribute ${type}, which Kafka prints as a number: an email address is 1.2.840.113549.1.9.1=#16...`,
    );
  }
  return { type, pieces: splitAt(value, '*').map(unescaped) };
}

function parseSubject(text: string): SubjectPattern {
  return splitAt(text.replace(/^\s*User:/i, ''), ',').map((part) => splitAt(part, '+').map(parseAttribute));
}

function fits(pieces: readonly string[], value: string): boolean {
  const [first = '', ...middle] = pieces;
  const last = middle.pop();
  if (last === undefined) return value === first;
  if (!value.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    at = value.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return value.slice(at).endsWith(last);
}

/** Attribute by attribute, so that no value can pass for several, nor a `*` reach past its own. */
function matches(pattern: SubjectPattern, subject: Subject): boolean {
  const partMatches = (wanted: readonly AttributePattern[], part: Subject[number] = []): boolean =>
    wanted.length === part.length &&
    wanted.every(({ type, pieces }, at) => part[at]?.type === type && fits(pieces, part[at].value));
  return pattern.length === subject.length && pattern.every((wanted, at) => partMatches(wanted, subject[at]));
}

export const subjectPatterns: ValueType<(subject: Subject) => boolean> = {
  expects: 'a list of certificate subjects, with ; between them',
  freeText: true,
  backslashes: true,
  parse(text) {
    const patterns = splitAt(text, ';')
      .filter((each) => each.trim() !== '')
      .map(parseSubject);
    if (patterns.length === 0) return undefined;
    return (subject) => patterns.some((pattern) => matches(pattern, subject));
  },
};
