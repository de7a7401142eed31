import type { Subject, SubjectAttribute } from '@hedgerow/config';
import { AsnConvert } from '@peculiar/asn1-schema';
import type { AttributeTypeAndValue, Name } from '@peculiar/asn1-x509';

/** The attributes that RFC 2253 has a word for. */
const KEYWORDS: Readonly<Record<string, string>> = {
  '2.5.4.3': 'CN',
  '2.5.4.6': 'C',
  '2.5.4.7': 'L',
  '2.5.4.8': 'ST',
  '2.5.4.9': 'STREET',
  '2.5.4.10': 'O',
  '2.5.4.11': 'OU',
  '0.9.2342.19200300.100.1.1': 'UID',
  '0.9.2342.19200300.100.1.25': 'DC',
};

/** What has no word, or is not text, is shown by its number with its encoding in hexadecimal. */
function readAttribute({ type, value }: AttributeTypeAndValue): SubjectAttribute {
  const keyword = value.anyValue || value.universalString ? undefined : KEYWORDS[type];
  if (keyword) return { type: keyword, value: value.toString() };
  return { type, value: `#${Buffer.from(AsnConvert.serialize(value)).toString('hex')}` };
}

export function readSubject(name: Name): Subject {
  return Array.from(name, (part) => Array.from(part, readAttribute)).reverse();
}

function formatAttribute({ type, value }: SubjectAttribute): string {
  if (/^\d/.test(type)) return `${type}=${value}`;
  const escaped = value
    .replace(/[,=+<>#;"\\]/g, '\\$&')
    .replace(/^ +| +$/g, (spaces) => '\\ '.repeat(spaces.length))
    .replaceAll('\0', '\\00');
  return `${type}=${escaped}`;
}

/** The user name that a broker makes of a subject, unless it has `ssl.principal.mapping.rules`. */
export function formatSubject(subject: Subject): string {
  return subject.map((part) => part.map(formatAttribute).join('+')).join(',');
}
