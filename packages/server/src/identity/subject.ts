import type { Subject, SubjectAttribute } from '@hedgerow/config';
import { AsnConvert } from '@peculiar/asn1-schema';
import { type AttributeTypeAndValue, Name } from '@peculiar/asn1-x509';
import { fromBER, type Sequence } from 'asn1js';

const UNIVERSAL = 1;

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

/** Throws unless the name encodes to the very bytes that were signed: any others could name someone else. */
export function exactSubjectOf(certificate: Buffer): Name {
  const [signed] = (fromBER(certificate).result as Sequence).valueBlock.value;
  // RFC 5280: an optional version, then serial number, algorithm, issuer, validity and subject.
  const fields = (signed as Sequence).valueBlock.value.filter(
    ({ idBlock }) => idBlock.tagClass === UNIVERSAL,
  );
  const bytes = fields[4]?.valueBeforeDecodeView ?? new Uint8Array();
  const name = AsnConvert.parse(bytes, Name);
  if (!Buffer.from(AsnConvert.serialize(name)).equals(bytes)) {
    throw new Error("The certificate's subject is malformed");
  }
  return name;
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
