import type { IncomingMessage } from 'node:http';
import type { Range } from './faults.js';
import { errorReply, NO_BYTES, type Origin, type Reply, rangeOf, xmlReply } from './origin.js';

type StoredObject = Readonly<{ bytes: Buffer; modified: Date }>;

const MAX_LISTED_KEYS = 1000;

const escapeXml = (text: string): string => text.replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const inByteOrder = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

function objectReply({ bytes, modified }: StoredObject, range: Range | undefined): Reply {
  if (range && range.start >= bytes.length) return errorReply(416);
  const body = bytes.subarray(range?.start, range?.end);
  const headers = { 'content-length': body.length, 'last-modified': modified.toUTCString() };
  if (!range) return { status: 200, headers, body };
  const contentRange = `bytes ${range.start}-${range.start + body.length - 1}/${bytes.length}`;
  return { status: 206, headers: { ...headers, 'content-range': contentRange }, body };
}

/** One path-style S3 bucket, under any name and with no signature checks. Reads copy nothing. */
export class MemoryBucket implements Origin {
  private readonly objects = new Map<string, StoredObject>();
  private sortedKeys: string[] | undefined;

  async answer(incoming: IncomingMessage, body: Buffer): Promise<Reply> {
    const { method, url = '', headers } = incoming;
    const [path = '', query] = url.split('?');
    const key = decodeURIComponent(path.split('/').slice(2).join('/'));
    if (key === '') {
      if (method === 'GET') return this.list(new URLSearchParams(query));
      return method === 'HEAD' ? { status: 200, headers: {}, body: NO_BYTES } : errorReply(501);
    }
    if (method === 'GET' || method === 'HEAD') {
      // `KEY--alias-ANYTHING` reads as `KEY`, so that one body can stand behind a large backlog.
      const object = this.objects.get(key.replace(/--alias-.*/, ''));
      return object ? objectReply(object, rangeOf(incoming)) : errorReply(404);
    }
    if (method === 'PUT' && !headers['content-encoding']?.includes('aws-chunked')) {
      if (headers['if-none-match'] === '*' && this.objects.has(key)) return errorReply(412);
      if (!this.objects.has(key)) this.sortedKeys = undefined;
      this.objects.set(key, { bytes: body, modified: new Date() });
      return { status: 200, headers: { 'content-length': 0, etag: '"0"' }, body: NO_BYTES };
    }
    if (method === 'DELETE') {
      if (this.objects.delete(key)) this.sortedKeys = undefined;
      return { status: 204, headers: {}, body: NO_BYTES };
    }
    return errorReply(501);
  }

  close(): void {
    this.objects.clear();
    this.sortedKeys = undefined;
  }

  private list(query: URLSearchParams): Reply {
    const after = query.get('continuation-token') ?? query.get('start-after') ?? '';
    const prefix = query.get('prefix') ?? '';
    this.sortedKeys ??= [...this.objects.keys()].sort(inByteOrder);
    const matches = this.sortedKeys.filter((key) => key.startsWith(prefix) && inByteOrder(key, after) > 0);
    const page = matches.slice(0, Math.min(Number(query.get('max-keys') ?? Infinity), MAX_LISTED_KEYS));
    const contents = page.map((key) => {
      const { bytes, modified } = this.objects.get(key) as StoredObject;
      return `<Contents><Key>${escapeXml(key)}</Key><Size>${bytes.length}</Size><LastModified>${modified.toISOString()}</LastModified></Contents>`;
    });
    const truncated = page.length < matches.length;
    const token = truncated
      ? `<NextContinuationToken>${escapeXml(page.at(-1) ?? after)}</NextContinuationToken>`
      : '';
    return xmlReply(
      200,
      `<ListBucketResult><KeyCount>${page.length}</KeyCount><IsTruncated>${truncated}</IsTruncated>${token}${contents.join('')}</ListBucketResult>`,
    );
  }
}
