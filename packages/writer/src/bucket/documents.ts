import { gunzipSync, gzipSync } from 'node:zlib';
import { DamageError } from './damage.js';

/** The store and the index don't allow this, and trying again won't help. The message gives the remedy. */
export class ArchiveRefusal extends Error {
  override readonly name = 'ArchiveRefusal';
}

/** Part of the journal or of its checkpoint is gone. */
export class LostHistory extends ArchiveRefusal {
  constructor(what: string) {
    super(
      `${what} is missing from the store. Restore it from a copy or an earlier version of the bucket, or else run hedgerow reindex`,
    );
  }
}

const FORMAT = 1;
export const MAX_DOCUMENT_BYTES = 256 * 1024 * 1024;

/** Stored as strings, since JSON numbers lose digits past 2^53. */
const INT64_FIELDS = new Set([
  ...['baseOffset', 'lastOffset', 'firstOffset', 'startOffset', 'endOffset', 'untilOffset'],
  ...['logStartOffset', 'nextOffset', 'acceptedUntilOffset', 'maxTimestamp', 'producerId'],
]);

/** Gzipped JSON. Gzip's checksum shows damage. */
export function encodeDocument(content: object): Buffer {
  const plain = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? `${value}` : value);
  return gzipSync(JSON.stringify({ format: FORMAT, ...content }, plain));
}

function restoreInt64s(node: Record<string, unknown>): void {
  for (const name in node) {
    const value = node[name];
    if (typeof value === 'string' && INT64_FIELDS.has(name)) node[name] = BigInt(value);
    else if (typeof value === 'object' && value !== null) restoreInt64s(value as Record<string, unknown>);
  }
}

export function decodeDocument<Content>(bytes: Buffer, what: string): Content {
  let document: Record<string, unknown>;
  try {
    document = JSON.parse(gunzipSync(bytes, { maxOutputLength: MAX_DOCUMENT_BYTES }).toString());
  } catch {
    throw new DamageError(`${what} is damaged. Restore it from a copy or an earlier version of the bucket`);
  }
  if (document.format !== FORMAT) {
    throw new ArchiveRefusal(
      `${what} has format ${document.format}, which a later release wrote. Upgrade Hedgerow`,
    );
  }
  restoreInt64s(document);
  return document as Content;
}
